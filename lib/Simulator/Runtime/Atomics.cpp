//===- Atomics.cpp - Atomics and fences -----------------------------------===//

#include "Atomics.h"

#include "GlobalMemory.h"
#include "Instructions.h"
#include "Launch.h"
#include "Numbers.h"
#include "ProgramRaces.h"

#include <cstring>

using namespace tegula::sim;
using llvm::bit_cast;

static uint64_t addFloats(const AtomicSite &site, uint64_t a, uint64_t b) {
  if (site.element == Element::F64)
    return bit_cast<uint64_t>(bit_cast<double>(a) + bit_cast<double>(b));
  if (site.element == Element::F16)
    return roundToF16(extendF16(a) + extendF16(b));
  if (site.element == Element::BF16)
    return roundToBF16(extendBF16(a) + extendBF16(b));
  auto x = bit_cast<float>(uint32_t(a)), y = bit_cast<float>(uint32_t(b));
  if (site.shared)
    return bit_cast<uint32_t>(x + y);
  return bit_cast<uint32_t>(
      flushSubnormal(flushSubnormal(x) + flushSubnormal(y)));
}

/// Returns whether memory changed.
template <typename Word>
static bool update(const AtomicSite &site, char *memory, char *values) {
  bool changed = false;
  for (uint32_t i = 0; i < site.bytes; i += sizeof(Word)) {
    Word value;
    memcpy(&value, values + i, sizeof(Word));
    auto combine = [&](Word old) -> Word {
      if (site.combiner == Combiner::FloatAdd)
        return addFloats(site, old, value);
      if (site.combiner != Combiner::CompareAndSwap)
        return combineIntegers(site.combiner, old, value);
      if (old == value)
        memcpy(&old, values + sizeof(Word), sizeof(Word));
      return old;
    };
    auto *word = reinterpret_cast<Word *>(memory + i);
    Word old = __atomic_load_n(word, __ATOMIC_SEQ_CST);
    while (!__atomic_compare_exchange_n(word, &old, combine(old), true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
      ;
    changed |= combine(old) != old;
    memcpy(values + i, &old, sizeof(Word));
  }
  return changed;
}

static bool update(const AtomicSite &site, char *memory, char *values) {
  switch (getBytes(site.element)) {
  case 2:
    return update<uint16_t>(site, memory, values);
  case 4:
    return update<uint32_t>(site, memory, values);
  default:
    return update<uint64_t>(site, memory, values);
  }
}

void rt::atomic(Thread &thread, const AtomicSite &site, uint64_t pointer,
                char *values) {
  Block &block = *thread.block;
  if (site.shared) {
    update(site,
           block.accessShared(thread, site, pointer, site.bytes, site.alignment,
                              AccessKind::Atomic),
           values);
    return;
  }
  // An atomic whose scope is its own program means nothing to the others.
  ProgramRaces *races =
      site.spansPrograms ? block.launch->races.get() : nullptr;
  uint64_t address = getAddress(thread, pointer);
  if (races && site.acquires)
    races->acquire(block, address);
  else if (races)
    races->observe(block, address);
  char *memory = accessGlobal(thread, site, pointer, site.bytes, site.alignment,
                              AccessKind::Atomic, thread.view.now.own);
  if (races)
    races->publish(block, address, site.releases);
  if (update(site, memory, values))
    block.wroteGlobal = true;
  else
    notePoll(thread, site, pointer);
}

void rt::fence(Thread &thread, uint32_t acquires, uint32_t releases) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (ProgramRaces *races = thread.block->launch->races.get())
    races->fence(*thread.block, acquires, releases);
}
