//===- SharedTransfer.h - Tiles into and out of shared memory ---*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_SHAREDTRANSFER_H
#define TEGULA_PASSES_LOWERING_SHAREDTRANSFER_H

#include "Lowering.h"

namespace tegula::lowering {

/// The addresses of one thread's accesses. They share a few registers, one for
/// each way that a swizzle permutes the thread's place, and differ in
/// constants.
class SharedAddresses {
public:
  /// `columns` has the index bit that each bit of `thread` selects.
  SharedAddresses(Lowering &b, Value base, const AddressMap &map,
                  ArrayRef<uint32_t> columns, Value thread);

  /// The address of the element that is `index` for thread 0.
  Value get(uint32_t index);

private:
  Lowering &b;
  const AddressMap &map;
  Value base, lines, inLine;
  uint32_t inLineMask = 0;
};

/// The registers whose index has `value` under `mask`.
struct RegisterPart {
  uint32_t mask = 0, value = 0;
};

/// Of the threads that differ only in `copyBits`, the first writes.
void storeTile(Lowering &b, const Layout &layout, ArrayRef<Value> registers,
               const AddressMap &map, Value base, uint32_t copyBits,
               RegisterPart part = {});

/// With `isOperand`, the registers go straight into a dot.
void loadTile(Lowering &b, const Layout &layout,
              MutableArrayRef<Value> registers, Type type,
              const AddressMap &map, Value base, RegisterPart part = {},
              bool isOperand = false);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_SHAREDTRANSFER_H
