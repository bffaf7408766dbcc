tegula_tablegen(Dialect/Hw/HwDialect.td HwDialect.h.inc -gen-dialect-decls -dialect=hw)
tegula_tablegen(Dialect/Hw/HwDialect.td HwDialect.cpp.inc -gen-dialect-defs -dialect=hw)
tegula_tablegen(Dialect/Hw/HwAttributes.td HwAttributes.h.inc -gen-attrdef-decls)
tegula_tablegen(Dialect/Hw/HwAttributes.td HwAttributes.cpp.inc -gen-attrdef-defs)
tegula_tablegen(Dialect/Hw/HwTypes.td HwTypes.h.inc -gen-typedef-decls -typedefs-dialect=hw)
tegula_tablegen(Dialect/Hw/HwTypes.td HwTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=hw)
tegula_tablegen(Dialect/Hw/HwOps.td HwOps.h.inc -gen-op-decls)
tegula_tablegen(Dialect/Hw/HwOps.td HwOps.cpp.inc -gen-op-defs)
tegula_add_library(TegulaHw
  SOURCES
    HwAttributes.cpp
    HwDialect.cpp
    HwOps.cpp
    HwTypes.cpp
  DEPENDS TegulaLayout TegulaTile
)
