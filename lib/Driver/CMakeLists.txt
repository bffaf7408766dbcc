tegula_add_library(TegulaDriver
  SOURCES Compiler.cpp Workspace.cpp
  DEPENDS TegulaBackend TegulaPasses TegulaSimulator
)
