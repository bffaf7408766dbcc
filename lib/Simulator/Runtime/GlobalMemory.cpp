//===- GlobalMemory.cpp - Checked access to the host's memory -------------===//

#include "GlobalMemory.h"

#include "Instructions.h"
#include "Launch.h"
#include "ProgramRaces.h"

#include "llvm/ADT/StringExtras.h"

#include <cinttypes>
#include <cstdio>

using namespace tegula::sim;

uint64_t rt::getAddress(Thread &thread, uint64_t pointer) {
  uint64_t parameter = origin::getParameter(pointer);
  return parameter < thread.block->launch->bounds.size()
             ? pointer - origin::mark(0, parameter)
             : pointer;
}

Fault tegula::sim::makeAccessFault(Thread &thread, uint64_t pointer,
                                   const char *kind, const std::string &before,
                                   const std::string &after) {
  const Launch &launch = *thread.block->launch;
  uint64_t parameter = origin::getParameter(pointer);
  Fault fault{kind, before};
  if (parameter < launch.bounds.size()) {
    fault.parameter = static_cast<int>(parameter);
    fault.offset = static_cast<int64_t>(pointer - launch.arguments[parameter]);
    fault.message += " at byte offset " + std::to_string(fault.offset) +
                     " of '" + launch.program.info.parameters[parameter].name +
                     "'";
  } else {
    fault.message += " at address 0x" + llvm::utohexstr(pointer, true);
  }
  fault.message += after;
  return fault;
}

void tegula::sim::reportAccess(Thread &thread, const Site &site,
                               uint64_t pointer, const char *kind,
                               const std::string &before,
                               const std::string &after) {
  thread.block->report(thread, site,
                       makeAccessFault(thread, pointer, kind, before, after));
}

static std::string describeAccess(const Site &site, uint32_t bytes) {
  return site.name + (" of " + std::to_string(bytes)) +
         (bytes == 1 ? " byte" : " bytes");
}

static bool contains(Launch::Bounds bounds, uint64_t address, uint32_t bytes) {
  return bytes <= bounds.size && address - bounds.begin <= bounds.size - bytes;
}

/// A 32-bit element offset that wrapped is off by a multiple of 2^32 elements.
static bool isWrapped(Launch::Bounds bounds, uint64_t address, int64_t offset,
                      uint32_t bytes) {
  for (uint32_t element = 1; element <= std::min(bytes, 8u); element *= 2) {
    uint64_t period = uint64_t(element) << 32;
    if (offset < 0 && uint64_t(-offset) <= period / 2 &&
        contains(bounds, address + period, bytes))
      return true;
  }
  return false;
}

[[gnu::cold]] static void reportOutOfBounds(Thread &thread, const Site &site,
                                            uint64_t pointer, uint32_t bytes) {
  const Launch &launch = *thread.block->launch;
  uint64_t parameter = origin::getParameter(pointer);
  Launch::Bounds bounds = launch.bounds[parameter];
  uint64_t argument = launch.arguments[parameter];
  auto first =
      static_cast<int64_t>(origin::mark(bounds.begin, parameter) - argument);
  std::string explanation = ", whose storage is empty";
  if (bounds.size != 0)
    explanation = ", whose storage spans offsets " + std::to_string(first) +
                  " to " + std::to_string(first + int64_t(bounds.size) - 1);
  if (isWrapped(bounds, rt::getAddress(thread, pointer),
                static_cast<int64_t>(pointer - argument), bytes))
    explanation += "; a 32-bit offset has wrapped, so compute it in tl.int64";
  reportAccess(thread, site, pointer, "out-of-bounds",
               "out-of-bounds " + describeAccess(site, bytes), explanation);
}

/// The run of readable pages of equal writability that holds `address`.
static Block::Mapping findMapping(uint64_t address) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps)
    return {};
  Block::Mapping run, next;
  std::array<char, 5> rights = {};
  while (fscanf(maps, "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &next.begin,
                &next.end, rights.data()) == 3) {
    next.writable = rights[1] == 'w';
    if (rights[0] != 'r')
      continue;
    if (next.begin == run.end && next.writable == run.writable)
      run.end = next.end;
    else if (next.begin <= address)
      run = next;
    else
      break;
  }
  fclose(maps);
  return run;
}

