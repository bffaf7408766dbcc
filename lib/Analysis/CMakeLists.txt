tegula_add_library(TegulaAnalysis
  SOURCES
    AxisFacts.cpp
    AxisFactsAnalysis.cpp
    AxisFactsElementwise.cpp
    AxisFactsShapes.cpp
    CollectivePlan.cpp
    CollectiveScratch.cpp
    Dots.cpp
    Hazards.cpp
    MemoryOrder.cpp
    Provenance.cpp
    Registers.cpp
    Scratch.cpp
    Slice.cpp
    TileLayout.cpp
  DEPENDS TegulaHw TegulaTile
)
