//===- TensorMaps.cpp - Descriptors that the launch can encode ------------===//

#include "TensorMaps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/Eviction.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/BulkStore.h"

using namespace mlir;

namespace tegula {

/// A coefficient, followed by the numbers of the parameters it multiplies.
using Term = SmallVector<int64_t, 4>;
using Polynomial = SmallVector<Term, 2>;

constexpr unsigned kMaxTerms = 16;
constexpr unsigned kMaxDepth = 12;

static Polynomial multiply(const Polynomial &lhs, const Polynomial &rhs) {
  Polynomial product;
  for (const Term &left : lhs) {
    for (const Term &right : rhs) {
      Term &term = product.emplace_back(left);
      llvm::MulOverflow(left.front(), right.front(), term.front());
      llvm::append_range(term, llvm::drop_begin(right));
    }
  }
  return product;
}

static Polynomial scale(const Polynomial &polynomial, int64_t factor) {
  return multiply(polynomial, {Term{factor}});
}

static bool mayWrap(Operation *op) {
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::TruncIOp>(
             op) &&
         !op->getResult(0).getType().isInteger(64);
}

/// `value` in terms of the kernel's parameters. A pointer counts in bytes.
static std::optional<Polynomial> expand(Value value, unsigned depth = 0) {
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return Polynomial{Term{constant.getSExtValue()}};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (!isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      return std::nullopt;
    return Polynomial{Term{1, argument.getArgNumber()}};
  }

  Operation *op = value.getDefiningOp();
  if (depth == kMaxDepth || (mayWrap(op) && isRefuted(op, kTensorMapGroup)))
    return std::nullopt;
  if (isa<arith::ExtSIOp, arith::TruncIOp, tile::HintOp, tile::PtrCastOp>(op)) {
    // Narrower integers wrap too easily to be taken for exact.
    if (tile::getElementBitWidth(op->getOperand(0).getType()) < 32 ||
        tile::getElementBitWidth(value.getType()) < 32)
      return std::nullopt;
    return expand(op->getOperand(0), depth + 1);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, tile::AddPtrOp>(op))
    return std::nullopt;

  std::optional<Polynomial> lhs = expand(op->getOperand(0), depth + 1);
  std::optional<Polynomial> rhs = expand(op->getOperand(1), depth + 1);
  if (!lhs || !rhs || lhs->size() * rhs->size() > kMaxTerms)
    return std::nullopt;
  if (isa<arith::MulIOp>(op))
    return multiply(*lhs, *rhs);
  int64_t factor = isa<arith::SubIOp>(op) ? -1 : 1;
  if (isa<tile::AddPtrOp>(op))
    factor = getElementBytes(tile::getPointeeType(value.getType()));
  llvm::append_range(*lhs, scale(*rhs, factor));
  return lhs;
}

hw::GlobalTensorAttr describeTensor(tile::MakeDescriptorOp descriptor) {
  MLIRContext *context = descriptor.getContext();
  auto toAttr = [&](const Term &term) {
    SmallVector<unsigned> parameters(llvm::drop_begin(term));
    return hw::TermAttr::get(context, term.front(), parameters);
  };
  auto describe = [&](ValueRange values, int64_t factor,
                      SmallVectorImpl<hw::PolynomialAttr> &polynomials) {
    for (Value value : values) {
      std::optional<Polynomial> polynomial = expand(value);
      if (!polynomial)
        return false;
      polynomials.push_back(hw::PolynomialAttr::get(
          context, llvm::map_to_vector(scale(*polynomial, factor), toAttr)));
    }
    return true;
  };
  SmallVector<hw::PolynomialAttr> address, shape, strides;
  if (!describe(descriptor.getBase(), 1, address) ||
      !describe(descriptor.getShape(), 1, shape) ||
      !describe(descriptor.getStrides().drop_back(),
                getElementBytes(descriptor.getType().getBlock()), strides))
    return nullptr;
  return hw::GlobalTensorAttr::get(context, address.front(), shape, strides,
                                   descriptor.getNanFill());
}

void assumeNoWrapping(tile::MakeDescriptorOp descriptor,
                      Assumptions &assumptions) {
  // A base that is no polynomial is computed by the kernel.
  SetVector<Value> values;
  values.insert_range(
      descriptor->getOperands().drop_front(describeTensor(descriptor) ? 0 : 1));
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (op && mayWrap(op))
      assumptions.require(kTensorMapGroup, values[next], INT32_MIN + 1);
    else if (op)
      values.insert_range(op->getOperands());
  }
}

