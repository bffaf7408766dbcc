//===- Threads.cpp - PTX's branches, special registers and collectives ----===//

#include "../Runtime/Instructions.h"
#include "Forms.h"

using namespace tegula::sim;
using namespace tegula::sim::ptx;
using rt::Special;

//===----------------------------------------------------------------------===//
// Special registers
//===----------------------------------------------------------------------===//

namespace {

/// A register's value is a function of what the runtime knows.
struct SpecialDefinition {
  llvm::StringLiteral name;
  unsigned bits;
  Special source;
  uint64_t (*derive)(uint64_t source) = nullptr;
};

} // namespace

template <uint64_t value> static uint64_t always(uint64_t) { return value; }
static uint64_t getWarp(uint64_t thread) { return thread / warpSize; }
static uint64_t getUpperHalf(uint64_t value) { return value >> 32; }
static uint64_t maskEq(uint64_t lane) { return uint64_t(1) << lane; }
static uint64_t maskLt(uint64_t lane) { return maskEq(lane) - 1; }
static uint64_t maskLe(uint64_t lane) { return maskLt(lane + 1); }
static uint64_t maskGe(uint64_t lane) { return ~maskLt(lane); }
static uint64_t maskGt(uint64_t lane) { return ~maskLe(lane); }

// The simulated GPU has one multiprocessor, whose clock counts nanoseconds.
static constexpr SpecialDefinition specials[] = {
    {"%tid.x", 32, Special::ThreadId},
    {"%tid.y", 32, Special::ThreadId, always<0>},
    {"%tid.z", 32, Special::ThreadId, always<0>},
    {"%ntid.x", 32, Special::ThreadCount},
    {"%ntid.y", 32, Special::ThreadCount, always<1>},
    {"%ntid.z", 32, Special::ThreadCount, always<1>},
    {"%ctaid.x", 32, Special::ProgramX},
    {"%ctaid.y", 32, Special::ProgramY},
    {"%ctaid.z", 32, Special::ProgramZ},
    {"%nctaid.x", 32, Special::GridX},
    {"%nctaid.y", 32, Special::GridY},
    {"%nctaid.z", 32, Special::GridZ},
    {"%warpid", 32, Special::ThreadId, getWarp},
    {"%laneid", 32, Special::LaneId},
    {"%lanemask_eq", 32, Special::LaneId, maskEq},
    {"%lanemask_lt", 32, Special::LaneId, maskLt},
    {"%lanemask_le", 32, Special::LaneId, maskLe},
    {"%lanemask_gt", 32, Special::LaneId, maskGt},
    {"%lanemask_ge", 32, Special::LaneId, maskGe},
    {"%smid", 32, Special::ThreadId, always<0>},
    {"%nsmid", 32, Special::ThreadId, always<1>},
    {"%clock", 32, Special::Timer},
    {"%clock64", 64, Special::Timer},
    {"%globaltimer", 64, Special::Timer},
    {"%globaltimer_lo", 32, Special::Timer},
    {"%globaltimer_hi", 32, Special::Timer, getUpperHalf},
};

std::optional<SpecialRegister> ptx::findSpecialRegister(llvm::StringRef name) {
  for (unsigned number = 0; number < std::size(specials); ++number)
    if (specials[number].name == name)
      return SpecialRegister{number, specials[number].bits};
  return std::nullopt;
}

static uint64_t readSpecial(Step &step) {
  const SpecialDefinition &special = specials[step.op->target];
  uint64_t source = rt::readSpecial(*step.thread, special.source);
  return special.derive ? special.derive(source) : source;
}

const Form &ptx::getSpecialRegisterForm() {
  static constexpr Form form{"", "", "", readSpecial};
  return form;
}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

static uint64_t branch(Step &step) {
  if (step.op->target < step.next)
    rt::tick(*step.thread);
  step.next = step.op->target;
  return 0;
}

static uint64_t trap(Step &step) {
  rt::failAssertion(*step.thread, *step.site);
  return 0;
}

