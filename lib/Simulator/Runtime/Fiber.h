//===- Fiber.h - Stacks and context switches --------------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_FIBER_H
#define TEGULA_SIMULATOR_RUNTIME_FIBER_H

#include "llvm/Support/Compiler.h"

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

/// A place at which execution can go on. One that was never started stands for
/// the host thread's own stack.
class Fiber {
public:
  bool isStarted() const { return stack != nullptr; }
  /// Prepares to call `function`, which must end by switching to another fiber.
  void start(StackPool &stacks, void (*function)(void *), void *argument);
  void finish(StackPool &stacks) { stacks.giveBack(stack); }

  /// Hides the cache misses of a switch to this fiber that comes soon.
  void prefetch() const { __builtin_prefetch(stackPointer); }
  /// Suspends this fiber, which must be the running one.
  void switchTo(Fiber &next);

private:
  /// Completes a switch on the stack that it leads to.
  void arrive(Fiber &from);
  [[noreturn]] static void enter(Fiber *from, Fiber *to);
  /// Returns, on the stack of `to`, the fiber that was left.
  static Fiber *exchangeStacks(Fiber *from, Fiber *to);

  /// While the fiber is suspended. `exchangeStacks` needs it to come first.
  void *stackPointer = nullptr;
  char *stack = nullptr;
  void (*function)(void *) = nullptr;
  void *argument = nullptr;
#if LLVM_ADDRESS_SANITIZER_BUILD
  const void *sanitizedStack = nullptr;
  size_t sanitizedBytes = 0;
  /// Handed on, since one for each fiber would take megabytes.
  void *fakeStack = nullptr;
#endif
};

inline void Fiber::arrive([[maybe_unused]] Fiber &from) {
#if LLVM_ADDRESS_SANITIZER_BUILD
  __sanitizer_finish_switch_fiber(fakeStack, &from.sanitizedStack,
                                  &from.sanitizedBytes);
#endif
}

inline void Fiber::switchTo(Fiber &next) {
#if LLVM_ADDRESS_SANITIZER_BUILD
  __sanitizer_start_switch_fiber(&next.fakeStack, next.sanitizedStack,
                                 next.sanitizedBytes);
#endif
  arrive(*exchangeStacks(this, &next));
}

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_FIBER_H
