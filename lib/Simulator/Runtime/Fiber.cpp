//===- Fiber.cpp - Stacks and context switches ----------------------------===//

#include "Fiber.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cstdint>
#include <sys/mman.h>
#include <utility>

using namespace tegula::sim;

/// For the runtime's own frames, libc's, and a signal handler's.
constexpr size_t headroomBytes = 256 << 10;

StackPool::~StackPool() {
  if (mapping)
    munmap(mapping, mappingBytes);
}

bool StackPool::reset(size_t count, size_t frameBytes) {
  // The odd number of cache lines keeps the stacks' tops in different sets.
  size_t bytes = llvm::PowerOf2Ceil(frameBytes + headroomBytes) + 5 * 64;
  // Stacks that are too large are kept, since fresh pages cost more than most
  // launches do.
  if (bytes > stackBytes || count * stackBytes > mappingBytes) {
    size_t needed = std::exchange(bytes, std::max(bytes, stackBytes));
    if (mapping)
      munmap(mapping, mappingBytes);
    mapping = nullptr;
    mappingBytes = stackBytes = 0;
    void *fresh =
        mmap(nullptr, count * bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (fresh == MAP_FAILED)
      return bytes > needed && reset(count, frameBytes);
    mapping = static_cast<char *>(fresh);
    stackBytes = bytes;
    mappingBytes = count * bytes;
    // Huge pages would make the untouched parts resident.
    madvise(mapping, mappingBytes, MADV_NOHUGEPAGE);
  }
  free.clear();
  for (size_t i = count; i-- > 0;)
    free.push_back(mapping + i * stackBytes);
  return true;
}

char *StackPool::take() {
  char *stack = free.back();
  free.pop_back();
  // The frames of the stack's last fiber never returned.
  __asan_unpoison_memory_region(stack, stackBytes);
  return stack;
}

void Fiber::start(StackPool &stacks, void (*function)(void *), void *argument) {
  this->function = function;
  this->argument = argument;
  stack = stacks.take();
  size_t bytes = stacks.getStackBytes();
  // What `exchangeStacks` pops: six registers, and the address at which it goes
  // on. Above them, `enter` has a return address of zero, which ends a trace.
  auto *top = reinterpret_cast<uintptr_t *>(stack + bytes);
  std::fill(top - 8, top, 0);
  top[-2] = reinterpret_cast<uintptr_t>(&enter);
  stackPointer = top - 8;
#if LLVM_ADDRESS_SANITIZER_BUILD
  sanitizedStack = stack;
  sanitizedBytes = bytes;
#endif
}

void Fiber::enter(Fiber *from, Fiber *to) {
  to->arrive(*from);
  to->function(to->argument);
  __builtin_unreachable();
}

#if !defined(__x86_64__)
#error "the simulator can switch stacks only on x86-64"
#endif

// Libraries such as Boost.Context also exchange the floating-point modes, which
// all fibers here share, and leave by a jump, which spoils the prediction of
// every return after it. That took over a tenth of a simulation's time.
[[gnu::naked]] Fiber *Fiber::exchangeStacks(Fiber * /*from*/, Fiber * /*to*/) {
  asm(R"(
    .irp saved, rbp, rbx, r12, r13, r14, r15
    push %\saved
    .endr
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    .irp saved, r15, r14, r13, r12, rbx, rbp
    pop %\saved
    .endr
    mov %rdi, %rax
    ret
  )");
}
