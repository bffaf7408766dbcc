//===- Shuffle.cpp - Layout conversions within warps ----------------------===//

#include "Shuffle.h"

#include "Combiner.h"

#include <map>

namespace tegula::lowering {

/// A thread's words, by the index of their first element in thread 0.
using Words = std::map<uint32_t, Value>;

/// The registers of each live word, with its index.
static void
forEachWord(const Layout &layout, uint32_t packedMask,
            function_ref<void(uint32_t, ArrayRef<unsigned>)> visit) {
  for (unsigned first : llvm::seq(layout.getNumRegisters())) {
    uint32_t index = layout.getIndex(first);
    if ((index & packedMask) || layout.isDead(first))
      continue;
    SmallVector<unsigned, 4> regs;
    for (uint32_t n : llvm::seq(1u << llvm::popcount(packedMask)))
      regs.push_back(layout.getRegister(index | depositBits(n, packedMask)));
    visit(index, regs);
  }
}

/// In the threads with `threadBit`, swaps the words that differ in `indexBit`.
static void swapWhere(Lowering &b, Words &words, uint32_t indexBit,
                      uint32_t threadBit) {
  Value swaps = hasThreadBit(b, threadBit);
  for (auto &[index, low] : words) {
    if (index & indexBit)
      continue;
    Value &high = words.at(index | indexBit);
    Value first = b.select(swaps, high, low);
    high = b.select(swaps, low, high);
    low = first;
  }
}

void convertByShuffles(Lowering &b, tile::ConvertLayoutOp op,
                       const Shuffles &plan) {
  Layout from = getLayout(op.getSrc()), to = getLayout(op);
  SmallVector<Value> source = b.read(op.getSrc());
  Words sent, received;
  forEachWord(from, plan.packedMask,
              [&](uint32_t index, ArrayRef<unsigned> regs) {
                auto elements = llvm::map_to_vector(
                    regs, [&](unsigned reg) { return source[reg]; });
                sent[index] = b.packWords(elements).front();
              });
  // A pick is a swap of which only one half is used.
  for (const Shuffles::Pick &pick : plan.picks)
    swapWhere(b, sent, pick.indexBit, pick.threadBit);
  for (const Shuffles::Trade &trade : plan.trades)
    swapWhere(b, sent, trade.given, trade.senderBit);

  Value firstLane = b.applyMatrix(plan.sourceLane, b.getThreadId());
  forEachWord(to, plan.packedMask, [&](uint32_t index, ArrayRef<unsigned>) {
    uint32_t at = index & from.getRegisterMask();
    for (const Shuffles::Trade &trade : plan.trades)
      at |= index & trade.taken ? trade.given : 0;
    Value lane = b.bitXor(firstLane, b.i32(getLaneBits(from, index)));
    received[index] = plan.sourceLane.empty()
                          ? sent.at(at)
                          : b.shuffle(NVVM::ShflKind::idx, sent.at(at), lane);
  });
  for (const Shuffles::Trade &trade : plan.trades)
    swapWhere(b, received, trade.taken, trade.receiverBit);

  SmallVector<Value> result(to.getNumRegisters());
  forEachWord(to, plan.packedMask,
              [&](uint32_t index, ArrayRef<unsigned> regs) {
                for (auto [reg, element] : llvm::zip_equal(
                         regs, b.unpackWords(received.at(index), op.getType())))
                  result[reg] = element;
              });
  b.bind(op, result);
}

} // namespace tegula::lowering
