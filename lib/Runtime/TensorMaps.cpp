//===- TensorMaps.cpp - Encodes TMA tensor maps, with a cache -------------===//

#include "TensorMaps.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <atomic>

using namespace llvm;

namespace tegula {

uint64_t reserveTensorMapIds(size_t count) {
  static std::atomic<uint64_t> next = 1;
  return next.fetch_add(count);
}

/// The CUtensorMapDataType. A copy moves bits, so only NaN fill needs more than
/// the size.
static int getDataType(const TensorMapInfo &map) {
  enum { U8 = 0, U16 = 1, U32 = 2, U64 = 4, F16 = 6, F32, F64, BF16 };
  constexpr int integers[] = {U8, U16, U32, U64};
  return StringSwitch<int>(map.element)
      .Case("f16", F16)
      .Case("bf16", BF16)
      .Case("f32", F32)
      .Case("f64", F64)
      .Default(integers[Log2_32(map.elementBytes)]);
}

static Error encode(const Device &device, const TensorMapInfo &map,
                    const TensorMapValues &values, cuda::TensorMap &encoded) {
  if (std::optional<std::string> error = findTensorMapError(map, values))
    return invalidArgument(*error);

  // The driver lists dimensions innermost first.
  size_t rank = map.box.size();
  uint64_t shape[maxTensorMapRank] = {};
  uint64_t strides[maxTensorMapRank] = {};
  uint32_t box[maxTensorMapRank] = {};
  constexpr uint32_t steps[maxTensorMapRank] = {1, 1, 1, 1, 1};
  std::reverse_copy(values.shape.begin(), values.shape.begin() + rank, shape);
  std::reverse_copy(values.strides.begin(), values.strides.begin() + rank - 1,
                    strides);
  std::reverse_copy(map.box.begin(), map.box.end(), box);

  constexpr int noInterleave = 0;
  constexpr int promoteTo128Bytes = 2;
  int swizzle =
      map.swizzleBytes ? static_cast<int>(Log2_32(map.swizzleBytes / 16)) : 0;
  cuda::Result result = device.inContext([&] {
    return device.driver.encodeTensorMap(
        &encoded, getDataType(map), rank, values.address, shape, strides, box,
        steps, noInterleave, swizzle, promoteTo128Bytes, map.nanFill);
  });
  return device.driver.check(result, "encode a tensor descriptor");
}

namespace {

/// Direct-mapped, and one for each thread, so that a launch takes no lock.
struct Cache {
  struct Entry {
    uint64_t id = 0;
    TensorMapValues values;
    cuda::TensorMap encoded;
  };

  /// The address takes part, since one kernel often alternates among tensors.
  Entry &getSlot(uint64_t id, uint64_t address) {
    constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
    return entries[(id + (address * goldenRatio >> 32)) % std::size(entries)];
  }

  Entry entries[256];
};

} // namespace

Error encodeTensorMap(const Device &device, uint64_t id,
                      const TensorMapInfo &map, const TensorMapValues &values,
                      cuda::TensorMap &encoded) {
  static thread_local const auto cache = std::make_unique<Cache>();
  Cache::Entry &entry = cache->getSlot(id, values.address);
  if (entry.id == id && entry.values == values) {
    encoded = entry.encoded;
    return Error::success();
  }
  if (Error error = encode(device, map, values, encoded))
    return error;
  entry = {id, values, encoded};
  return Error::success();
}

} // namespace tegula
