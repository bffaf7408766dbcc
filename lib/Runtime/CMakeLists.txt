tegula_add_library(TegulaRuntime NO_PCH
  SOURCES Device.cpp Driver.cpp LoadedKernel.cpp TensorMaps.cpp
  DEPENDS TegulaAbi TegulaSupport
)

# Driver.h declares the driver's C functions with types of its own, and UBSan compares
# function types by name.
if(TEGULA_SANITIZE)
  target_compile_options(TegulaRuntime PUBLIC -fno-sanitize=function)
endif()
