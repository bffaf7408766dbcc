//===- SharedLimit.h - How much shared memory a GPU has ---------*- C++ -*-===//

#ifndef TEGULA_LAYOUT_SHAREDLIMIT_H
#define TEGULA_LAYOUT_SHAREDLIMIT_H

namespace tegula {

/// The most shared memory that one block can have, in bytes. `capability` is
/// 10 * major + minor.
constexpr unsigned getSharedLimit(unsigned capability) {
  constexpr unsigned kKiB = 1024;
  if (capability == 80 || capability == 87)
    return 163 * kKiB;
  return capability >= 90 && capability < 120 ? 227 * kKiB : 99 * kKiB;
}

} // namespace tegula

#endif // TEGULA_LAYOUT_SHAREDLIMIT_H
