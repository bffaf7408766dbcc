//===- KernelInfo.cpp - Parameter types and tensor maps -------------------===//

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Abi/TensorMapEncoding.h"
#include "tegula/Support/Intervals.h"

#include "llvm/ADT/SmallVector.h"

#include <cstring>

namespace tegula {

namespace {
struct TypeRow {
  const char *name;
  unsigned bytes;
};
} // namespace

/// In the order of ParameterType.
static constexpr TypeRow typeRows[] = {
    {"ptr", 8}, {"i1", 1},  {"i8", 1},   {"i16", 2}, {"i32", 4},
    {"i64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8}};

const char *getName(ParameterType type) {
  return typeRows[static_cast<unsigned>(type)].name;
}

std::optional<ParameterType> parseParameterType(std::string_view name) {
  for (const TypeRow &row : typeRows)
    if (name == row.name)
      return static_cast<ParameterType>(&row - typeRows);
  return std::nullopt;
}

unsigned getSizeInBytes(ParameterType type) {
  return typeRows[static_cast<unsigned>(type)].bytes;
}

template <typename T> static int64_t read(const void *argument) {
  T value;
  std::memcpy(&value, argument, sizeof(T));
  return value;
}

static int64_t readInteger(ParameterType type, const void *argument) {
  switch (getSizeInBytes(type)) {
  case 1:
    return read<int8_t>(argument);
  case 2:
    return read<int16_t>(argument);
  case 4:
    return read<int32_t>(argument);
  default:
    return read<int64_t>(argument);
  }
}

TensorMapValues KernelInfo::evaluate(const TensorMapInfo &map,
                                     void *const *arguments) const {
  // Unsigned, so that absurd arguments wrap and are then refused.
  auto valueOf = [&](const Polynomial &polynomial) {
    uint64_t sum = 0;
    for (const Polynomial::Term &term : polynomial.terms) {
      uint64_t product = term.coefficient;
      for (unsigned index : term.parameters)
        product *= readInteger(parameters[index].type, arguments[index]);
      sum += product;
    }
    return sum;
  };

  TensorMapValues values;
  values.address = valueOf(map.address);
  for (size_t dim = 0; dim < map.shape.size(); ++dim)
    values.shape[dim] =
        tegula_tma_extent(static_cast<int64_t>(valueOf(map.shape[dim])));
  for (size_t dim = 0; dim < map.strides.size(); ++dim)
    values.strides[dim] = static_cast<int64_t>(valueOf(map.strides[dim]));
  return values;
}

uint64_t KernelInfo::findRefuted(const uint32_t grid[3],
                                 void *const *arguments) const {
  // An empty grid runs nothing.
  if (assumptions.empty() || !grid[0] || !grid[1] || !grid[2])
    return 0;
  llvm::SmallVector<Interval, 256> ranges;
  ranges.resize_for_overwrite(assumptions.size());
  return findRefutedGroups(assumptions.data(), assumptions.size(),
                           ranges.data(), grid, arguments);
}

bool KernelInfo::setAssumptions(const std::vector<int64_t> &words) {
  auto getWidth = [&](uint64_t index) -> int64_t {
    if (index >= parameters.size())
      return 0;
    ParameterType type = parameters[index].type;
    return type == ParameterType::I32   ? 32
           : type == ParameterType::I64 ? 64
                                        : 0;
  };
  if (!areValidIntervals(words, getWidth))
    return false;
  assumptions = decodeIntervals(words);
  return true;
}

std::optional<std::string> findTensorMapError(const TensorMapInfo &map,
                                              const TensorMapValues &values) {
  if (!tegula_tma_takes_base(values.address))
    return "the base of a tensor descriptor must be aligned to 16 bytes";
  for (size_t dim = 0; dim < map.box.size(); ++dim)
    if (int64_t extent = values.shape[dim]; !tegula_tma_takes_extent(extent))
      return "the extents of a tensor descriptor must be below 2**31, "
             "but that of dimension " +
             std::to_string(dim) + " is " + std::to_string(extent);
  for (size_t dim = 0; dim + 1 < map.box.size(); ++dim)
    if (int64_t stride = values.strides[dim]; !tegula_tma_takes_stride(stride))
      return "the strides of a tensor descriptor must be multiples of 16 bytes "
             "between 0 and 2**40, but that of dimension " +
             std::to_string(dim) + " is " + std::to_string(stride) + " bytes";
  return std::nullopt;
}

} // namespace tegula
