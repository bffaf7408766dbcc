//===- Pool.h - Keeps idle objects that are slow to make --------*- C++ -*-===//

#ifndef TEGULA_SUPPORT_POOL_H
#define TEGULA_SUPPORT_POOL_H

#include "tegula/Support/Fork.h"

#include <memory>
#include <vector>

namespace tegula {

/// Thread-safe. An object that was taken belongs to the taker alone.
template <typename T> class Pool {
public:
  /// Returns null if none is idle.
  std::unique_ptr<T> take() {
    std::lock_guard lock(mutex);
    if (idle.empty())
      return nullptr;
    std::unique_ptr<T> object = std::move(idle.back());
    idle.pop_back();
    return object;
  }

  void giveBack(std::unique_ptr<T> object) {
    std::lock_guard lock(mutex);
    if (idle.size() < maxIdle)
      idle.push_back(std::move(object));
  }

private:
  static constexpr size_t maxIdle = 16;
  ForkSafeMutex mutex;
  std::vector<std::unique_ptr<T>> idle;
};

} // namespace tegula

#endif // TEGULA_SUPPORT_POOL_H
