//===- DotEngine.cpp - The instructions that multiply ---------------------===//

#include "tegula/Layout/DotEngine.h"

#include "llvm/ADT/StringSwitch.h"

#include "tegula/Layout/DotEngine.cpp.inc"
