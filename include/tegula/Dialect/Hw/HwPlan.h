//===- HwPlan.h - The attribute that plan-loads leaves ----------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HWPLAN_H
#define TEGULA_DIALECT_HW_HWPLAN_H

#include "llvm/ADT/StringRef.h"

namespace tegula::hw {

inline constexpr llvm::StringLiteral kSlotsAttr = "hw.slots";

} // namespace tegula::hw

#endif // TEGULA_DIALECT_HW_HWPLAN_H
