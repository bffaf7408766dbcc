//===- GlobalRaces.cpp - Races between programs ---------------------------===//

#include "GlobalRaces.h"

#include "GlobalMemory.h"
#include "Launch.h"

#include "llvm/ADT/STLExtras.h"

using namespace tegula::sim;

GlobalRaces::KnownRef GlobalRaces::join(const KnownRef &lhs,
                                        const KnownRef &rhs) {
  if (!lhs || !rhs || lhs == rhs)
    return lhs ? lhs : rhs;
  Known both;
  std::merge(lhs->begin(), lhs->end(), rhs->begin(), rhs->end(),
             std::back_inserter(both));
  // Each program's later clock comes last.
  auto kept = std::unique(both.rbegin(), both.rend(),
                          [](auto a, auto b) { return a.first == b.first; });
  return std::make_shared<Known>(kept.base(), both.end());
}

bool GlobalRaces::covers(const KnownRef &known, const Access &access) {
  if (!known)
    return false;
  auto found =
      llvm::lower_bound(*known, std::make_pair(access.program, access.clock));
  return found != known->end() && found->first == access.program;
}

void GlobalRaces::acquire(const Block &block, uint64_t address) {
  ProgramState &program = programs[block.number];
  KnownRef found = released.lookup(address / 2);
  if (!found || found == program.lastAcquired)
    return;
  program.known = join(program.known, found);
  program.lastAcquired = found;
  program.lastLeft = nullptr;
}

void GlobalRaces::release(const Block &block, uint64_t address) {
  ProgramState &program = programs[block.number];
  if (std::exchange(program.hasNews, false)) {
    Known own = {{block.number, program.clock++}};
    program.known = join(program.known, std::make_shared<Known>(own));
    program.lastLeft = nullptr;
  }
  KnownRef &left = released[address / 2];
  if (!program.lastLeft || program.lastFound != left) {
    program.lastFound = left;
    program.lastLeft = join(left, program.known);
  }
  left = program.lastLeft;
}

bool GlobalRaces::track(Thread &thread, const Site &site, uint64_t pointer,
                        uint64_t address, uint32_t bytes, AccessKind kind) {
  if (kind == AccessKind::Volatile)
    return true;
  uint64_t number = thread.block->number;
  ProgramState &program = programs[number];
  program.hasNews |= kind != AccessKind::Atomic;
  // Atomics in a row share the epoch that the first of them released.
  uint32_t clock = program.hasNews ? program.clock : program.clock - 1;

  for (uint64_t at = address, end = address + bytes; at < end;) {
    uint64_t next = std::min(end, at / 16 * 16 + 16);
    auto mask = static_cast<uint16_t>(((1u << (next - at)) - 1) << at % 16);
    History &history = histories[at / 16];
    auto &alike = history[static_cast<unsigned>(kind)];
    for (auto &accesses : history) {
      if (&accesses == &alike && kind != AccessKind::Write)
        continue;
      for (Access &earlier : accesses) {
        if (!(earlier.bytes & mask))
          continue;
        if (earlier.program != number && !covers(program.known, earlier)) {
          unsigned first = llvm::countr_zero<uint16_t>(earlier.bytes & mask);
          reportAccess(
              thread, site, pointer + (at / 16 * 16 + first - address), "race",
              std::string("race between programs: this ") + site.name,
              std::string(" is not ordered after the ") + earlier.site->name +
                  " of program " +
                  thread.block->launch->describeProgram(earlier.program) +
                  " at " + describe(*earlier.site));
          return false;
        }
        if (kind == AccessKind::Write)
          earlier.bytes &= ~mask;
      }
      if (kind == AccessKind::Write)
        llvm::erase_if(accesses, [](const Access &a) { return !a.bytes; });
    }
    if (!alike.empty() && alike.back().program == number &&
        alike.back().clock == clock)
      alike.back().bytes |= mask;
    else
      alike.push_back({&site, number, clock, mask});
    at = next;
  }
  return true;
}
