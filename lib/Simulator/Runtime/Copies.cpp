//===- Copies.cpp - cp.async and TMA --------------------------------------===//
//
// The bytes move at once. That a copy may take until its wait is left to its
// epoch (Ordering.h), which finds every early use and not only the lucky ones.
//
//===----------------------------------------------------------------------===//

#include "Cluster.h"
#include "GlobalMemory.h"
#include "Instructions.h"
#include "Launch.h"
#include "Swizzle.h"

#include <algorithm>
#include <cstring>

using namespace tegula;
using namespace tegula::sim;

void rt::cpAsync(Thread &thread, const AccessSite &site, uint32_t destination,
                 uint64_t source, uint32_t sourceBytes) {
  Block &block = *thread.block;
  if (sourceBytes > site.bytes)
    block.fail(thread, site, "illegal-instruction",
               "a cp.async of %u bytes is to read %u", site.bytes, sourceBytes);
  char *memory =
      block.getShared(thread, site, destination, site.bytes, site.bytes);
  Epoch epoch{thread.view.now.copies.agent, ++thread.copies.issued};
  if (block.checksCompiler)
    block.trackShared(thread, site, destination, site.bytes, AccessKind::Write,
                      epoch);
  memset(memory, 0, site.bytes);
  if (sourceBytes != 0)
    memcpy(memory,
           accessGlobal(thread, site, source, sourceBytes, site.bytes,
                        AccessKind::Read, epoch),
           sourceBytes);
}

void rt::cpAsyncCommit(Thread &thread) { thread.copies.commit(); }

void rt::cpAsyncWait(Thread &thread, uint32_t pending) {
  thread.copies.wait(pending);
  thread.view.now.copies.clock = thread.copies.finished;
}

void rt::cpAsyncArrive(Thread &thread, const Site &site, uint32_t address) {
  Block &block = *thread.block;
  MBarrier &barrier = block.getMBarrier(thread, site, address);
  if (block.tracksOrder)
    barrier.arrivals.add({thread.view.now.copies.agent, thread.copies.issued});
  block.advance(thread, site, barrier, 1, 0);
}

namespace {

/// A block that a TMA load writes to, and its mbarrier's phase.
struct Destination {
  Block *block;
  MBarrier *barrier;
  Epoch landing;
};

/// One box of a tensor map. Shared memory holds its rows back to back.
class Box {
public:
  /// `coords` are innermost first, and everything else outermost first.
  Box(Thread &thread, const Site &site, const EncodedMap &map,
      const int32_t *coords, uint32_t sharedAddress);

  uint32_t getBytes() const { return rowCount * rowBytes; }
  /// Global memory is read once, until the first destination has its copy.
  void load(llvm::ArrayRef<Destination> destinations);
  void store(Epoch reading, Epoch writing);

private:
  /// The part of a row that is inside the tensor.
  struct Span {
    uint64_t pointer = 0;
    uint32_t offset = 0, bytes = 0;
  };
  Span getSpan(uint32_t row) const;
  char *accessChunk(Block &block, uint32_t offset, AccessKind kind,
                    Epoch epoch);

  Thread &thread;
  const Site &site;
  const TensorMapInfo &info;
  TensorMapValues values;
  const int32_t *coords;
  uint32_t sharedAddress, rowBytes, rowCount = 1;
  /// A row has at most 256 elements of 8 bytes.
  std::array<char, 2048> buffer;
};

} // namespace

void rt::encodeTensorMap(Thread &thread, const TensorMapSite &site,
                         uint64_t address, const int64_t *fields) {
  std::vector<EncodedMap> &maps = thread.block->encodedMaps;
  size_t index = site.number - thread.block->launch->tensorMaps.size();
  maps.resize(std::max(maps.size(), index + 1));
  EncodedMap &map = maps[index] = {site.info, {address}, thread.id};
  size_t rank = site.info->box.size();
  std::copy_n(fields, rank, map.values.shape.begin());
  std::copy_n(fields + rank, rank - 1, map.values.strides.begin());
}

