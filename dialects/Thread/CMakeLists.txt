tegula_tablegen(Dialect/Thread/ThreadDialect.td ThreadDialect.h.inc -gen-dialect-decls)
tegula_tablegen(Dialect/Thread/ThreadDialect.td ThreadDialect.cpp.inc -gen-dialect-defs)
tegula_tablegen(Dialect/Thread/ThreadDialect.td ThreadEnums.h.inc -gen-enum-decls)
tegula_tablegen(Dialect/Thread/ThreadDialect.td ThreadEnums.cpp.inc -gen-enum-defs)
tegula_tablegen(Dialect/Thread/ThreadDialect.td ThreadAttributes.h.inc -gen-attrdef-decls)
tegula_tablegen(Dialect/Thread/ThreadDialect.td ThreadAttributes.cpp.inc -gen-attrdef-defs)
tegula_tablegen(Dialect/Thread/ThreadOps.td ThreadOps.h.inc -gen-op-decls)
tegula_tablegen(Dialect/Thread/ThreadOps.td ThreadOps.cpp.inc -gen-op-defs)

tegula_add_library(TegulaThread
  SOURCES ThreadOps.cpp
  DEPENDS TegulaTile
)
