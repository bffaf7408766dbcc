//===- SimulateTest.cpp - The simulator's entry in the C interface --------===//

#include "Support.h"

#include <vector>

static Kernel compileForHost(const ThreadCode &code) {
  tegula_compile_options options = {};
  options.simulate = true;
  return compile(code, options);
}

static tegula_status run(const tegula_kernel *kernel, std::vector<float> &out,
                         float x, tegula_simulate_options options = {}) {
  const uint32_t grid[] = {1, 1, 1};
  float *pointer = out.data();
  void *arguments[] = {&pointer, &x};
  const tegula_storage storages[2] = {{pointer, out.size() * sizeof(float)}};
  options.storages = storages;
  return tegula_simulate(kernel, grid, arguments, &options);
}

TEST(Simulate, RunsAKernelAndItsSerializedCopy) {
  Kernel kernel = compileForHost(multiplyAdd());
  ASSERT_COMPILED(kernel);
  std::vector<float> out(32);
  ASSERT_OK(run(kernel.get(), out, 3));
  EXPECT_EQ(out, std::vector<float>(32, 12));

  size_t size = 0;
  const char *bytes = tegula_kernel_serialize(kernel.get(), &size);
  tegula_kernel *copy = nullptr;
  ASSERT_OK(tegula_kernel_deserialize(bytes, size, &copy));
  kernel.reset(copy, tegula_kernel_destroy);
  ASSERT_OK(run(copy, out, 4));
  EXPECT_EQ(out, std::vector<float>(32, 20));
}

TEST(Simulate, ReadsBackThePerThreadCodeThatItPrinted) {
  std::string text = R"(module attributes {tile.target = "sm_80"} {
    func.func @k() attributes {tile.num_warps = 4 : i32, tile.num_stages = 1 : i32} {
      tile.barrier
      return
    }})";
  tegula_compile_options options = {};
  options.last_stage = TEGULA_STAGE_THREAD;
  tegula_kernel *raw = nullptr;
  ASSERT_OK(tegula_compile(text.data(), text.size(), &options, &raw));
  Kernel kernel(raw, tegula_kernel_destroy);
  EXPECT_TRUE(contains(getStage(kernel, TEGULA_STAGE_THREAD), "nvvm.barrier"));
  const uint32_t grid[] = {1, 1, 1};
  ASSERT_OK(tegula_simulate(raw, grid, nullptr, nullptr));
}

TEST(Simulate, ReportsAFaultInParts) {
  std::vector<float> out(31);
  run(compileForHost(multiplyAdd()).get(), out, 3);
  ASSERT_TRUE(failedWith(TEGULA_ERROR_KERNEL_FAULT, "called from user.py:9:2"));
  const tegula_error &error = *tegula_last_error();
  EXPECT_STREQ(error.fault->kind, "out-of-bounds");
  EXPECT_EQ(error.fault->parameter, 0);
  EXPECT_EQ(error.fault->offset, 124);
  ASSERT_EQ(error.diagnostics[0].stack_size, 2u);
  EXPECT_STREQ(error.diagnostics[0].stack[1].file, "helper.py");
}

TEST(Simulate, CanBeInterrupted) {
  Kernel kernel = compileForHost({R"(
      llvm.br ^loop
    ^loop:
      llvm.br ^loop
    ^unreached:)",
                                  ", %x: f32"});
  ASSERT_COMPILED(kernel);
  tegula_simulate_options options = {};
  options.should_stop = [](void *) { return true; };
  std::vector<float> out(32);
  EXPECT_EQ(run(kernel.get(), out, 0, options), TEGULA_ERROR_INTERRUPTED);
}

TEST(Simulate, NeedsNoLibdeviceEvenForPtx) {
  tegula_compile_options options = {};
  options.simulate = true;
  options.last_stage = TEGULA_STAGE_CUBIN;
  options.libdevice = "";
  Kernel kernel = compile(callOf("__nv_cosf"), options);
  ASSERT_COMPILED(kernel);
  EXPECT_TRUE(contains(getStage(kernel, TEGULA_STAGE_PTX), "__nv_cosf"));
  std::vector<float> out(32);
  ASSERT_OK(run(kernel.get(), out, 0));
  EXPECT_EQ(out[0], 1);
  tegula_function *function = nullptr;
  tegula_function_load(kernel.get(), 0, &function);
  EXPECT_TRUE(failedWith(TEGULA_ERROR_INVALID_ARGUMENT, "without libdevice"));
}

TEST(Simulate, NeedsPerThreadCode) {
  std::vector<float> out(32);
  run(compile(multiplyAdd()).get(), out, 0);
  EXPECT_TRUE(failedWith(TEGULA_ERROR_INVALID_ARGUMENT, "per-thread code"));
}
