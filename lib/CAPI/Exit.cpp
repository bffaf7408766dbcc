//===- Exit.cpp - Keeps the globals alive while the process exits ---------===//
//
// Other threads may still compile, simulate or launch while the process exits,
// so no global of the library is ever destroyed, not even one of LLVM's.
//
//===----------------------------------------------------------------------===//

/// The linker sends the library's calls of __cxa_atexit here, which is how C++
/// registers the destructor of a global.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (*)(void *), void *, void *) {
  return 0;
}
