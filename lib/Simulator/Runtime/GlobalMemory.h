//===- GlobalMemory.h - Checked access to the host's memory -----*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_GLOBALMEMORY_H
#define TEGULA_SIMULATOR_RUNTIME_GLOBALMEMORY_H

#include "Block.h"

namespace tegula::sim {

/// The host address of an access, which is legal if this returns. `epoch` is
/// that of the thread, or of the copy that it starts.
char *accessGlobal(Thread &thread, const Site &site, uint64_t pointer,
                   uint32_t bytes, uint32_t alignment, AccessKind kind,
                   Epoch epoch);

/// Notes a look at memory that changed nothing. If the thread keeps taking the
/// same looks, lets the other blocks run.
void notePoll(Thread &thread, const Site &site, uint64_t pointer);

/// A fault with the argument and offset that `pointer` stands for, which go
/// between `before` and `after` in its message.
Fault makeAccessFault(Thread &thread, uint64_t pointer, const char *kind,
                      const std::string &before, const std::string &after);
/// Ends the launch with such a fault.
void reportAccess(Thread &thread, const Site &site, uint64_t pointer,
                  const char *kind, const std::string &before,
                  const std::string &after);

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_GLOBALMEMORY_H
