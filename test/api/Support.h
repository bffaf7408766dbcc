//===- Support.h - Helpers of the C interface's tests -----------*- C++ -*-===//

#ifndef TEGULA_TEST_API_SUPPORT_H
#define TEGULA_TEST_API_SUPPORT_H

#include "tegula/tegula.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>

using Kernel = std::shared_ptr<tegula_kernel>;

/// The parts of a module of per-thread code with one kernel. Its body may
/// use `%thread`, and `%slot`, which points to `out[thread]`.
struct ThreadCode {
  std::string body;
  /// Those after `%out`, each with a comma in front.
  std::string parameters;
  std::string declarations;
  std::string attributes;
  std::string target = "sm_80";
  std::string name = "k";

  std::string str() const;
};

/// `out[thread] = x * x + x`, where the f32 `x` is the second parameter.
ThreadCode multiplyAdd();

/// `out[thread] = symbol(x)`, called at line 7 of user.py.
ThreadCode callOf(const std::string &symbol);

/// Returns null after a failure.
Kernel compile(const ThreadCode &code, tegula_compile_options options = {});

std::string getStage(const Kernel &kernel, tegula_stage stage);

testing::AssertionResult contains(const std::string &text,
                                  const std::string &part);

/// Whether the last error has this status, and `part` in its message.
testing::AssertionResult failedWith(tegula_status status,
                                    const std::string &part);

#define ASSERT_OK(call)                                                        \
  ASSERT_EQ(call, TEGULA_OK) << tegula_last_error()->message
#define ASSERT_COMPILED(kernel)                                                \
  ASSERT_TRUE(kernel) << tegula_last_error()->message

#endif // TEGULA_TEST_API_SUPPORT_H
