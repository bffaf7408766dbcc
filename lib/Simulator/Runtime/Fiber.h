//===- Fiber.h - Stacks and context switches --------------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_FIBER_H
#define TEGULA_SIMULATOR_RUNTIME_FIBER_H

#include "llvm/Support/Compiler.h"

// boost::context::fiber unwinds an unfinished fiber when it is destroyed, which
// a kernel's frames do not allow. The layer beneath it does not.
#include <boost/context/detail/fcontext.hpp>

#include <cstddef>
#include <vector>

namespace tegula::sim {

/// Equal stacks in one mapping. They need no guard pages, because a kernel's
/// frame has a known bound and nothing recurses.
class StackPool {
public:
  StackPool() = default;
  StackPool(const StackPool &) = delete;
  StackPool &operator=(const StackPool &) = delete;
  ~StackPool();

  /// Makes `count` stacks free. Returns false if there is no memory for them.
  bool reset(size_t count, size_t frameBytes);
  size_t getStackBytes() const { return stackBytes; }

  /// The latest stack given back comes first, so threads that never wait all
  /// run on one.
  char *take();
  void giveBack(char *stack) { free.push_back(stack); }

private:
  char *mapping = nullptr;
  size_t mappingBytes = 0, stackBytes = 0;
  std::vector<char *> free;
};

/// Tells AddressSanitizer of each switch between two stacks.
class StackSwitches {
public:
#if LLVM_ADDRESS_SANITIZER_BUILD
  void setOther(const char *stack, size_t bytes) {
    otherStack = stack;
    otherBytes = bytes;
  }
  void leave() {
    __sanitizer_start_switch_fiber(&fakeStack, otherStack, otherBytes);
  }
  void arrive() {
    __sanitizer_finish_switch_fiber(fakeStack, &otherStack, &otherBytes);
  }

private:
  /// Handed across, since one for each fiber would take megabytes.
  void *fakeStack = nullptr;
  const void *otherStack = nullptr;
  size_t otherBytes = 0;
#else
  void setOther(const char *, size_t) {}
  void leave() {}
  void arrive() {}
#endif
};

class Fiber {
public:
  bool isStarted() const { return stack != nullptr; }
  /// Prepares to call `function`, which must end by suspending.
  void start(StackPool &stacks, void (*function)(void *), void *argument);
  void finish(StackPool &stacks) { stacks.giveBack(stack); }

  void resume();
  void suspend();

private:
  static void enter(boost::context::detail::transfer_t from);

  /// The side that is not running.
  boost::context::detail::fcontext_t other = nullptr;
  char *stack = nullptr;
  void (*function)(void *) = nullptr;
  void *argument = nullptr;
  [[no_unique_address]] StackSwitches switches;
};

inline void Fiber::resume() {
  switches.leave();
  other = boost::context::detail::jump_fcontext(other, this).fctx;
  switches.arrive();
}

inline void Fiber::suspend() { resume(); }

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_FIBER_H
