tegula_tablegen(Dialect/Tile/TileDialect.td TileDialect.h.inc -gen-dialect-decls)
tegula_tablegen(Dialect/Tile/TileDialect.td TileDialect.cpp.inc -gen-dialect-defs)
tegula_tablegen(Dialect/Tile/TileEnums.td TileEnums.h.inc -gen-enum-decls)
tegula_tablegen(Dialect/Tile/TileEnums.td TileEnums.cpp.inc -gen-enum-defs)
tegula_tablegen(Dialect/Tile/TileTypes.td TileTypes.h.inc -gen-typedef-decls)
tegula_tablegen(Dialect/Tile/TileTypes.td TileTypes.cpp.inc -gen-typedef-defs)
tegula_tablegen(Dialect/Tile/TileTypes.td TileAttributes.h.inc -gen-attrdef-decls)
tegula_tablegen(Dialect/Tile/TileTypes.td TileAttributes.cpp.inc -gen-attrdef-defs)
tegula_tablegen(Dialect/Tile/TileOpBase.td TileInterfaces.h.inc -gen-op-interface-decls)
tegula_tablegen(Dialect/Tile/TileOpBase.td TileInterfaces.cpp.inc -gen-op-interface-defs)
tegula_tablegen(Dialect/Tile/TileOps.td TileOps.h.inc -gen-op-decls)
tegula_tablegen(Dialect/Tile/TileOps.td TileOps.cpp.inc -gen-op-defs)

tegula_add_library(TegulaTile
  SOURCES
    Canonicalization.cpp
    ComputeOps.cpp
    ElementwiseOps.cpp
    KernelAttributes.cpp
    MemoryOps.cpp
    ProgramOps.cpp
    ShapeOps.cpp
    TileDialect.cpp
    TileTypes.cpp
  DEPENDS TegulaLayout TegulaTarget
)
