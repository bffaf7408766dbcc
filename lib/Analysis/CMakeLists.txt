tegula_add_library(TegulaAnalysis
  SOURCES
    Provenance.cpp
  DEPENDS TegulaTile
)
