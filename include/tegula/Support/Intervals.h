//===- Intervals.h - The steps that check assumptions, as data --*- C++ -*-===//

#ifndef TEGULA_SUPPORT_INTERVALS_H
#define TEGULA_SUPPORT_INTERVALS_H

#include "tegula/Support/IntervalCheck.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace tegula {

constexpr unsigned kIntervalGroups = 64;

/// In IR and in JSON, each step is four numbers.
inline std::vector<int64_t>
encodeIntervals(llvm::ArrayRef<IntervalStep> steps) {
  std::vector<int64_t> words;
  for (const IntervalStep &step : steps)
    words.insert(words.end(), {step.kind, step.width, step.a, step.b});
  return words;
}

inline std::vector<IntervalStep>
decodeIntervals(llvm::ArrayRef<int64_t> words) {
  std::vector<IntervalStep> steps;
  for (; words.size() >= 4; words = words.drop_front(4))
    steps.push_back({words[0], words[1], words[2], words[3]});
  return steps;
}

/// Whether the steps are safe to run. `getWidth` gives the bits of a parameter,
/// or 0 if there is no such integer.
inline bool areValidIntervals(llvm::ArrayRef<int64_t> words,
                              llvm::function_ref<int64_t(uint64_t)> getWidth) {
  std::vector<IntervalStep> steps = decodeIntervals(words);
  auto isValid = [&](const IntervalStep &step) {
    auto isEarlier = [&](int64_t number) {
      return number >= 0 && number < &step - steps.data() &&
             steps[number].kind != kIntervalRequire;
    };
    if (step.kind == kIntervalRequire)
      return static_cast<uint64_t>(step.width) < kIntervalGroups &&
             isEarlier(step.a) && isEarlier(step.b);
    if (static_cast<uint64_t>(step.kind) > kIntervalRequire ||
        (step.width != 32 && step.width != 64))
      return false;
    if (step.kind >= kIntervalAdd)
      return isEarlier(step.a) && isEarlier(step.b);
    if (step.kind == kIntervalArgument)
      return getWidth(step.a) == step.width;
    return step.kind == kIntervalConstant || static_cast<uint64_t>(step.a) < 3;
  };
  return words.size() % 4 == 0 && llvm::all_of(steps, isValid);
}

} // namespace tegula

#endif // TEGULA_SUPPORT_INTERVALS_H
