//===- CheckBounds.cpp - Assert that accesses stay inside their tensors ---===//

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Provenance.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_CHECKBOUNDS
#include "tegula/Passes/Passes.h.inc"

namespace {
/// The memory that a pointer parameter may reach.
struct Storage {
  std::string name;
  Value begin, end;
};
} // namespace

/// Appends the bounds' parameters. Returns an entry for each original one.
static SmallVector<Storage> addStorages(func::FuncOp kernel) {
  Builder b(kernel);
  auto append = [&](const std::string &name) {
    unsigned index = kernel.getNumArguments();
    (void)kernel.insertArgument(
        index, b.getI64Type(),
        b.getDictionaryAttr({{tile::kNameAttr, b.getStringAttr(name)}}),
        kernel.getLoc());
    return kernel.getArgument(index);
  };
  SmallVector<Storage> storages(kernel.getNumArguments());
  for (auto [index, storage] : llvm::enumerate(storages)) {
    if (!isa<tile::PointerType>(kernel.getArgument(index).getType()))
      continue;
    auto name = kernel.getArgAttrOfType<StringAttr>(index, tile::kNameAttr);
    storage.name = name ? name.str() : std::to_string(index);
    storage.begin = append(storage.name + ".begin");
    storage.end = append(storage.name + ".end");
  }
  return storages;
}

static Value splatLike(ImplicitLocOpBuilder &b, Value scalar, Value model) {
  Type type = tile::withElementType(model.getType(), scalar.getType());
  return type == scalar.getType() ? scalar
                                  : tile::SplatOp::create(b, type, scalar);
}

/// Whether each element of `pointers` lies wholly within one of `storages`.
static Value isInside(ImplicitLocOpBuilder &b, Value pointers,
                      ArrayRef<Storage> storages) {
  Type type = pointers.getType();
  Value address = tile::PtrToIntOp::create(
      b, tile::withElementType(type, b.getI64Type()), pointers);
  Value bytes = arith::ConstantIntOp::create(
      b, tile::getElementBitWidth(tile::getPointeeType(type)) / 8, 64);
  // Signed, so that nothing lies within an empty storage at address 0.
  auto compare = [&](arith::CmpIPredicate predicate, Value bound) {
    return arith::CmpIOp::create(b, predicate, address,
                                 splatLike(b, bound, address));
  };
  Value inside;
  for (const Storage &storage : storages) {
    Value afterBegin = compare(arith::CmpIPredicate::sge, storage.begin);
    Value beforeEnd = compare(arith::CmpIPredicate::sle,
                              arith::SubIOp::create(b, storage.end, bytes));
    Value within = arith::AndIOp::create(b, afterBegin, beforeEnd);
    inside = inside ? arith::OrIOp::create(b, inside, within) : within;
  }
  return inside;
}

/// Narrows the mask of `access` to `inside`, and returns what must hold.
template <typename Op>
static Value confine(ImplicitLocOpBuilder &b, Op access, Value inside) {
  Value mask = access.getMask();
  if (!mask) {
    access.getMaskMutable().assign(inside);
    return inside;
  }
  Value confined = arith::AndIOp::create(b, mask, inside);
  access.getMaskMutable().assign(confined);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, mask, confined);
}

/// Whether TMA, which clips a block to its descriptor's shape, stays inside.
/// Strides are positive, so two corners decide.
static Value isBlockInside(ImplicitLocOpBuilder &b, Value described,
                           ValueRange offsets, ArrayRef<Storage> storages) {
  auto descriptor = described.getDefiningOp<tile::MakeDescriptorOp>();
  auto integer = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 64);
  };
  auto widen = [&](Value value) -> Value {
    return arith::ExtSIOp::create(b, b.getI64Type(), value);
  };
  Value first = descriptor.getBase(), last = first;
  Value isEmpty = arith::ConstantIntOp::create(b, 0, 1);
  for (auto [offset, extent, stride, block] :
       llvm::zip_equal(offsets, descriptor.getShape(), descriptor.getStrides(),
                       descriptor.getType().getBlock().getShape())) {
    Value start = widen(offset);
    Value low = arith::MaxSIOp::create(b, start, integer(0));
    Value blockEnd = arith::AddIOp::create(b, start, integer(block));
    Value end = arith::MinSIOp::create(b, blockEnd, widen(extent));
    Value high = arith::SubIOp::create(b, end, integer(1));
    isEmpty = arith::OrIOp::create(
        b, isEmpty,
        arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, low, high));
    first =
        tile::AddPtrOp::create(b, first, arith::MulIOp::create(b, low, stride));
    last =
        tile::AddPtrOp::create(b, last, arith::MulIOp::create(b, high, stride));
  }
  Value hasFirst = isInside(b, first, storages);
  Value hasLast = isInside(b, last, storages);
  return arith::OrIOp::create(b, isEmpty,
                              arith::AndIOp::create(b, hasFirst, hasLast));
}

static void check(const GlobalAccess &access, ArrayRef<Storage> storages) {
  ImplicitLocOpBuilder b(access.op->getLoc(), access.op);
  Value holds =
      llvm::TypeSwitch<Operation *, Value>(access.op)
          .Case<tile::LoadOp, tile::StoreOp, tile::AtomicRMWOp>([&](auto op) {
            return confine(b, op, isInside(b, access.address, storages));
          })
          .Case<tile::DescriptorLoadOp, tile::DescriptorStoreOp>([&](auto op) {
            return isBlockInside(b, access.address, op.getOffsets(), storages);
          })
          .Default([&](Operation *) {
            return isInside(b, access.address, storages);
          });
  StringRef kind = access.writes ? "store" : "load";
  if (isa<tile::AtomicRMWOp, tile::AtomicCASOp>(access.op))
    kind = "atomic";
  auto names = llvm::map_to_vector(storages, [](const Storage &storage) {
    return "'" + storage.name + "'";
  });
  tile::AssertOp::create(b, holds,
                         "out-of-bounds " + kind.str() + " through " +
                             llvm::join(names, " or "));
}

namespace {
struct CheckBounds : impl::CheckBoundsBase<CheckBounds> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!tile::checksBounds(kernel))
      return markAllAnalysesPreserved();
    Provenance provenance(kernel);
    SmallVector<Storage> storages = addStorages(kernel);
    kernel.walk([&](Operation *op) {
      std::optional<GlobalAccess> access = getGlobalAccess(op);
      if (!access || !provenance.isTraced(access->address))
        return;
      llvm::SmallBitVector sources = provenance.getParameters(access->address);
      check(*access,
            llvm::map_to_vector(sources.set_bits(), [&](unsigned index) {
              return storages[index];
            }));
    });
  }
};
} // namespace
} // namespace tegula
