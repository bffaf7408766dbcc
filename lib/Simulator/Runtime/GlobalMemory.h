//===- GlobalMemory.h - Checked access to the host's memory -----*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_GLOBALMEMORY_H
#define TEGULA_SIMULATOR_RUNTIME_GLOBALMEMORY_H

#include "Block.h"

namespace tegula::sim {

/// The host address of an access, which is legal if this returns.
char *accessGlobal(Thread &thread, const Site &site, uint64_t pointer,
                   uint32_t bytes, uint32_t alignment, AccessKind kind);

/// Notes a look at memory that changed nothing. If the thread keeps taking the
/// same looks, lets the other blocks run.
void notePoll(Thread &thread, const Site &site, uint64_t pointer);

/// Reports a fault with the argument and offset that `pointer` stands for,
/// which go between `before` and `after`.
void reportAccess(Thread &thread, const Site &site, uint64_t pointer,
                  const char *kind, const std::string &before,
                  const std::string &after);

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_GLOBALMEMORY_H
