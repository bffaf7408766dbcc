tegula_add_library(TegulaBackend
  SOURCES
    Backend.cpp
    Instructions.cpp
    InstructionsAsm.cpp
    Libdevice.cpp
    Optimizer.cpp
    Ptxas/Faults.cpp
    Ptxas/FaultsAccumulators.cpp
    Ptxas/FaultsFp8.cpp
    Ptxas/FaultsWgmma.cpp
    Ptxas/Ptxas.cpp
    Toolkit.cpp
    Translation.cpp
  DEPENDS TegulaAbiReaders TegulaHw TegulaSupport
)
