/*===- IntervalCheck.h - Checks a kernel's assumptions -----------*- C -*-===*\
 *
 * A kernel may assume bounds on its integers, such as that an offset does not
 * wrap. A list of steps computes their ranges from the grid and the arguments,
 * by interval arithmetic. This is plain C, since generated launchers hold it
 * too.
 *
 *===----------------------------------------------------------------------===*/

#ifndef TEGULA_SUPPORT_INTERVALCHECK_H
#define TEGULA_SUPPORT_INTERVALCHECK_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size) */

typedef enum IntervalKind {
  /* The numbers from `a` to `b`. */
  kIntervalConstant,
  /* `a` is the number of a parameter, or an axis of the grid. */
  kIntervalArgument,
  kIntervalProgramId,
  kIntervalNumPrograms,
  /* From here on, `a` and `b` are the numbers of earlier steps. */
  kIntervalAdd,
  kIntervalSubtract,
  kIntervalMultiply,
  kIntervalDivide,
  kIntervalDivideUnsigned,
  kIntervalRemainder,
  kIntervalRemainderUnsigned,
  kIntervalMinimum,
  kIntervalMaximum,
  kIntervalEither,
  /* The index of a loop from `a` to `b`. */
  kIntervalIndex,
  /* Refutes the group numbered `width` unless `a` lies within `b`. */
  kIntervalRequire
} IntervalKind;

typedef struct IntervalStep {
  int64_t kind;
  /* 32 or 64. A result that does not fit has wrapped, and may be anything. */
  int64_t width;
  int64_t a, b;
} IntervalStep;

typedef struct Interval {
  int64_t least, most;
} Interval;

__extension__ typedef __int128 IntervalWide;

static inline IntervalWide getLesser(IntervalWide x, IntervalWide y) {
  return x < y ? x : y;
}

static inline IntervalWide getGreater(IntervalWide x, IntervalWide y) {
  return x < y ? y : x;
}

static inline Interval fitInterval(IntervalWide least, IntervalWide most,
                                   int64_t width) {
  int64_t limit = width == 32 ? INT32_MAX : INT64_MAX;
  int fits = least >= -limit - 1 && most <= limit;
  Interval result = {fits ? (int64_t)least : -limit - 1,
                     fits ? (int64_t)most : limit};
  return result;
}

static inline Interval multiplyIntervals(Interval x, Interval y,
                                         int64_t width) {
  IntervalWide p = (IntervalWide)x.least * y.least;
  IntervalWide q = (IntervalWide)x.least * y.most;
  IntervalWide r = (IntervalWide)x.most * y.least;
  IntervalWide s = (IntervalWide)x.most * y.most;
  return fitInterval(getLesser(getLesser(p, q), getLesser(r, s)),
                     getGreater(getGreater(p, q), getGreater(r, s)), width);
}

/* Division by zero has no defined result, so a divisor counts as at least 1. */
static inline Interval divideIntervals(Interval x, Interval y, int64_t width) {
  IntervalWide size = getGreater(-(IntervalWide)x.least, x.most);
  int64_t small = y.least > 1 ? y.least : 1, large = y.most > 1 ? y.most : 1;
  if (y.least < 0)
    return fitInterval(-size, size, width);
  return fitInterval(x.least / (x.least < 0 ? small : large),
                     x.most / (x.most < 0 ? large : small), width);
}

static inline Interval getRemainders(Interval x, Interval y, int64_t width) {
  if (x.least == x.most && y.least == y.most && x.least >= 0 && y.least > 0)
    return fitInterval(x.least % y.least, x.least % y.least, width);
  IntervalWide limit =
      getGreater(getGreater(-(IntervalWide)y.least, y.most) - 1, 0);
  return fitInterval(getGreater(getLesser(x.least, 0), -limit),
                     getLesser(getGreater(x.most, 0), limit), width);
}

static inline Interval combineIntervals(int64_t kind, Interval x, Interval y,
                                        int64_t width) {
  IntervalWide least = x.least, most = x.most;
  if ((kind == kIntervalDivideUnsigned || kind == kIntervalRemainderUnsigned) &&
      (x.least < 0 || y.least < 0))
    return fitInterval(INT64_MIN, INT64_MAX, width);
  switch (kind) {
  case kIntervalAdd:
    return fitInterval(least + y.least, most + y.most, width);
  case kIntervalSubtract:
    return fitInterval(least - y.most, most - y.least, width);
  case kIntervalMultiply:
    return multiplyIntervals(x, y, width);
  case kIntervalDivide:
  case kIntervalDivideUnsigned:
    return divideIntervals(x, y, width);
  case kIntervalRemainder:
  case kIntervalRemainderUnsigned:
    return getRemainders(x, y, width);
  case kIntervalMinimum:
    return fitInterval(getLesser(least, y.least), getLesser(most, y.most),
                       width);
  case kIntervalMaximum:
    return fitInterval(getGreater(least, y.least), getGreater(most, y.most),
                       width);
  case kIntervalIndex:
    return fitInterval(least, getGreater(least, (IntervalWide)y.most - 1),
                       width);
  default:
    return fitInterval(getLesser(least, y.least), getGreater(most, y.most),
                       width);
  }
}

static inline Interval readInterval(IntervalStep step, const uint32_t grid[3],
                                    void *const *arguments) {
  Interval result = {step.a, step.b};
  int32_t narrow = 0;
  if (step.kind == kIntervalProgramId) {
    result.least = 0;
    result.most = (int64_t)grid[step.a] - 1;
  } else if (step.kind == kIntervalNumPrograms) {
    result.least = result.most = grid[step.a];
  } else if (step.kind == kIntervalArgument && step.width == 32) {
    memcpy(&narrow, arguments[step.a], sizeof narrow);
    result.least = result.most = narrow;
  } else if (step.kind == kIntervalArgument) {
    memcpy(&result.least, arguments[step.a], sizeof result.least);
    result.most = result.least;
  }
  return result;
}

/* Returns a bit for each group of assumptions that may not hold in this launch.
 * `ranges` has room for an interval for each step. */
static inline uint64_t findRefutedGroups(const IntervalStep *steps,
                                         size_t count, Interval *ranges,
                                         const uint32_t grid[3],
                                         void *const *arguments) {
  uint64_t refuted = 0;
  for (size_t i = 0; i < count; ++i) {
    IntervalStep step = steps[i];
    if (step.kind < kIntervalAdd)
      ranges[i] = readInterval(step, grid, arguments);
    else if (step.kind != kIntervalRequire)
      ranges[i] = combineIntervals(step.kind, ranges[step.a], ranges[step.b],
                                   step.width);
    else if (ranges[step.a].least < ranges[step.b].least ||
             ranges[step.a].most > ranges[step.b].most)
      refuted |= UINT64_C(1) << step.width;
  }
  return refuted;
}

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* TEGULA_SUPPORT_INTERVALCHECK_H */
