tegula_add_library(TegulaTarget NO_PCH
  SOURCES Architecture.cpp
)
