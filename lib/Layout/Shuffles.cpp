//===- Shuffles.cpp - Changing a layout without shared memory -------------===//

#include "tegula/Layout/Shuffles.h"

#include "tegula/Layout/Exchange.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace tegula {

constexpr double kWarpSyncCost = 10;
constexpr double kBarrierCost = 40;

/// A shuffle issues at half the rate of arithmetic, and needs a lane's number.
constexpr double kShuffleCost = 2, kLaneCost = 3;

double getExchangeCost(const Layout &from, const Layout &to,
                       unsigned elementBytes) {
  unsigned registers = from.getNumLiveRegisters() + to.getNumLiveRegisters();
  return registers * elementBytes / 6.0 +
         (getWarpsPerSet(from, to) == 1 ? kWarpSyncCost : kBarrierCost);
}

uint32_t getLaneBits(const Layout &layout, uint32_t index) {
  uint32_t bits = 0;
  for (auto [bit, column] : enumerate(layout.getLanes()))
    bits |= column & index ? 1u << bit : 0;
  return bits;
}

/// Finds the picks, the trades and the source lane. Returns false if there are
/// none that do.
static bool route(Shuffles &plan, const Layout &from, const Layout &to) {
  uint32_t copies = from.getCopyBits() % kWarpSize;
  SmallVector<unsigned> waiting;
  for (auto [bit, have, want] : enumerate(from.getColumns(), to.getColumns())) {
    if (bit >= kLaneBits && have && have != want)
      return false;
    plan.sourceLane.push_back(getLaneBits(from, want));
    if (!(want & from.getRegisterMask()))
      continue;
    if (have) {
      waiting.push_back(bit);
      continue;
    }
    plan.picks.push_back({want, 1u << bit});
    plan.sourceLane.back() = copies & 1u << bit;
    copies &= ~(1u << bit);
  }

  uint32_t toRegisters = getLaneBits(from, to.getRegisterMask());
  for (unsigned bit : waiting) {
    uint32_t &senders = copies ? copies : toRegisters;
    uint32_t sender = lowestBit(senders), want = to.getColumns()[bit];
    if (!sender)
      return false;
    if (copies)
      plan.picks.push_back({want, sender});
    else
      plan.trades.push_back(
          {want, from.getThreadIndex(sender), sender, 1u << bit});
    plan.sourceLane[bit] = sender;
    senders &= ~sender;
  }
  // Among the remaining copies, each thread reads its own.
  for (uint32_t bit : splitBits(copies))
    plan.sourceLane[Log2_32(bit)] |= bit;
  return true;
}

std::optional<Shuffles> Shuffles::plan(const Layout &from, const Layout &to,
                                       unsigned elementBytes) {
  Shuffles plan;
  if (from.hasRaggedRegisters() || to.hasRaggedRegisters() ||
      !route(plan, from, to))
    return std::nullopt;
  bool staysInThread = !getLaneBits(from, to.getRegisterMask());
  for (auto [bit, column] : enumerate(plan.sourceLane))
    staysInThread &= column == (1u << bit) % kWarpSize;
  if (staysInThread)
    plan.sourceLane.clear();

  unsigned wordBytes = elementBytes;
  for (uint32_t bit :
       splitBits(from.getRegisterMask() & to.getRegisterMask())) {
    if (wordBytes < 4 && from.getShape().isWhole(bit)) {
      plan.packedMask |= bit;
      wordBytes *= 2;
    }
  }
  auto countWords = [&](const Layout &layout) -> unsigned {
    return (layout.getNumLiveRegisters() >> popcount(plan.packedMask)) *
           divideCeil(wordBytes, 4);
  };
  unsigned kept = countWords(from) >> plan.picks.size();
  plan.cost = countWords(from) - kept +
              static_cast<double>(plan.trades.size()) * (kept + countWords(to));
  if (!staysInThread)
    plan.cost += kLaneCost + kShuffleCost * countWords(to);
  if (plan.cost > getExchangeCost(from, to, elementBytes))
    return std::nullopt;
  return plan;
}

} // namespace tegula
