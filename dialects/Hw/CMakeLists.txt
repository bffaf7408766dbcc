tegula_tablegen(Dialect/Hw/HwDialect.td HwDialect.h.inc -gen-dialect-decls -dialect=hw)
tegula_tablegen(Dialect/Hw/HwDialect.td HwDialect.cpp.inc -gen-dialect-defs -dialect=hw)
tegula_tablegen(Dialect/Hw/HwInstructions.td HwInstructions.h.inc -gen-op-decls)
tegula_tablegen(Dialect/Hw/HwInstructions.td HwInstructions.cpp.inc -gen-op-defs)
tegula_tablegen(Dialect/Hw/HwTypes.td HwTypes.h.inc -gen-typedef-decls -typedefs-dialect=hw)
tegula_tablegen(Dialect/Hw/HwTypes.td HwTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=hw)
tegula_tablegen(Dialect/Hw/HwOps.td HwOps.h.inc -gen-op-decls)
tegula_tablegen(Dialect/Hw/HwOps.td HwOps.cpp.inc -gen-op-defs)
tegula_add_library(TegulaHw
  SOURCES
    HwDialect.cpp
    HwInstructions.cpp
    HwOps.cpp
    HwTypes.cpp
  DEPENDS TegulaLayout TegulaTile
)
