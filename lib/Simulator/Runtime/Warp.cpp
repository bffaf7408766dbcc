//===- Warp.cpp - Instructions that move data within a warp ---------------===//

#include "Atomics.h"
#include "Block.h"
#include "Instructions.h"

#include "llvm/ADT/bit.h"

#include <cstring>

using namespace tegula::sim;

/// Runs `execute(warp)` once for the lanes of `mask`, when all have come.
template <typename Function>
static uint32_t runCollective(Thread &thread, const Site &site, uint32_t mask,
                              Function execute) {
  if (thread.block->gatherWarp(thread, site, mask)) {
    execute(thread.getWarp());
    thread.block->releaseWarp(thread, mask);
  }
  return thread.result;
}

template <typename Function>
static void forEachLane(uint32_t mask, Function action) {
  for (; mask; mask &= mask - 1)
    action(llvm::countr_zero(mask));
}

std::optional<int> rt::findSourceLane(Shuffle kind, int lane, uint32_t offset,
                                      uint32_t control) {
  int b = offset & 31, clamp = control & 31, segment = control >> 8 & 31;
  int minLane = lane & segment, maxLane = minLane | (clamp & ~segment);
  if (kind == rt::Shuffle::Up)
    return lane - b >= maxLane ? std::optional(lane - b) : std::nullopt;
  int source = minLane | (b & ~segment);
  if (kind == rt::Shuffle::Down)
    source = lane + b;
  else if (kind == rt::Shuffle::Butterfly)
    source = lane ^ b;
  return source <= maxLane ? std::optional(source) : std::nullopt;
}

uint32_t rt::shuffle(Thread &thread, const Site &site, Shuffle kind,
                     uint32_t mask, uint32_t value, uint32_t offset,
                     uint32_t clamp) {
  thread.operands = {value, offset, clamp};
  return runCollective(thread, site, mask, [&](Thread *warp) {
    forEachLane(mask, [&](int lane) {
      const auto &operands = warp[lane].operands;
      int source =
          findSourceLane(kind, lane, operands[1], operands[2]).value_or(lane);
      warp[lane].result = mask >> source & 1 ? warp[source].operands[0] : ~0u;
    });
  });
}

uint32_t rt::vote(Thread &thread, const Site &site, Vote kind, uint32_t mask,
                  uint32_t predicate) {
  thread.operands[0] = predicate;
  uint32_t ballot = runCollective(thread, site, mask, [&](Thread *warp) {
    uint32_t bits = 0;
    forEachLane(mask,
                [&](int lane) { bits |= warp[lane].operands[0] << lane; });
    forEachLane(mask, [&](int lane) { warp[lane].result = bits; });
  });
  switch (kind) {
  case Vote::Any:
    return ballot != 0;
  case Vote::All:
    return ballot == mask;
  case Vote::Uniform:
    return ballot == 0 || ballot == mask;
  case Vote::Ballot:
    break;
  }
  return ballot;
}

uint32_t rt::reduce(Thread &thread, const Site &site, Combiner combiner,
                    uint32_t mask, uint32_t value) {
  thread.operands[0] = value;
  return runCollective(thread, site, mask, [&](Thread *warp) {
    forEachLane(mask & ~(1u << thread.getLane()), [&](int lane) {
      value =
          combineIntegers<uint32_t>(combiner, value, warp[lane].operands[0]);
    });
    forEachLane(mask, [&](int lane) { warp[lane].result = value; });
  });
}

uint32_t rt::elect(Thread &thread, const Site &site, uint32_t mask) {
  runCollective(thread, site, mask, [](Thread *) {});
  return thread.getLane() == unsigned(llvm::countr_zero(mask));
}

/// Lane 8m + r gives the address of row r of matrix m. Register m of lane l
/// holds elements 2(l % 4) and the next of row l / 4, or of that column if
/// transposed.
static void moveMatrices(Thread &thread, const Site &site, uint32_t address,
                         uint32_t count, bool transpose, uint32_t *registers,
                         AccessKind kind) {
  thread.operands[0] = address;
  thread.registers = registers;
  runCollective(thread, site, ~0u, [&](Thread *warp) {
    llvm::ArrayRef owners(warp, 8 * size_t(count));
    for (const Thread &owner : owners)
      thread.block->prefetchShared(owner.operands[0]);
    for (const Thread &owner : owners)
      thread.block->prefetchReads(owner.operands[0]);
    for (unsigned matrix = 0; matrix < count; ++matrix) {
      for (unsigned row = 0; row < 8; ++row) {
        const Thread &owner = warp[8 * matrix + row];
        char *memory = thread.block->accessShared(
            owner, site, owner.operands[0], 16, 16, kind);
        auto move = [&](void *inRegister, char *inMemory, size_t bytes) {
          if (kind == AccessKind::Read)
            memcpy(inRegister, inMemory, bytes);
          else
            memcpy(inMemory, inRegister, bytes);
        };
        if (!transpose) {
          for (size_t pair = 0; pair < 4; ++pair)
            move(&warp[4 * size_t(row) + pair].registers[matrix],
                 memory + 4 * pair, 4);
          continue;
        }
        for (size_t column = 0; column < 8; ++column) {
          uint32_t &word = warp[4 * column + row / 2].registers[matrix];
          move(reinterpret_cast<char *>(&word) + size_t(row % 2) * 2,
               memory + 2 * column, 2);
        }
      }
    }
  });
}

void rt::loadMatrix(Thread &thread, const Site &site, uint32_t address,
                    uint32_t count, uint32_t transpose, uint32_t *registers) {
  moveMatrices(thread, site, address, count, transpose, registers,
               AccessKind::Read);
}

void rt::storeMatrix(Thread &thread, const Site &site, uint32_t address,
                     uint32_t count, uint32_t transpose, uint32_t *registers) {
  moveMatrices(thread, site, address, count, transpose, registers,
               AccessKind::Write);
}
