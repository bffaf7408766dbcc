//===- AffineRules.h - How ops act on an origin and steps -------*- C++ -*-===//

#ifndef TEGULA_LIB_ANALYSIS_ADDRESSES_AFFINERULES_H
#define TEGULA_LIB_ANALYSIS_ADDRESSES_AFFINERULES_H

#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// The rules are the same for forms that are compared and for those that are
/// written out. Only the arithmetic on scalars differs.
template <typename Scalar> class AffineRules {
public:
  using Form = std::optional<Affine<Scalar>>;

  /// The form of the result of `op`.
  Form derive(mlir::Operation *op) {
    using namespace mlir;
    Value result = op->getResult(0);
    if (tile::isSplat(result)) {
      Form form = getScalar(result);
      if (form)
        form->steps.assign(tile::getShape(result.getType()).size(),
                           constant(0));
      return form;
    }
    if (auto range = dyn_cast<tile::RangeOp>(op))
      return Affine<Scalar>{nullptr, constant(range.getStart()), {constant(1)}};
    if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, tile::AddPtrOp>(op))
      return deriveArithmetic(op);
    if (isa<arith::ExtSIOp>(op))
      return getWidened(op->getOperand(0));
    if (isa<tile::HintOp, tile::ConvertLayoutOp>(op))
      return get(op->getOperand(0));
    std::optional<SmallVector<int32_t>> dims = getSourceDims(op);
    Form form = dims ? get(op->getOperand(0)) : std::nullopt;
    if (form)
      form->rearrange(*dims, constant(0));
    return form;
  }

  bool isUniform(const Affine<Scalar> &form) {
    return llvm::all_of(form.steps,
                        [&](const Scalar &step) { return isZero(step); });
  }

protected:
  ~AffineRules() = default;

  virtual Form get(mlir::Value operand) = 0;
  /// For an operand that is extended to 64 bits, if it has fewer.
  virtual Form getWidened(mlir::Value operand) = 0;
  /// The form of the scalar that `splat` repeats.
  virtual Form getScalar(mlir::Value splat) = 0;

  virtual Scalar constant(int64_t value) = 0;
  virtual Scalar add(const Scalar &lhs, const Scalar &rhs) = 0;
  virtual Scalar subtract(const Scalar &lhs, const Scalar &rhs) = 0;
  virtual Scalar multiply(const Scalar &lhs, const Scalar &rhs) = 0;
  virtual bool isZero(const Scalar &scalar) = 0;

private:
  Form deriveArithmetic(mlir::Operation *op) {
    using namespace mlir;
    Form lhs = get(op->getOperand(0));
    Form rhs = isa<tile::AddPtrOp>(op) ? getWidened(op->getOperand(1))
                                       : get(op->getOperand(1));
    if (!lhs || !rhs)
      return std::nullopt;
    bool isProduct = isa<arith::MulIOp>(op);
    if (isProduct && !isUniform(*rhs))
      std::swap(lhs, rhs);
    if (isProduct && !isUniform(*rhs))
      return std::nullopt;

    auto combine = [&](const Scalar &left, const Scalar &right) {
      if (isProduct)
        return multiply(left, rhs->origin);
      return isa<arith::SubIOp>(op) ? subtract(left, right) : add(left, right);
    };
    lhs->origin = combine(lhs->origin, rhs->origin);
    for (auto [left, right] : llvm::zip_equal(lhs->steps, rhs->steps))
      left = combine(left, right);
    llvm::append_range(lhs->narrowParts, rhs->narrowParts);
    return lhs;
  }
};

} // namespace tegula

#endif // TEGULA_LIB_ANALYSIS_ADDRESSES_AFFINERULES_H
