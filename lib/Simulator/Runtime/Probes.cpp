//===- Probes.cpp - Hands whole values to the simulator's caller ----------===//

#include "Probes.h"

#include "Block.h"
#include "Launch.h"

#include "llvm/Support/Endian.h"

#include <cstring>

using namespace tegula::sim;
namespace endian = llvm::support::endian;

/// A pointer as tegula.h describes it: a parameter and an offset.
using TracedPointer = std::array<uint64_t, 2>;

void Probes::clear() {
  pending.clear();
  delivered = 0;
  reached.clear();
  waiting.clear();
}

Probes::Gathering &Probes::getNext(const Thread &thread) {
  reached.resize(thread.block->threads.size());
  size_t &count = reached[thread.id];
  count = std::max(count, delivered);
  if (count - delivered == pending.size())
    pending.emplace_back();
  return pending[count - delivered];
}

static TracedPointer trace(const Launch &launch, uint64_t pointer) {
  uint64_t parameter = origin::getParameter(pointer);
  if (parameter >= launch.bounds.size())
    return {~uint64_t{0}, pointer};
  return {parameter, pointer - launch.arguments[parameter]};
}

/// An element's place in row-major order, or nothing for padding.
static std::optional<size_t> locate(const ProbeValueSite &site,
                                    const char *origin, size_t element) {
  size_t rank = site.extents.size(), index = 0;
  for (size_t dim = 0; dim < rank; ++dim) {
    uint32_t extent = site.extents[dim];
    uint32_t coordinate = endian::read32le(origin + dim * sizeof(uint32_t)) +
                          site.offsets[element * rank + dim];
    if (coordinate >= extent)
      return std::nullopt;
    index = index * extent + coordinate;
  }
  return index;
}

void Probes::addValue(Thread &thread, const ProbeValueSite &site,
                      const char *data) {
  auto &values = thread.block->probes.getNext(thread).probe.values;
  values.resize(std::max<size_t>(values.size(), site.position + 1));
  std::vector<char> &value = values[site.position];
  size_t bytes = site.holdsPointers ? sizeof(TracedPointer) : site.elementBytes;
  size_t total = bytes;
  for (int32_t extent : site.extents)
    total *= extent;
  value.resize(total);

  const char *element = data + site.extents.size() * sizeof(uint32_t);
  for (size_t i = 0; i < site.count; ++i, element += site.elementBytes) {
    std::optional<size_t> index = locate(site, data, i);
    if (!index)
      continue;
    char *place = &value[*index * bytes];
    if (site.holdsPointers)
      memcpy(place,
             trace(*thread.block->launch, endian::read64le(element)).data(),
             bytes);
    else
      memcpy(place, element, bytes);
  }
}

void Probes::arrive(Thread &thread, const Site &site, uint32_t id,
                    uint32_t threads) {
  Block &block = *thread.block;
  Gathering &next = block.probes.getNext(thread);
  next.probe.id = id;
  next.probe.programId = block.programId;
  next.threads = threads;
  ++next.arrivals;
  ++block.probes.reached[thread.id];
  block.probes.waiting.push_back(&thread);
  block.wait(Waiting::Barrier, site);
}

bool Probes::deliver(Block &block) {
  if (waiting.empty())
    return false;
  for (; !pending.empty(); pending.pop_front(), ++delivered) {
    const Gathering &first = pending.front();
    if (first.arrivals < first.threads)
      break;
    if (!block.launch->handOver(first.probe))
      return false;
  }
  for (Thread *thread : waiting)
    block.wake(*thread);
  waiting.clear();
  return true;
}