bool isLegalBox(RankedTensorType block) {
  ArrayRef<int64_t> shape = block.getShape();
  auto buffer = hw::BufferType::get(block, shape.size() - 1);
  ArrayRef<int64_t> rows =
      shape.drop_back().drop_while([](int64_t extent) { return extent == 1; });
  bool hasDenseRows =
      rows.empty() ||
      (llvm::all_of(rows.drop_front(), llvm::isPowerOf2_64) &&
       (buffer.getSwizzle() || llvm::isPowerOf2_64(shape.back())));
  return shape.size() <= hw::kMaxTensorRank && hasDenseRows &&
         shape.back() * getElementBytes(block) % kMaxVectorBytes == 0 &&
         (buffer.getSwizzle() || shape.back() <= kMaxBoxExtent) &&
         llvm::all_of(rows,
                      [](int64_t extent) { return extent <= kMaxBoxExtent; });
}

/// Whether `bytes` is known to be a multiple of 16.
static bool isAligned(const Polynomial &bytes, Operation *user) {
  auto kernel = user->getParentOfType<func::FuncOp>();
  return llvm::all_of(bytes, [&](const Term &term) {
    int64_t factor = term.front() % kMaxVectorBytes;
    for (int64_t parameter : llvm::drop_begin(term))
      if (auto divisor = kernel.getArgAttrOfType<IntegerAttr>(
              parameter, tile::kDivisibilityAttr))
        factor = factor * divisor.getInt() % kMaxVectorBytes;
    return factor % kMaxVectorBytes == 0;
  });
}

static bool isWholeVectors(const Polynomial &count,
                           tile::MakeDescriptorOp descriptor) {
  return isAligned(
      scale(count, getElementBytes(descriptor.getType().getBlock())),
      descriptor);
}

bool hasProvenStrides(tile::MakeDescriptorOp descriptor) {
  auto kernel = descriptor->getParentOfType<func::FuncOp>();
  auto isNonNegative = [&](const Term &term) {
    return term.front() > 0 &&
           llvm::all_of(llvm::drop_begin(term), [&](int64_t parameter) {
             return kernel.getArgAttr(parameter, tile::kNonNegativeAttr);
           });
  };
  return llvm::all_of(descriptor.getStrides().drop_back(), [&](Value stride) {
    std::optional<Polynomial> polynomial = expand(stride);
    return polynomial && llvm::all_of(*polynomial, isNonNegative) &&
           isWholeVectors(*polynomial, descriptor);
  });
}

bool hasWholeRows(tile::MakeDescriptorOp descriptor) {
  std::optional<Polynomial> extent = expand(descriptor.getShape().back());
  return extent && isWholeVectors(*extent, descriptor);
}

/// The parameter that `base` is advanced from, if it is aligned as TMA needs.
static BlockArgument findAlignedParameter(Value base) {
  while (isa_and_present<tile::AddPtrOp, tile::HintOp>(base.getDefiningOp()))
    base = base.getDefiningOp()->getOperand(0);
  auto parameter = dyn_cast<BlockArgument>(base);
  auto kernel = dyn_cast<func::FuncOp>(base.getParentBlock()->getParentOp());
  if (!parameter || !kernel)
    return nullptr;
  auto divisor = kernel.getArgAttrOfType<IntegerAttr>(parameter.getArgNumber(),
                                                      tile::kDivisibilityAttr);
  return divisor && divisor.getInt() % kMaxVectorBytes == 0 ? parameter
                                                            : nullptr;
}