static EncodedMap getMap(Thread &thread, const Site &site, uint32_t number) {
  Block &block = *thread.block;
  const Launch &launch = *block.launch;
  if (number < launch.tensorMaps.size())
    return {&launch.program.info.tensorMaps[number], launch.tensorMaps[number]};

  size_t index = number - launch.tensorMaps.size();
  if (index >= block.encodedMaps.size() || !block.encodedMaps[index].info ||
      block.encodedMaps[index].owner != thread.id)
    block.fail(thread, site, "illegal-instruction",
               "a %s uses a tensor map that its thread has not encoded",
               site.name);
  const EncodedMap &map = block.encodedMaps[index];
  if (llvm::any_of(
          llvm::ArrayRef(map.values.shape.data(), map.info->box.size()),
          [](int64_t extent) { return extent < 1; }))
    return map;
  // A fault abandons the fiber, which must own no memory by then.
  bool isRefused = false;
  if (auto error = findTensorMapError(*map.info, map.values)) {
    block.report(thread, site, {"misaligned", *error});
    isRefused = true;
  }
  if (isRefused)
    block.abandon();
  return map;
}

Box::Box(Thread &thread, const Site &site, const EncodedMap &map,
         const int32_t *coords, uint32_t sharedAddress)
    : thread(thread), site(site), info(*map.info), values(map.values),
      coords(coords), sharedAddress(sharedAddress),
      rowBytes(info.box.back() * info.elementBytes) {
  for (uint32_t extent : llvm::ArrayRef(info.box).drop_back())
    rowCount *= extent;
  Block &block = *thread.block;
  if (rowBytes % 16 != 0 || rowBytes > buffer.size() ||
      (info.swizzleBytes != 0 && info.swizzleBytes != rowBytes))
    block.fail(thread, site, "illegal-instruction",
               "TMA rows of %u bytes with a swizzle of %u are not modelled",
               rowBytes, info.swizzleBytes);
  if (int64_t(coords[0]) * info.elementBytes % 16 != 0)
    block.fail(thread, site, "misaligned",
               "misaligned %s: the innermost offset, %d elements, is not a "
               "multiple of 16 bytes",
               site.name, coords[0]);
  block.getShared(thread, site, sharedAddress, getBytes(), 128);
}

Box::Span Box::getSpan(uint32_t row) const {
  size_t last = info.box.size() - 1;
  uint64_t pointer = values.address;
  for (size_t dim = last; dim-- > 0; row /= info.box[dim]) {
    int64_t index = int64_t(coords[last - dim]) + row % info.box[dim];
    if (index < 0 || index >= values.shape[dim])
      return {};
    pointer += uint64_t(index) * values.strides[dim];
  }
  int64_t begin = std::max(coords[0], 0);
  int64_t end =
      std::min(int64_t(coords[0]) + info.box[last], values.shape[last]);
  if (begin >= end)
    return {};
  return {pointer + begin * info.elementBytes,
          uint32_t((begin - coords[0]) * info.elementBytes),
          uint32_t((end - begin) * info.elementBytes)};
}

char *Box::accessChunk(Block &block, uint32_t offset, AccessKind kind,
                       Epoch epoch) {
  uint32_t address = swizzle(sharedAddress + offset, info.swizzleBytes);
  char *memory = block.getShared(thread, site, address, 16, 16);
  if (block.checksCompiler) {
    // Rows lie back to back, so this is a chunk of a later one.
    block.prefetchShared(address + 256);
    block.trackShared(thread, site, address, 16, kind, epoch);
  }
  return memory;
}

void Box::load(llvm::ArrayRef<Destination> destinations) {
  for (uint32_t row = 0; row < rowCount; ++row) {
    Span span = getSpan(row);
    // Repeating 0x7ff7 makes a NaN of every width.
    if (span.bytes != rowBytes)
      for (uint32_t i = 0; i < rowBytes; ++i)
        buffer[i] = info.nanFill ? "\xf7\x7f"[i % 2] : '\0';
    if (span.bytes != 0)
      memcpy(&buffer[span.offset],
             accessGlobal(thread, site, span.pointer, span.bytes, 1,
                          AccessKind::Read, destinations.front().landing),
             span.bytes);
    for (const Destination &to : destinations)
      for (uint32_t i = 0; i < rowBytes; i += 16)
        memcpy(accessChunk(*to.block, row * rowBytes + i, AccessKind::Write,
                           to.landing),
               &buffer[i], 16);
  }
}

