tegula_add_library(TegulaSupport
  SOURCES Diagnostics.cpp FatalErrors.cpp
)