bool canLaunchEncode(tile::MakeDescriptorOp descriptor) {
  if (describeTensor(descriptor))
    return true;
  return descriptor.getShape().size() + 2 <= hw::kMaxTensorRank &&
         findAlignedParameter(descriptor.getBase()) &&
         llvm::all_of(descriptor->getOperands().drop_front(),
                      [](Value value) { return expand(value).has_value(); });
}

/// The descriptor of `access`, if a branch may skip that, and some arguments
/// give a base or strides that no map can have. Otherwise null.
static tile::MakeDescriptorOp findGuardedDescriptor(Operation *access) {
  auto descriptor =
      access->getOperand(0).getDefiningOp<tile::MakeDescriptorOp>();
  if (!descriptor || !access->getParentOfType<scf::IfOp>() ||
      !canLaunchEncode(descriptor))
    return nullptr;
  // Of any other base, the map holds only an aligned parameter.
  std::optional<Polynomial> base = expand(descriptor.getBase());
  bool isProven =
      hasProvenStrides(descriptor) && (!base || isAligned(*base, descriptor));
  return isProven ? nullptr : descriptor;
}

bool mayBeMisaligned(Operation *access) {
  tile::MakeDescriptorOp descriptor = findGuardedDescriptor(access);
  return descriptor && (isRefuted(access, kTensorMapGroup) ||
                        !findAlignedParameter(descriptor.getBase()));
}

/// The offsets by which `base` is advanced from a parameter.
static SmallVector<Value> findOffsets(Value base) {
  SmallVector<Value> offsets;
  for (; Operation *op = base.getDefiningOp(); base = op->getOperand(0))
    if (auto step = dyn_cast<tile::AddPtrOp>(op))
      offsets.push_back(step.getOffset());
  return offsets;
}

void assumeAligned(Operation *access, Assumptions &assumptions) {
  tile::MakeDescriptorOp descriptor = findGuardedDescriptor(access);
  if (!descriptor)
    return;
  int64_t vector =
      kMaxVectorBytes / getElementBytes(descriptor.getType().getBlock());
  for (Value stride : descriptor.getStrides().drop_back()) {
    assumptions.require(kTensorMapGroup, stride, 0);
    assumptions.requireMultiple(kTensorMapGroup, stride, vector);
  }
  if (describeTensor(descriptor))
    for (Value offset : findOffsets(descriptor.getBase()))
      assumptions.requireMultiple(kTensorMapGroup, offset, vector);
}

// The fine dimension steps by 16 bytes, as far as a coordinate reaches, and the
// coarse one by all of that. TMA's addresses wrap at 64 bits, so together they
// reach a base before the parameter too. The map must start at the parameter:
// for a box that sticks out, TMA faults unless the map's start is mapped.
constexpr int64_t kFineShift = 4, kCoarseShift = 34;
constexpr int64_t kCoarseSteps = int64_t{1} << (64 - kCoarseShift);