void Box::store(Epoch reading, Epoch writing) {
  for (size_t dim = 0; dim < info.box.size(); ++dim)
    if (coords[dim] < 0)
      thread.block->fail(thread, site, "illegal-instruction",
                         "a %s cannot begin at the negative offset %d",
                         site.name, coords[dim]);
  for (uint32_t row = 0; row < rowCount; ++row) {
    Span span = getSpan(row);
    // The hardware clips a store only to whole pieces of 16 bytes.
    span.bytes = (span.bytes + 15) / 16 * 16;
    for (uint32_t i = 0; i < span.bytes; i += 16)
      memcpy(&buffer[i],
             accessChunk(*thread.block, row * rowBytes + i, AccessKind::Read,
                         reading),
             16);
    if (span.bytes != 0)
      memcpy(accessGlobal(thread, site, span.pointer, span.bytes, 1,
                          AccessKind::Write, writing),
             buffer.data(), span.bytes);
  }
}

/// `ranks` has a bit for each block that gets the box.
static void loadInto(uint32_t ranks, Thread &thread, const Site &site,
                     uint32_t destination, uint32_t map, const int32_t *coords,
                     uint32_t signal) {
  constexpr unsigned maskBits = 16;
  std::array<Destination, maskBits> all;
  size_t count = 0;
  // The thread's own block comes first.
  for (unsigned step = 0; step < maskBits; ++step) {
    unsigned rank = (thread.block->rank + step) % maskBits;
    if (!(ranks >> rank & 1))
      continue;
    Block &block = thread.block->cluster->getBlock(thread, site, rank);
    MBarrier &barrier = block.getMBarrier(thread, site, signal);
    all[count++] = {&block, &barrier, barrier.requireWait(site)};
  }
  if (count == 0)
    return;
  llvm::ArrayRef destinations(all.data(), count);
  Box box(thread, site, getMap(thread, site, map), coords, destination);
  box.load(destinations);
  for (const Destination &to : destinations) {
    // Whoever sees the load end is also ordered after its start.
    if (to.block->tracksOrder)
      to.barrier->arrivals.add(thread.view);
    to.block->advance(thread, site, *to.barrier, 0, -int64_t(box.getBytes()));
  }
}

void rt::tmaLoad(Thread &thread, const Site &site, uint32_t destination,
                 uint32_t map, const int32_t *coords, uint32_t barrier) {
  loadInto(1u << thread.block->rank, thread, site, destination, map, coords,
           barrier);
}

void rt::tmaMulticast(Thread &thread, const Site &site, uint32_t destination,
                      uint32_t map, const int32_t *coords, uint32_t barrier,
                      uint32_t ranks) {
  loadInto(ranks, thread, site, destination, map, coords, barrier);
}

static Agent getReadingAgent(const Thread &thread) {
  return thread.block->getAgent(Block::AgentKind::TmaStore, thread.id);
}

static Agent getWritingAgent(const Thread &thread) {
  return thread.block->getAgent(Block::AgentKind::TmaWrite, thread.id);
}

void rt::tmaStore(Thread &thread, const Site &site, uint32_t source,
                  uint32_t map, const int32_t *coords) {
  thread.lastBulkStore = &site;
  Box(thread, site, getMap(thread, site, map), coords, source)
      .store({getReadingAgent(thread), ++thread.bulkStores.issued},
             {getWritingAgent(thread), ++thread.bulkWrites.issued});
}

void rt::bulkCommit(Thread &thread) {
  thread.bulkStores.commit();
  thread.bulkWrites.commit();
}

void rt::bulkWait(Thread &thread, uint32_t pending, uint32_t onlyReads) {
  thread.bulkStores.wait(pending);
  if (!onlyReads)
    thread.bulkWrites.wait(pending);
  Block &block = *thread.block;
  if (!block.tracksOrder)
    return;
  block.lessons.teach(thread.view,
                      {getReadingAgent(thread), thread.bulkStores.finished});
  block.lessons.teach(thread.view,
                      {getWritingAgent(thread), thread.bulkWrites.finished});
}
