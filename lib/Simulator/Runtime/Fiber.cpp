//===- Fiber.cpp - Stacks and context switches ----------------------------===//

#include "Fiber.h"

#include "llvm/Support/MathExtras.h"

#include <sys/mman.h>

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
  if (bytes != stackBytes || count * bytes > mappingBytes) {
    if (mapping)
      munmap(mapping, mappingBytes);
    mapping = nullptr;
    mappingBytes = 0;
    void *fresh =
        mmap(nullptr, count * bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (fresh == MAP_FAILED)
      return false;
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
  other = boost::context::detail::make_fcontext(stack + bytes, bytes, enter);
  switches.setOther(stack, bytes);
}

void Fiber::enter(boost::context::detail::transfer_t from) {
  auto *fiber = static_cast<Fiber *>(from.data);
  fiber->switches.arrive();
  fiber->other = from.fctx;
  fiber->function(fiber->argument);
}
