//===- ProgramRaces.cpp - Races between programs --------------------------===//

#include "ProgramRaces.h"

#include "GlobalMemory.h"
#include "Instructions.h"
#include "Launch.h"

#include "llvm/ADT/STLExtras.h"

using namespace tegula::sim;

ProgramRaces::KnownRef ProgramRaces::join(const KnownRef &lhs,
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

bool ProgramRaces::covers(const KnownRef &known, const Access &access) {
  if (!known)
    return false;
  auto found =
      llvm::lower_bound(*known, std::make_pair(access.program, access.clock));
  return found != known->end() && found->first == access.program;
}

ProgramRaces::KnownRef
ProgramRaces::CachedJoin::operator()(const KnownRef &left,
                                     const KnownRef &right) {
  if (!right)
    return left;
  if (right != rhs || (left != lhs && left != result))
    *this = {left, right, join(left, right)};
  return result;
}

void ProgramRaces::ProgramState::endEpoch(uint64_t number) {
  if (std::exchange(hasNews, false))
    known = join(known, std::make_shared<Known>(Known{{number, clock++}}));
}

void ProgramRaces::acquire(const Block &block, uint64_t address) {
  ProgramState &program = programs[block.number];
  program.known =
      program.acquiring(program.known, released.lookup(address / 2));
}

void ProgramRaces::observe(const Block &block, uint64_t address) {
  ProgramState &program = programs[block.number];
  program.observed =
      program.observing(program.observed, released.lookup(address / 2));
}

void ProgramRaces::publish(const Block &block, uint64_t address,
                           bool releases) {
  ProgramState &program = programs[block.number];
  if (releases)
    program.endEpoch(block.number);
  if (const KnownRef &passed = releases ? program.known : program.fenced) {
    KnownRef &left = released[address / 2];
    left = program.publishing(left, passed);
  }
}

void ProgramRaces::fence(const Block &block, bool acquires, bool releases) {
  ProgramState &program = programs[block.number];
  if (acquires)
    program.known = program.acquiring(program.known, program.observed);
  if (releases) {
    program.endEpoch(block.number);
    program.fenced = program.known;
  }
}

/// Atomics and volatile loads are the "strong" accesses of PTX.
static bool isStrong(AccessKind kind) {
  return kind == AccessKind::Atomic || kind == AccessKind::Volatile;
}

static bool conflict(AccessKind a, AccessKind b) {
  return (writes(a) || writes(b)) && !(isStrong(a) && isStrong(b));
}

bool ProgramRaces::track(Thread &thread, const Site &site, uint64_t pointer,
                         uint32_t bytes, AccessKind kind) {
  if (kind == AccessKind::Atomic &&
      !static_cast<const AtomicSite &>(site).spansPrograms)
    kind = AccessKind::Write;
  uint64_t address = rt::getAddress(thread, pointer);
  uint64_t number = thread.block->number;
  ProgramState &program = programs[number];
  program.hasNews |= !isStrong(kind);
  // Atomics in a row share the epoch that the first of them released.
  uint32_t clock = program.hasNews ? program.clock : program.clock - 1;

  for (uint64_t at = address, end = address + bytes; at < end;) {
    uint64_t next = std::min(end, at / 16 * 16 + 16);
    auto mask = static_cast<uint16_t>(((1u << (next - at)) - 1) << at % 16);
    History &history = histories[at / 16];
    auto &alike = history[static_cast<unsigned>(kind)];
    for (auto [earlierKind, accesses] : llvm::enumerate(history)) {
      if (!conflict(kind, static_cast<AccessKind>(earlierKind)))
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
                  " at " + describeLine(*earlier.site));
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
