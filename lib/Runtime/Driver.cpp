//===- Driver.cpp - The CUDA driver, opened at run time -------------------===//

#include "tegula/Runtime/Driver.h"

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>

using namespace llvm;

namespace tegula::cuda {

static const char *getLibraryName() {
  const char *chosen = std::getenv("TEGULA_CUDA_DRIVER");
  return chosen && *chosen ? chosen : "libcuda.so.1";
}

/// Fills the table. Returns why the driver is unusable, or "".
static std::string open(Driver &driver) {
  void *library = dlopen(getLibraryName(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return std::string("there is no CUDA driver: ") + dlerror();

#define TEGULA_RESOLVE(member, symbol, parameters)                             \
  driver.member =                                                              \
      reinterpret_cast<decltype(driver.member)>(dlsym(library, #symbol));      \
  if (!driver.member)                                                          \
    return "the CUDA driver is too old: it lacks " #symbol;
  TEGULA_DRIVER_FUNCTIONS(TEGULA_RESOLVE)
#undef TEGULA_RESOLVE

  Result result = driver.init(0);
  if (result == Success)
    result = driver.getDeviceCount(&driver.numDevices);
  return toString(driver.check(result, "initialize the CUDA driver"));
}

Expected<const Driver &> Driver::get() {
  struct Opened {
    Driver driver;
    std::string problem;
  };
  // Initializing takes seconds, and a child that was forked meanwhile would
  // find a lock held. So racing threads each open the driver, and one wins.
  static std::atomic<const Opened *> winner = nullptr;
  const Opened *opened = winner;
  if (!opened) {
    auto own = std::make_unique<Opened>();
    own->problem = open(own->driver);
    if (winner.compare_exchange_strong(opened, own.get()))
      opened = own.release();
  }
  if (!opened->problem.empty())
    return make_error<Failure>(TEGULA_ERROR_UNAVAILABLE, opened->problem);
  return opened->driver;
}

bool isPinned(const void *pointer) {
  void *library = dlopen(getLibraryName(), RTLD_NOW | RTLD_NOLOAD);
  if (!library)
    return false;
  auto getAttribute = reinterpret_cast<decltype(Driver::getPointerAttribute)>(
      dlsym(library, "cuPointerGetAttribute"));
  constexpr int hostMemory = 1;
  int type = 0;
  // A driver that is not initialized fails, and then nothing is pinned.
  bool pinned = getAttribute &&
                getAttribute(&type, MemoryType, pointer) == Success &&
                type == hostMemory;
  dlclose(library);
  return pinned;
}

Error Driver::fail(Result result, const Twine &action,
                   const Twine &detail) const {
  const char *name = nullptr;
  const char *text = nullptr;
  getErrorName(result, &name);
  getErrorString(result, &text);
  std::string code = name ? name : "error " + std::to_string(result);
  return make_error<Failure>(TEGULA_ERROR_DRIVER,
                             "cannot " + action + ": " +
                                 (text ? text : "unknown error") + " (" + code +
                                 ")" + detail);
}

} // namespace tegula::cuda
