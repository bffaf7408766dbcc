//===- AxisFactsRules.h - The facts about one op's result -------*- C++ -*-===//

#ifndef TEGULA_LIB_ANALYSIS_AXISFACTSRULES_H
#define TEGULA_LIB_ANALYSIS_AXISFACTSRULES_H

#include "tegula/Analysis/AxisFacts.h"

namespace tegula {

/// For the result of an elementwise op or a load, not yet normalized.
AxisFacts inferElementwise(mlir::OpResult result,
                           llvm::ArrayRef<AxisFacts> operands);

/// For the result of an op that makes or rearranges a tile, not yet normalized.
/// Nothing is known of any other op.
AxisFacts inferShaped(mlir::OpResult result,
                      llvm::ArrayRef<AxisFacts> operands);

} // namespace tegula

#endif // TEGULA_LIB_ANALYSIS_AXISFACTSRULES_H
