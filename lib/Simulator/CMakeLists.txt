tegula_add_library(TegulaSimulatorRuntime NO_PCH
  SOURCES
    Runtime/Atomics.cpp
    Runtime/Barriers.cpp
    Runtime/Block.cpp
    Runtime/Cluster.cpp
    Runtime/Copies.cpp
    Runtime/Debugging.cpp
    Runtime/Fiber.cpp
    Runtime/GlobalMemory.cpp
    Runtime/Launch.cpp
    Runtime/Libdevice.cpp
    Runtime/Numbers.cpp
    Runtime/Ordering.cpp
    Runtime/Probes.cpp
    Runtime/ProgramRaces.cpp
    Runtime/SharedMemory.cpp
    Runtime/TensorCores.cpp
    Runtime/ThreadRaces.cpp
    Runtime/Warp.cpp
)

tegula_add_library(TegulaSimulatorAssembly NO_PCH
  SOURCES
    Assembly/Comparisons.cpp
    Assembly/Conversions.cpp
    Assembly/Floats.cpp
    Assembly/Formats.cpp
    Assembly/Forms.cpp
    Assembly/Integers.cpp
    Assembly/Lexer.cpp
    Assembly/Parser.cpp
    Assembly/Script.cpp
    Assembly/Threads.cpp
  DEPENDS TegulaSimulatorRuntime
)

tegula_add_library(TegulaSimulator
  SOURCES
    Executable.cpp
    HostAggregates.cpp
    HostArithmetic.cpp
    HostAssembly.cpp
    HostClusters.cpp
    HostEmitter.cpp
    HostInstructions.cpp
    HostNvvm.cpp
    HostProbes.cpp
    HostTma.cpp
    InFlight.cpp
  DEPENDS TegulaAbi TegulaHw TegulaSimulatorAssembly TegulaSupport
)
