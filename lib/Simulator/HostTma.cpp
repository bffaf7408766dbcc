//===- HostTma.cpp - Tensor maps and their copies as runtime calls --------===//

#include "HostEmitter.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;
using TmaLoadOp = NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp;
using TmaStoreOp = NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp;

void HostEmitter::emitTensorMap(thread::TensorMapOp op) {
  auto box = cast<ShapedType>(op.getBox());
  auto number =
      static_cast<uint32_t>(info.tensorMaps.size() + storage.maps.size());
  TensorMapInfo &map = storage.maps.emplace_back();
  map.elementBytes = box.getElementTypeBitWidth() / 8;
  map.box.assign(box.getShape().begin(), box.getShape().end());
  map.swizzleBytes = op.getSwizzle();
  map.nanFill = op.getNanFill();
  mapNumbers[op] = number;

  emitIf(op.getPred(), [&] {
    Scalars fields;
    for (Scalar extent : getAll(op.getShape()))
      fields.push_back(builder.CreateSExt(extent, builder.getInt64Ty()));
    fields.append(getAll(op.getStrides()));
    storeAll(scratch, fields);
    call(rt::encodeTensorMap,
         {thread,
          addSite(op, TensorMapSite{{nullptr, "descriptor"}, &map, number}),
          get(op.getAddress()), scratch});
  });
  define(op, builder.getInt64(0));
}

/// Nothing unless `map` is one of this rank, since the runtime trusts both.
std::optional<uint32_t> HostEmitter::getMapNumber(Value map, size_t rank) {
  if (auto op = map.getDefiningOp<thread::TensorMapOp>())
    return op.getShape().size() == rank ? std::optional(mapNumbers.at(op))
                                        : std::nullopt;
  auto parameter = dyn_cast<BlockArgument>(map);
  if (!parameter || !parameter.getOwner()->isEntryBlock() ||
      parameter.getArgNumber() < info.getFirstTensorMap())
    return std::nullopt;
  size_t number = parameter.getArgNumber() - info.getFirstTensorMap();
  if (info.tensorMaps[number].box.size() != rank)
    return std::nullopt;
  return number;
}

bool HostEmitter::emitTmaOp(Operation *op) {
  auto copy = [&](auto tma, const HostFunction &callee, const char *name,
                  Value shared, auto... rest) {
    std::optional<uint32_t> map =
        getMapNumber(tma.getTmaDescriptor(), tma.getCoordinates().size());
    if (!map)
      return false;
    emitIf(tma.getPredicate(), [&] {
      storeAll(scratch, getAll(tma.getCoordinates()));
      call(callee, {thread, addSite(op, name), get(shared), constant(*map),
                    scratch, get(rest)...});
    });
    return true;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](thread::TensorMapOp map) {
        emitTensorMap(map);
        return true;
      })
      .Case([&](TmaLoadOp load) {
        if (load.getMode() != NVVM::TMALoadMode::TILE ||
            !load.getIm2colOffsets().empty())
          return false;
        if (Value ranks = load.getMulticastMask())
          return copy(load, rt::tmaMulticast, "TMA multicast", load.getDstMem(),
                      load.getMbar(), ranks);
        return copy(load, rt::tmaLoad, "TMA load", load.getDstMem(),
                    load.getMbar());
      })
      .Case([&](TmaStoreOp store) {
        return store.getMode() == NVVM::TMAStoreMode::TILE &&
               copy(store, rt::tmaStore, "TMA store", store.getSrcMem());
      })
      .Default([](Operation *) { return false; });
}
