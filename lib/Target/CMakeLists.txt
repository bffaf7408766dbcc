# What a launch needs, which must be fast and includes no MLIR.
tegula_add_library(TegulaKernelInfo NO_PCH
  SOURCES Architecture.cpp KernelInfo.cpp
)

tegula_add_library(TegulaTarget
  SOURCES
    Backend.cpp
    Diagnostics.cpp
    FatalErrors.cpp
    Instructions.cpp
    InstructionsAsm.cpp
    KernelInfoJson.cpp
    KernelInfoReader.cpp
    Libdevice.cpp
    Optimizer.cpp
    Ptxas.cpp
    PtxasFaultsAccumulators.cpp
    PtxasFaultsFp8.cpp
    PtxasFaultsWgmma.cpp
    Toolkit.cpp
    Translation.cpp
  DEPENDS TegulaHw TegulaKernelInfo
)
