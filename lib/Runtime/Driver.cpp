//===- Driver.cpp - The CUDA driver, opened at run time -------------------===//

#include "tegula/Runtime/Driver.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace llvm;

namespace tegula::cuda {

/// Fills the table. Returns why the driver is unusable, or "".
static std::string open(Driver &driver) {
  const char *chosen = std::getenv("TEGULA_CUDA_DRIVER");
  void *library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1",
                         RTLD_NOW | RTLD_LOCAL);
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
  static Driver driver;
  static const std::string &problem = *new std::string(open(driver));
  if (!problem.empty())
    return make_error<Failure>(TEGULA_ERROR_UNAVAILABLE, problem);
  return driver;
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