/// Replaces a load or store by one whose descriptor starts at a parameter, and
/// whose first two coordinates hold the distance to the old base.
static Operation *rebase(Operation *access) {
  auto descriptor =
      access->getOperand(0).getDefiningOp<tile::MakeDescriptorOp>();
  ImplicitLocOpBuilder b(access->getLoc(), access);
  auto constant = [&](int64_t value, unsigned width = 64) -> Value {
    return arith::ConstantIntOp::create(b, value, width);
  };
  RankedTensorType block = descriptor.getType().getBlock();
  int64_t elementBytes = getElementBytes(block);
  int64_t coarseStride = (int64_t{1} << kCoarseShift) / elementBytes;
  int64_t fineSteps = int64_t{1} << (kCoarseShift - kFineShift);

  Value elements = constant(0);
  for (Value offset : findOffsets(descriptor.getBase())) {
    if (!offset.getType().isInteger(64))
      offset = arith::ExtSIOp::create(b, b.getI64Type(), offset);
    elements = arith::AddIOp::create(b, elements, offset);
  }
  Value bytes = arith::MulIOp::create(b, elements, constant(elementBytes));
  auto getField = [&](int64_t shift, int64_t count) -> Value {
    Value field = arith::AndIOp::create(
        b, arith::ShRUIOp::create(b, bytes, constant(shift)),
        constant(count - 1));
    return arith::TruncIOp::create(b, b.getI32Type(), field);
  };
  auto prepend = [](auto first, auto second, auto rest) {
    SmallVector<decltype(first)> all = {first, second};
    llvm::append_range(all, rest);
    return all;
  };

  RankedTensorType wider =
      block.clone(prepend(int64_t{1}, int64_t{1}, block.getShape()));
  Value start = findAlignedParameter(descriptor.getBase());
  Value map = tile::MakeDescriptorOp::create(
      b, tile::DescriptorType::get(wider), start,
      prepend(constant(kCoarseSteps, 32), constant(fineSteps, 32),
              descriptor.getShape()),
      prepend(constant(coarseStride), constant(kMaxVectorBytes / elementBytes),
              descriptor.getStrides()),
      descriptor.getNanFill());
  SmallVector<Value> offsets = prepend(
      getField(kCoarseShift, kCoarseSteps), getField(kFineShift, fineSteps),
      access->getOperands().take_back(block.getRank()));
  // A misaligned base is to fault, like a misaligned column, and not be
  // rounded.
  offsets.back() = arith::AddIOp::create(
      b, offsets.back(),
      getField(llvm::Log2_64(elementBytes), kMaxVectorBytes / elementBytes));

  Operation *rebased;
  if (auto store = dyn_cast<tile::DescriptorStoreOp>(access)) {
    Value value = tile::ReshapeOp::create(b, wider, store.getValue());
    rebased = tile::DescriptorStoreOp::create(b, map, value, offsets,
                                              store.getEvictAttr());
  } else {
    rebased = tile::DescriptorLoadOp::create(b, wider, map, offsets);
    hw::passOnEviction(access, rebased);
    access->replaceAllUsesWith(
        tile::ReshapeOp::create(b, block, rebased->getResult(0)));
  }
  access->erase();
  return rebased;
}

/// A map cannot be empty, so an empty dimension is given one element. This
/// moves the access past it.
static void avoidEmptyDimensions(Operation *access,
                                 tile::MakeDescriptorOp descriptor) {
  ImplicitLocOpBuilder b(access->getLoc(), access);
  ValueRange shape = descriptor.getShape();
  for (auto [offset, extent] : llvm::zip_equal(
           access->getOpOperands().take_back(shape.size()), shape)) {
    Value isEmpty =
        b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sle, extent,
                                      arith::ConstantIntOp::create(b, 0, 32));
    offset.set(b.createOrFold<arith::SelectOp>(
        isEmpty, arith::ConstantIntOp::create(b, kMaxVectorBytes, 32),
        offset.get()));
  }
}

void giveToTma(Operation *access) {
  auto getDescriptor = [&] {
    return access->getOperand(0).getDefiningOp<tile::MakeDescriptorOp>();
  };
  if (!describeTensor(getDescriptor()) && canLaunchEncode(getDescriptor()))
    access = rebase(access);
  avoidEmptyDimensions(access, getDescriptor());
  // Accesses that TMA cannot make may share the descriptor.
  OpBuilder b(getDescriptor());
  Operation *copy = b.clone(*getDescriptor());
  if (hw::GlobalTensorAttr tensor = describeTensor(getDescriptor()))
    copy->setAttr(hw::kTmaTensorAttr, tensor);
  else
    copy->setAttr(hw::kEncodesMapAttr, b.getUnitAttr());
  access->setOperand(0, copy->getResult(0));
}

} // namespace tegula
