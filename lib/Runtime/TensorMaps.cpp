//===- TensorMaps.cpp - Encodes TMA tensor maps, with a cache -------------===//

#include "TensorMaps.h"
#include "tegula/Abi/TensorMapEncoding.h"

#include <atomic>

using namespace llvm;

namespace tegula {

uint64_t reserveTensorMapIds(size_t count) {
  static std::atomic<uint64_t> next = 1;
  return next.fetch_add(count);
}

static Error encode(const Device &device, const TensorMapInfo &map,
                    const TensorMapValues &values, cuda::TensorMap &encoded) {
  if (std::optional<std::string> error = findTensorMapError(map, values))
    return invalidArgument(*error);

  auto rank = static_cast<uint32_t>(map.box.size());
  tegula_tma_encoding fields = tegula_tma_encode(
      map.element.c_str(), map.elementBytes, map.swizzleBytes, map.nanFill,
      rank, map.box.data(), values.shape.data(), values.strides.data());
  cuda::Result result = device.inContext([&] {
    return device.driver.encodeTensorMap(
        &encoded, fields.data_type, rank, values.address, fields.shape,
        fields.strides, fields.box, fields.steps, fields.interleave,
        fields.swizzle, fields.l2_promotion, fields.fill);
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
