# What a launch needs, which must be fast and includes no MLIR.
tegula_add_library(TegulaAbi NO_PCH
  SOURCES KernelInfo.cpp Symbol.cpp
  DEPENDS TegulaTarget
)

tegula_add_library(TegulaAbiReaders
  SOURCES KernelInfoJson.cpp KernelInfoReader.cpp
  DEPENDS TegulaAbi TegulaHw
)