/// For a pointer that cannot be traced to an argument.
static bool isAccessible(Block &block, uint64_t address, uint32_t bytes,
                         bool writes) {
  auto allows = [&](const Block::Mapping &mapping) {
    return contains({mapping.begin, mapping.end - mapping.begin}, address,
                    bytes) &&
           (mapping.writable || !writes);
  };
  if (llvm::any_of(block.mappings, allows))
    return true;
  block.mappings.push_back(findMapping(address));
  return allows(block.mappings.back());
}

char *tegula::sim::accessGlobal(Thread &thread, const Site &site,
                                uint64_t pointer, uint32_t bytes,
                                uint32_t alignment, AccessKind kind,
                                Epoch epoch) {
  Block &block = *thread.block;
  Launch &launch = *block.launch;
  uint64_t parameter = origin::getParameter(pointer);
  uint64_t address = rt::getAddress(thread, pointer);
  bool writes = tegula::sim::writes(kind);

  if (address == pointer) {
    if (!isAccessible(block, address, bytes, writes)) {
      reportAccess(thread, site, pointer, "unmapped",
                   describeAccess(site, bytes),
                   writes ? ", which is not mapped for writing"
                          : ", which is not mapped");
      block.abandon();
    }
  } else if (!contains(launch.bounds[parameter], address, bytes)) {
    reportOutOfBounds(thread, site, pointer, bytes);
    block.abandon();
  } else if (writes && block.checksCompiler &&
             !launch.program.info.parameters[parameter].written) {
    reportAccess(thread, site, pointer, "undeclared-write",
                 describeAccess(site, bytes),
                 ", which the compiler took to be only read");
    block.abandon();
  }
  if (address & (alignment - 1)) {
    reportAccess(thread, site, pointer, "misaligned",
                 "misaligned " + describeAccess(site, bytes),
                 ": the address is not a multiple of " +
                     std::to_string(alignment));
    block.abandon();
  }
  if (launch.races && !launch.races->track(thread, site, pointer, bytes, kind))
    block.abandon();
  if (launch.checksThreadRaces(parameter) &&
      !block.races.track(thread, site, pointer, bytes, kind, epoch))
    block.abandon();
  block.wroteGlobal |= kind == AccessKind::Write;
  return reinterpret_cast<char *>(address); // NOLINT(performance-no-int-to-ptr)
}

void tegula::sim::notePoll(Thread &thread, const Site &site, uint64_t pointer) {
  // Brent's cycle detection, for loops that poll up to 64 places in turn.
  uint64_t poll = pointer * 31 + reinterpret_cast<uint64_t>(&site);
  if (poll == thread.rememberedPoll)
    return thread.block->spin(site);
  if (++thread.polls % 64 == 0 || llvm::isPowerOf2_32(thread.polls))
    thread.rememberedPoll = poll;
}

const void *rt::loadGlobal(Thread &thread, const AccessSite &site,
                           uint64_t pointer, uint32_t active) {
  if (!active)
    return Block::zeros.data();
  return accessGlobal(thread, site, pointer, site.bytes, site.alignment,
                      AccessKind::Read, thread.view.now.own);
}

const void *rt::loadCondition(Thread &thread, const AccessSite &site,
                              uint64_t pointer, uint32_t active) {
  // Loops also spin on loads that their author forgot to make volatile.
  if (std::exchange(thread.lastLoad, pointer) != pointer)
    thread.repeatedLoads = 0;
  else if (active && ++thread.repeatedLoads % 256 == 0)
    thread.block->spin(site);
  return loadGlobal(thread, site, pointer, active);
}

const void *rt::loadVolatile(Thread &thread, const AccessSite &site,
                             uint64_t pointer, uint32_t active) {
  if (!active)
    return Block::zeros.data();
  notePoll(thread, site, pointer);
  // The back end makes a volatile load an ld.acquire.sys.
  if (ProgramRaces *races = thread.block->launch->races.get())
    races->acquire(*thread.block, getAddress(thread, pointer));
  return accessGlobal(thread, site, pointer, site.bytes, site.alignment,
                      AccessKind::Volatile, thread.view.now.own);
}

void *rt::storeGlobal(Thread &thread, const StoreSite &site, uint64_t pointer,
                      uint32_t active) {
  thread.tileStores += !site.continues;
  if (!active)
    return thread.block->sink.data();
  return accessGlobal(thread, site, pointer, site.bytes, site.alignment,
                      AccessKind::Write, thread.view.now.own);
}
