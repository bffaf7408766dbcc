//===- Divisions.h - Integer division without signs -------------*- C++ -*-===//

#ifndef TEGULA_PASSES_ACCESS_DIVISIONS_H
#define TEGULA_PASSES_ACCESS_DIVISIONS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/PatternMatch.h"

namespace tegula {

/// Replaces an `arith.divsi` or an `arith.remsi` by its unsigned form.
inline void makeUnsigned(mlir::Operation *division) {
  mlir::IRRewriter b(division);
  mlir::Value lhs = division->getOperand(0), rhs = division->getOperand(1);
  if (mlir::isa<mlir::arith::DivSIOp>(division))
    b.replaceOpWithNewOp<mlir::arith::DivUIOp>(division, lhs, rhs);
  else
    b.replaceOpWithNewOp<mlir::arith::RemUIOp>(division, lhs, rhs);
}

} // namespace tegula

#endif // TEGULA_PASSES_ACCESS_DIVISIONS_H
