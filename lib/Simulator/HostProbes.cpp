//===- HostProbes.cpp - Probes as calls of the runtime --------------------===//

#include "HostEmitter.h"
#include "Runtime/Probes.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;

/// This many fit into the scratch memory, beside an origin of any rank.
constexpr size_t elementsPerCall = 16;

bool HostEmitter::emitProbeOp(Operation *op) {
  if (auto probe = dyn_cast<thread::ProbeOp>(op)) {
    call(Probes::arrive, {thread, addSite(op, "probe"), constant(probe.getId()),
                          constant(probe.getThreads())});
    return true;
  }
  auto value = dyn_cast<thread::ProbeValueOp>(op);
  if (!value)
    return false;

  Type type = value.getElements().front().getType();
  ArrayRef<int32_t> extents = value.getExtents().copy(storage.allocator);
  ArrayRef<int32_t> offsets = value.getOffsets().copy(storage.allocator);
  Scalars elements = getAll(value.getElements());
  for (size_t first = 0; first < elements.size(); first += elementsPerCall) {
    auto part =
        ArrayRef(elements).drop_front(first).take_front(elementsPerCall);
    Scalars data = getAll(value.getOrigin());
    for (Scalar element : part)
      data.push_back(type.isInteger(1)
                         ? builder.CreateZExt(element, builder.getInt8Ty())
                         : element);
    storeAll(scratch, data);
    ProbeValueSite site{{nullptr, "probe"},
                        value.getPosition(),
                        (thread::getValueBits(type) + 7) / 8,
                        isa<LLVM::LLVMPointerType>(type),
                        extents,
                        offsets.drop_front(first * extents.size()),
                        part.size()};
    call(Probes::addValue, {thread, addSite(op, site), scratch});
  }
  return true;
}
