//===- Instructions.h - What a kernel's host code calls ---------*- C++ -*-===//
//
// Models of the GPU's instructions, written from the PTX ISA. They share no
// layout code with the compiler, so that they can contradict it.
//
// Every parameter is 32 or 64 bits wide. Lists of registers travel in arrays.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_INSTRUCTIONS_H
#define TEGULA_SIMULATOR_RUNTIME_INSTRUCTIONS_H

#include "Program.h"

namespace tegula::sim::rt {

enum class Special : uint32_t {
  ProgramX,
  ProgramY,
  ProgramZ,
  GridX,
  GridY,
  GridZ,
  ThreadId,
  LaneId,
  ThreadCount,
  ClusterRank,
  ClusterSize,
  Timer,
};

uint64_t readSpecial(Thread &thread, Special which);
/// Called in each iteration of each loop, so that nothing runs unstoppably.
void tick(Thread &thread);
/// The number that a global pointer stands for.
uint64_t getAddress(Thread &thread, uint64_t pointer);

// These check an access, and return where on the host the caller makes it. If
// it is not `active`, that is a place that holds zeros or ignores stores.
const void *loadGlobal(Thread &thread, const AccessSite &site, uint64_t pointer,
                       uint32_t active);
/// A plain load on which a branch depends.
const void *loadCondition(Thread &thread, const AccessSite &site,
                          uint64_t pointer, uint32_t active);
const void *loadVolatile(Thread &thread, const AccessSite &site,
                         uint64_t pointer, uint32_t active);
void *storeGlobal(Thread &thread, const StoreSite &site, uint64_t pointer,
                  uint32_t active);
const void *loadShared(Thread &thread, const AccessSite &site, uint64_t pointer,
                       uint32_t active);
void *storeShared(Thread &thread, const AccessSite &site, uint64_t pointer,
                  uint32_t active);
/// Replaces `values` by the old ones. To compare and swap, `values` holds the
/// expected value and then the new one.
void atomic(Thread &thread, const AtomicSite &site, uint64_t pointer,
            char *values);
/// A fence whose scope holds other programs.
void fence(Thread &thread, uint32_t acquires, uint32_t releases);

void barrier(Thread &thread, const Site &site, uint32_t id, uint32_t count);
void barrierArrive(Thread &thread, const Site &site, uint32_t id,
                   uint32_t count);
void syncWarp(Thread &thread, const Site &site, uint32_t mask);
void fenceProxy(Thread &thread);
void mbarrierInit(Thread &thread, const Site &site, uint32_t address,
                  uint32_t count);
void mbarrierArrive(Thread &thread, const Site &site, uint32_t address,
                    uint32_t expectedBytes);
void mbarrierWait(Thread &thread, const Site &site, uint32_t address,
                  uint32_t parity);

void fenceMBarrierInit(Thread &thread);
void clusterArrive(Thread &thread, const Site &site, uint32_t isRelaxed);
void clusterWait(Thread &thread, const Site &site);
void remoteArrive(Thread &thread, const Site &site, uint32_t address,
                  uint32_t rank, uint32_t expectedBytes);
void remoteStore(Thread &thread, const Site &site, uint32_t address,
                 uint32_t word, uint32_t rank, uint32_t signal);

enum class Shuffle : uint32_t { Butterfly, Up, Down, Index };
enum class Vote : uint32_t { Any, All, Ballot, Uniform };

/// The lane that `lane` reads. If that is out of range, it keeps its own value.
std::optional<int> findSourceLane(Shuffle kind, int lane, uint32_t offset,
                                  uint32_t control);
uint32_t shuffle(Thread &thread, const Site &site, Shuffle kind, uint32_t mask,
                 uint32_t value, uint32_t offset, uint32_t clamp);
uint32_t vote(Thread &thread, const Site &site, Vote kind, uint32_t mask,
              uint32_t predicate);
uint32_t reduce(Thread &thread, const Site &site, Combiner combiner,
                uint32_t mask, uint32_t value);
uint32_t elect(Thread &thread, const Site &site, uint32_t mask);
void loadMatrix(Thread &thread, const Site &site, uint32_t address,
                uint32_t count, uint32_t transpose, uint32_t *registers);
void storeMatrix(Thread &thread, const Site &site, uint32_t address,
                 uint32_t count, uint32_t transpose, uint32_t *registers);

/// `registers` holds the accumulators, then a, then b.
void mma(Thread &thread, const ProductSite &site, uint32_t *registers);
/// `a` is a descriptor, or the address of four registers. Returns the op's
/// number among those of the warpgroup, counted from 1.
uint32_t wgmma(Thread &thread, const ProductSite &site, uint64_t a, uint64_t b,
               uint32_t *accumulators);
void wgmmaCommit(Thread &thread);
void wgmmaWait(Thread &thread, const Site &site, uint32_t pending,
               uint32_t carriesRegisters);
/// `number` if that wgmma is still running, and else 0.
uint32_t keepIfRunning(Thread &thread, uint32_t number);
/// Precedes the use of a result of wgmma `number`; 0 if it was waited for.
void useAccumulator(Thread &thread, const Site &site, uint32_t number);

void cpAsync(Thread &thread, const AccessSite &site, uint32_t destination,
             uint64_t source, uint32_t sourceBytes);
void cpAsyncCommit(Thread &thread);
void cpAsyncWait(Thread &thread, uint32_t pending);
void cpAsyncArrive(Thread &thread, const Site &site, uint32_t barrier);
/// `fields` holds the extents and then the strides, outermost first.
void encodeTensorMap(Thread &thread, const TensorMapSite &site,
                     uint64_t address, const int64_t *fields);
void tmaLoad(Thread &thread, const Site &site, uint32_t destination,
             uint32_t map, const int32_t *coords, uint32_t barrier);
/// `ranks` has a bit for each block of the cluster that gets the box.
void tmaMulticast(Thread &thread, const Site &site, uint32_t destination,
                  uint32_t map, const int32_t *coords, uint32_t barrier,
                  uint32_t ranks);
void tmaStore(Thread &thread, const Site &site, uint32_t source, uint32_t map,
              const int32_t *coords);
void bulkCommit(Thread &thread);
/// `onlyReads` is the qualifier `.read`.
void bulkWait(Thread &thread, uint32_t pending, uint32_t onlyReads);

/// Integers are zero-extended, and floats are doubles.
void print(const TextSite &site, const uint64_t *values);
void failAssertion(Thread &thread, const TextSite &site);
void expect(Thread &thread, const HintSite &site, uint32_t condition,
            uint64_t pointer);

} // namespace tegula::sim::rt

#endif // TEGULA_SIMULATOR_RUNTIME_INSTRUCTIONS_H
