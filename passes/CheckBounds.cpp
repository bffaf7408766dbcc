//===- CheckBounds.cpp - Assert that accesses stay inside their tensors ---===//

#include "mlir/IR/ImplicitLocOpBuilder.h"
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

static void check(Operation *access, ArrayRef<Storage> storages) {
  ImplicitLocOpBuilder b(access->getLoc(), access);
  Value inside = isInside(b, access->getOperand(0), storages);
  Value holds = llvm::TypeSwitch<Operation *, Value>(access)
                    .Case<tile::LoadOp, tile::StoreOp, tile::AtomicRMWOp>(
                        [&](auto masked) { return confine(b, masked, inside); })
                    .Default([&](Operation *) { return inside; });
  StringRef kind = isa<tile::LoadOp, tile::StoreOp>(access)
                       ? access->getName().stripDialect()
                       : "atomic";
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
    if (!tile::isDebug(kernel))
      return markAllAnalysesPreserved();
    Provenance provenance(kernel);
    SmallVector<Storage> storages = addStorages(kernel);
    kernel.walk([&](Operation *op) {
      if (!isa<tile::AccessOpInterface, tile::AtomicCASOp>(op) ||
          !provenance.isTraced(op->getOperand(0)))
        return;
      llvm::SmallBitVector sources =
          provenance.getParameters(op->getOperand(0));
      check(op, llvm::map_to_vector(sources.set_bits(), [&](unsigned index) {
              return storages[index];
            }));
    });
  }
};
} // namespace
} // namespace tegula
