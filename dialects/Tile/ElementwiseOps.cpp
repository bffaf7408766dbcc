//===- ElementwiseOps.cpp - Conversions, pointer arithmetic and hints -----===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tegula::tile;

//===----------------------------------------------------------------------===//
// CastOp
//===----------------------------------------------------------------------===//

LogicalResult CastOp::verify() {
  Type from = getElementTypeOrSelf(getSrc());
  Type to = getElementTypeOrSelf(getType());
  if (from.isInteger() && to.isInteger())
    return emitOpError("needs a float on one side");
  if (from.isInteger(1) || to.isInteger(1))
    return emitOpError("does not convert to or from i1");
  return success();
}

static Attribute castConstant(CastOp op, Attribute constant) {
  Type to = getElementTypeOrSelf(op.getType());
  bool isExact = false;
  if (to.isInteger()) {
    // APFloat saturates, and turns NaN into zero.
    APSInt result(to.getIntOrFloatBitWidth(), op.getIsUnsigned());
    cast<FloatAttr>(constant).getValue().convertToInteger(
        result, APFloat::rmTowardZero, &isExact);
    return IntegerAttr::get(to, result);
  }

  const llvm::fltSemantics &format = cast<FloatType>(to).getFloatSemantics();
  APFloat result(format);
  bool isNegative = false;
  if (auto integer = dyn_cast<IntegerAttr>(constant)) {
    if (op.getTowardZero())
      return {};
    isNegative = !op.getIsUnsigned() && integer.getValue().isNegative();
    result.convertFromAPInt(integer.getValue(), !op.getIsUnsigned(),
                            APFloat::rmNearestTiesToEven);
  } else {
    result = cast<FloatAttr>(constant).getValue();
    // The bits of a NaN are for the lowering to choose.
    if (result.isNaN())
      return {};
    isNegative = result.isNegative();
    result.convert(format,
                   op.getTowardZero() ? APFloat::rmTowardZero
                                      : APFloat::rmNearestTiesToEven,
                   &isExact);
  }
  if (isFp8(to) && !result.isFinite())
    result = APFloat::getLargest(format, isNegative);
  return FloatAttr::get(to, result);
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  if (getSrc().getType() == getType())
    return getSrc();
  // These floats hold every byte exactly, so a weight needs no stop at one.
  auto isWideFloat = [](Value value) {
    return isa<FloatType>(getElementTypeOrSelf(value)) &&
           getElementBitWidth(value.getType()) >= 16;
  };
  if (auto first = getSrc().getDefiningOp<CastOp>();
      first && getElementTypeOrSelf(first.getSrc()).isInteger(8) &&
      isWideFloat(getSrc()) && isWideFloat(getResult())) {
    getSrcMutable().assign(first.getSrc());
    setIsUnsigned(first.getIsUnsigned());
    setTowardZero(false);
    return getResult();
  }
  if (isa_and_nonnull<IntegerAttr, FloatAttr>(adaptor.getSrc()))
    return castConstant(*this, adaptor.getSrc());
  auto splat = dyn_cast_or_null<SplatElementsAttr>(adaptor.getSrc());
  if (!splat)
    return {};
  Attribute element = castConstant(*this, splat.getSplatValue<Attribute>());
  if (!element)
    return {};
  return DenseElementsAttr::get(cast<ShapedType>(getType()), element);
}

//===----------------------------------------------------------------------===//
// Pointers
//===----------------------------------------------------------------------===//

/// The operand of `op`'s source, if that is an `Inverse` which `op` undoes.
template <typename Inverse, typename Op>
static OpFoldResult foldRoundTrip(Op op) {
  auto inverse = op.getSrc().template getDefiningOp<Inverse>();
  if (inverse && inverse.getSrc().getType() == op.getType())
    return inverse.getSrc();
  return {};
}

OpFoldResult PtrToIntOp::fold(FoldAdaptor) {
  return foldRoundTrip<IntToPtrOp>(*this);
}

OpFoldResult IntToPtrOp::fold(FoldAdaptor) {
  return foldRoundTrip<PtrToIntOp>(*this);
}

OpFoldResult PtrCastOp::fold(FoldAdaptor) {
  if (getSrc().getType() == getType())
    return getSrc();
  return foldRoundTrip<PtrCastOp>(*this);
}

OpFoldResult AddPtrOp::fold(FoldAdaptor adaptor) {
  if (matchPattern(adaptor.getOffset(), m_Zero()))
    return getPtr();
  return {};
}

//===----------------------------------------------------------------------===//
// HintOp
//===----------------------------------------------------------------------===//

LogicalResult HintOp::verify() {
  size_t count = std::max<size_t>(getShape(getType()).size(), 1);
  for (std::optional<ArrayRef<int64_t>> values :
       {getDivisibility(), getContiguity(), getConstancy()}) {
    if (!values)
      continue;
    if (values->size() != count)
      return emitOpError("needs ")
             << count << " values in each hint, not " << values->size();
    if (*llvm::min_element(*values) < 1)
      return emitOpError("needs positive values");
  }
  return success();
}

OpFoldResult HintOp::fold(FoldAdaptor adaptor) {
  // A constant says more than any hint.
  if (adaptor.getSrc() ||
      (!getDivisibility() && !getContiguity() && !getConstancy()))
    return getSrc();
  return {};
}

//===----------------------------------------------------------------------===//
// ExternOp and InlineAsmOp
//===----------------------------------------------------------------------===//

LogicalResult ExternOp::verify() {
  StringRef name = getSymbol();
  bool isIdentifier =
      llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (!isIdentifier || !name.starts_with("__nv_"))
    return emitOpError("calls only libdevice functions (__nv_*), not ")
           << getSymbolAttr();
  return success();
}

Speculation::Speculatability InlineAsmOp::getSpeculatability() {
  return getPure() ? Speculation::Speculatable : Speculation::NotSpeculatable;
}

void InlineAsmOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), GlobalMemory::get());
  effects.emplace_back(MemoryEffects::Write::get(), GlobalMemory::get());
}
