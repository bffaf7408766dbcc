//===- MockState.h - Contexts, planned failures and the log -----*- C++ -*-===//

#ifndef TEGULA_TEST_MOCKSTATE_H
#define TEGULA_TEST_MOCKSTATE_H

#include <atomic>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

namespace mock {

enum Result {
  Success = 0,
  InvalidValue = 1,
  NoDevice = 100,
  InvalidContext = 201,
  InvalidHandle = 400,
};

/// A device is also its own primary context, and a copy is another context.
struct Device {
  int ordinal, major, minor;
  bool isPrimary = true;
};

struct PlannedFailure {
  int result, times;
};

inline thread_local std::vector<const Device *> contextStack;

/// Until a test steers the mock, a launch takes no lock, and can be timed.
inline std::atomic<bool> steered = false;

inline std::mutex mutex;
inline std::map<std::string, PlannedFailure> failures;
inline bool recording = false;
inline std::string events;

inline const Device *currentDevice() {
  return contextStack.empty() ? nullptr : contextStack.back();
}

inline int takeFailure(const char *function) {
  if (!steered)
    return Success;
  std::lock_guard lock(mutex);
  auto planned = failures.find(function);
  if (planned == failures.end() || planned->second.times == 0)
    return Success;
  --planned->second.times;
  return planned->second.result;
}

/// Adds a line of JSON to the log. `writeFields` writes `, "key": value`s.
template <typename Writer> void record(const char *call, Writer writeFields) {
  if (!steered)
    return;
  std::lock_guard lock(mutex);
  if (!recording)
    return;
  std::ostringstream line;
  line << R"({"call": ")" << call << R"(", "device": )"
       << currentDevice()->ordinal;
  if (!currentDevice()->isPrimary)
    line << R"(, "secondary_context": true)";
  writeFields(line);
  events += line.str() + "}\n";
}

} // namespace mock

#define FAIL_IF_PLANNED()                                                      \
  if (int result = takeFailure(__func__))                                      \
  return result
#define REQUIRE_CONTEXT()                                                      \
  FAIL_IF_PLANNED();                                                           \
  if (!currentDevice())                                                        \
  return InvalidContext

#endif // TEGULA_TEST_MOCKSTATE_H