static uint64_t shuffle(Step &step) {
  using rt::Shuffle;
  Shuffle kind = step.has(Word::Bfly)   ? Shuffle::Butterfly
                 : step.has(Word::Up)   ? Shuffle::Up
                 : step.has(Word::Down) ? Shuffle::Down
                                        : Shuffle::Index;
  int lane = int(rt::readSpecial(*step.thread, Special::LaneId));
  step.secondResult =
      rt::findSourceLane(kind, lane, step.in[1], step.in[2]).has_value();
  return rt::shuffle(*step.thread, *step.site, kind, step.in[3], step.in[0],
                     step.in[1], step.in[2]);
}

static uint64_t vote(Step &step) {
  rt::Vote kind = step.has(Word::Any)   ? rt::Vote::Any
                  : step.has(Word::All) ? rt::Vote::All
                  : step.has(Word::Uni) ? rt::Vote::Uniform
                                        : rt::Vote::Ballot;
  return rt::vote(*step.thread, *step.site, kind, step.in[1], step.in[0]);
}

static uint64_t reduce(Step &step) {
  bool isSigned = step.getType().kind == Type::Signed;
  Combiner min = isSigned ? Combiner::Min : Combiner::UnsignedMin;
  Combiner max = isSigned ? Combiner::Max : Combiner::UnsignedMax;
  Combiner combiner = step.has(Word::Add)   ? Combiner::Add
                      : step.has(Word::And) ? Combiner::And
                      : step.has(Word::Or)  ? Combiner::Or
                      : step.has(Word::Xor) ? Combiner::Xor
                      : step.has(Word::Min) ? min
                                            : max;
  return rt::reduce(*step.thread, *step.site, combiner, step.in[1], step.in[0]);
}

static uint64_t synchronizeWarp(Step &step) {
  rt::syncWarp(*step.thread, *step.site, step.in[0]);
  return 0;
}

static uint64_t synchronize(Step &step) {
  uint64_t count = step.op->inputs.size() == 2
                       ? step.in[1]
                       : rt::readSpecial(*step.thread, Special::ThreadCount);
  rt::barrier(*step.thread, *step.site, step.in[0], count);
  return 0;
}

/// A program runs on one host thread, and only barriers order its threads.
static uint64_t fence(Step &step) {
  if (!step.has(Word::Cta))
    rt::fence(*step.thread, !step.has(Word::Release), !step.has(Word::Acquire));
  return 0;
}

/// For what changes only the time at which things happen.
static uint64_t doNothing(Step &) { return 0; }

llvm::ArrayRef<Form> ptx::getThreadForms() {
  static constexpr Form forms[] = {
      {"bra uni?", "", "label", branch},
      {"trap", "", "", trap},
      {"shfl sync up|down|bfly|idx", "b32", "=T|pred T T T T", shuffle},
      {"vote sync any|all|uni", "pred", "=T T b32", vote},
      {"vote sync ballot", "b32", "=T pred T", vote},
      {"redux sync add|min|max", "u32|s32", "=T T b32", reduce},
      {"redux sync and|or|xor", "b32", "=T T T", reduce},
      {"bar warp sync", "", "b32", synchronizeWarp},
      {"bar cta? sync", "", "u32", synchronize},
      {"bar cta? sync", "", "u32 u32", synchronize},
      {"barrier cta? sync aligned?", "", "u32", synchronize},
      {"barrier cta? sync aligned?", "", "u32 u32", synchronize},
      {"membar cta|gl|sys", "", "", fence},
      {"fence sc|acq_rel|acquire|release? cta|gpu|sys", "", "", fence},
      {"nanosleep", "u32", "T", doNothing},
      {"griddepcontrol wait|launch_dependents", "", "", doNothing},
      {"prefetch global? L1|L2|L2::evict_last|L2::evict_normal", "", "address",
       doNothing},
      {"cp async bulk prefetch L2 global", "", "address u32", doNothing},
  };
  return forms;
}
