tegula_add_library(TegulaRuntime NO_PCH
  SOURCES Device.cpp Driver.cpp Failure.cpp LoadedKernel.cpp TensorMaps.cpp
  DEPENDS TegulaKernelInfo
)
