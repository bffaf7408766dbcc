tegula_tablegen(Layout/DotEngine.td DotEngine.h.inc -gen-enum-decls)
tegula_tablegen(Layout/DotEngine.td DotEngine.cpp.inc -gen-enum-defs)

tegula_add_library(TegulaLayout
  SOURCES
    AddressMap.cpp
    BulkStore.cpp
    DotEngine.cpp
    DotLayouts.cpp
    Exchange.cpp
    Layout.cpp
    Shuffles.cpp
    TileShape.cpp
)
