//===- Vectors.cpp - What users learn of an access's vectors --------------===//

#include "TileOps.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "tegula/Passes/Remarks.h"

namespace tegula::lowering {

static unsigned getPointeeBytes(tile::AccessOpInterface access) {
  return getElementBytes(tile::getPointeeType(access.getPtr().getType()));
}

void reportNarrowing(tile::AccessOpInterface access, unsigned width,
                     StringRef limit) {
  if (width >= access.getVectorWidth().value_or(1))
    return;
  StringRef kind =
      isa<hw::CopyOp>(access) ? "load" : access->getName().stripDialect();
  remark(access, "access-narrowed")
      << field("access", kind) << ": "
      << field("bytes", int64_t{width} * getPointeeBytes(access))
      << "-byte accesses along axis " << field("axis", *access.getVectorAxis())
      << ", limited by " << field("limit", limit);
}

void expectVectors(Lowering &b, tile::AccessOpInterface access,
                   unsigned width) {
  if (width == 1 || !access->hasAttr(hw::kPromisedAttr))
    return;
  Layout layout = getLayout(access.getPtr());
  uint32_t within = layout.getRegister(
      layout.getShape().getIndex(*access.getVectorAxis(), width - 1));
  SmallVector<Element> pointers = b.readElements(access.getPtr());
  SmallVector<Value> masks = access.getMask()
                                 ? b.read(access.getMask())
                                 : SmallVector<Value>(pointers.size());
  auto differs = [&](Value lhs, Value rhs) -> Value {
    return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, lhs, rhs);
  };
  auto add = [&](Value &flaws, Value flaw) {
    flaws = flaws ? b.bitOr(flaws, flaw) : flaw;
  };

  Value isBroken, culprit;
  for (unsigned first = 0; first < pointers.size(); ++first) {
    if ((first & within) || !pointers[first].base)
      continue;
    Value flaws;
    Element expected = pointers[first];
    for (unsigned step = 1; step < width; ++step) {
      unsigned reg = first | depositBits(step, within);
      expected.offset += getPointeeBytes(access);
      Element actual = pointers[reg];
      // A hint that is false only under a false mask is harmless.
      if (actual.base != expected.base || actual.offset != expected.offset)
        add(flaws, b.both(masks[first], differs(b.materialize(actual),
                                                b.materialize(expected))));
      if (masks[reg] != masks[first])
        add(flaws, differs(masks[reg], masks[first]));
    }
    if (!flaws)
      continue;
    flaws = b.both(b.isValid(layout, first), flaws);
    add(isBroken, flaws);
    Value address = b.materialize(pointers[first]);
    culprit = culprit ? b.select(flaws, address, culprit) : address;
  }
  // A copy for an iteration past the end has meaningless addresses.
  if (auto copy = dyn_cast<hw::CopyOp>(*access);
      isBroken && copy && copy.getPred())
    isBroken = b.both(isBroken, b.readScalar(copy.getPred()));
  if (isBroken)
    thread::ExpectOp::create(b, b.bitXor(isBroken, b.integer(b.getI1Type(), 1)),
                             culprit,
                             "it promised consecutive addresses under one mask",
                             isa<tile::LoadOp, hw::CopyOp>(access));
}

} // namespace tegula::lowering
