//===- Debug.cpp - Lowering of prints, probes and assertions --------------===//

#include "Cast.h"
#include "Collectives.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "llvm/Support/FormatVariadic.h"

namespace tegula::lowering {

/// A format that prints `text`.
static std::string escapeFormat(StringRef text) {
  std::string format;
  for (char character : text) {
    if (character == '%')
      format += "%%";
    else if (character == '\0')
      format += "\\0";
    else
      format += character;
  }
  return format;
}

namespace {
/// How the elements of one type are printed.
struct Conversion {
  Type type;
  bool isSigned;
  bool isHex;

  std::string getFormat() const {
    if (isa<tile::PointerType>(type))
      return "%p";
    unsigned width = type.getIntOrFloatBitWidth();
    std::string length = width == 64 ? "ll" : "";
    if (isHex)
      return llvm::formatv("0x%0{0}{1}x", llvm::divideCeil(width, 4), length);
    if (isa<FloatType>(type))
      return "%f";
    return "%" + length + (isSigned ? "d" : "u");
  }

  Value getArgument(Emitter &b, Value value) const {
    if (isa<tile::PointerType>(type))
      return value;
    if (isa<FloatType>(type) && !isHex)
      return type.isF64() ? value : Cast{type, b.getF32Type()}.emit(b, value);
    unsigned width = type.getIntOrFloatBitWidth();
    return b.resize(b.bitcast(value, b.getIntegerType(width)),
                    b.getIntegerType(std::max(width, 32u)),
                    isSigned && !isHex && width > 1);
  }
};
} // namespace

LogicalResult lower(Lowering &b, tile::PrintOp op) {
  constexpr unsigned kMaxArguments = 32;
  Type i32 = b.getI32Type();
  SmallVector<Value> program = {NVVM::BlockIdXOp::create(b, i32),
                                NVVM::BlockIdYOp::create(b, i32),
                                NVVM::BlockIdZOp::create(b, i32)};
  std::string start = "pid (%u, %u, %u) ";
  std::string prefix = escapeFormat(op.getPrefix());
  if (op.getValues().empty())
    thread::PrintOp::create(b, start + prefix + "\n", program,
                            b.isFirstOf(b.getRole().numWarps * kWarpSize - 1));
  prefix = StringRef(prefix).rtrim(": ").str();

  for (auto [position, value] : llvm::enumerate(op.getValues())) {
    Layout layout = getLayout(value);
    const TileShape &shape = layout.getShape();
    if (program.size() + shape.getRank() >= kMaxArguments)
      return op.emitError("cannot print a tile of rank ") << shape.getRank();
    Conversion conversion{getElementTypeOrSelf(value),
                          op.getIsSigned()[position] != 0, op.getHex()};
    SmallVector<std::string> coordinates;
    for (int64_t extent : shape.getExtents())
      coordinates.push_back(
          llvm::formatv("%{0}u", std::to_string(extent - 1).size()));
    std::string format =
        start + "idx (" + llvm::join(coordinates, ", ") + ") " + prefix + ": ";
    if (op.getValues().size() > 1)
      format += llvm::formatv("(operand {0}) ", position);
    format += conversion.getFormat() + "\n";

    Value owns = b.isFirstOf(layout.getCopyBits());
    for (auto [reg, element] : llvm::enumerate(b.read(value))) {
      if (!element)
        continue;
      SmallVector<Value> arguments = program;
      for (unsigned dim = 0; dim < shape.getRank(); ++dim)
        arguments.push_back(
            b.add(b.getThreadCoordinate(layout, dim),
                  b.i32(shape.getCoordinate(layout.getIndex(reg), dim))));
      arguments.push_back(conversion.getArgument(b, element));
      thread::PrintOp::create(b, format, arguments,
                              b.both(owns, b.isValid(layout, reg)));
    }
  }
  return success();
}

LogicalResult lower(Lowering &b, tile::PrintfOp op) {
  if (op.getValues().empty()) {
    thread::PrintOp::create(b, op.getFormat(), ValueRange(),
                            b.isFirstOf(b.getRole().numWarps * kWarpSize - 1));
    return success();
  }
  Layout layout = getLayout(op.getValues().front());
  auto values = llvm::map_to_vector(op.getValues(),
                                    [&](Value value) { return b.read(value); });
  Value owns = b.isFirstOf(layout.getCopyBits());
  for (unsigned reg = 0; reg < layout.getNumRegisters(); ++reg) {
    auto elements = llvm::map_to_vector(
        values, [&](ArrayRef<Value> registers) { return registers[reg]; });
    if (elements.front())
      thread::PrintOp::create(b, op.getFormat(), elements,
                              b.both(owns, b.isValid(layout, reg)));
  }
  return success();
}

LogicalResult lower(Lowering &b, tile::ProbeOp op) {
  for (auto [position, value] : llvm::enumerate(op.getValues())) {
    Layout layout = getLayout(value);
    const TileShape &shape = layout.getShape();
    SmallVector<Value> origin, elements;
    SmallVector<int32_t> offsets;
    for (unsigned dim = 0; dim < shape.getRank(); ++dim)
      origin.push_back(b.getThreadCoordinate(layout, dim));
    for (auto [reg, element] : llvm::enumerate(b.read(value))) {
      if (!element)
        continue;
      elements.push_back(element);
      for (unsigned dim = 0; dim < shape.getRank(); ++dim)
        offsets.push_back(static_cast<int32_t>(
            shape.getCoordinate(layout.getIndex(reg), dim)));
    }
    thread::ProbeValueOp::create(
        b, position, origin, elements,
        llvm::to_vector_of<int32_t>(shape.getExtents()), offsets);
  }
  thread::ProbeOp::create(b, op.getId(), b.getRole().numWarps * kWarpSize);
  return success();
}

LogicalResult lower(Lowering &b, tile::AssertOp op) {
  Layout layout = getLayout(op.getCondition());
  Value no = b.zero(b.getI1Type());
  Value fails = no;
  for (auto [reg, holds] : llvm::enumerate(b.read(op.getCondition())))
    if (holds)
      fails =
          b.bitOr(fails, b.both(b.isValid(layout, reg),
                                b.compare(LLVM::ICmpPredicate::eq, holds, no)));
  // Every copy stops, so that none goes on to make the access that was checked.
  thread::AssertFailOp::create(b, op.getMessage(), fails);
  return success();
}

} // namespace tegula::lowering
