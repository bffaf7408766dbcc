//===- Failure.cpp - An error with its status in the C interface ----------===//

#include "tegula/Runtime/Failure.h"

using namespace llvm;

namespace tegula {

char Failure::ID;

Error checkSharedBytes(int64_t required, int64_t limit, StringRef where) {
  if (required <= limit)
    return Error::success();
  return make_error<Failure>(
      TEGULA_ERROR_OUT_OF_RESOURCES,
      "the kernel needs " + Twine(required) + " bytes of shared memory, but " +
          where + " has " + Twine(limit) +
          " for one program; lower num_stages or the block sizes",
      tegula_resource{"shared memory", required, limit});
}

Error checkThreads(int64_t required, int64_t limit, StringRef where) {
  if (required <= limit)
    return Error::success();
  return make_error<Failure>(TEGULA_ERROR_OUT_OF_RESOURCES,
                             "the kernel needs " + Twine(required) +
                                 " threads, but " + where + " can give it " +
                                 Twine(limit) + "; lower num_warps",
                             tegula_resource{"threads", required, limit});
}

} // namespace tegula
