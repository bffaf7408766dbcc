//===- LaunchTest.cpp - Loading and launching, on the mock driver ---------===//

#include "Support.h"

#include <array>
#include <thread>

extern "C" {
void mock_cuda_fail(const char *function, int result, int times);
void mock_cuda_record(const unsigned *sizes, int count);
const char *mock_cuda_events();
void mock_cuda_set_device(int device);
void mock_cuda_set_secondary_context(int device);
int cuMemHostRegister_v2(uintptr_t pointer, size_t size, unsigned flags);
int cuMemHostUnregister(uintptr_t pointer);
int64_t mock_cuda_launch_count();
int64_t mock_cuda_module_count();
}

namespace {

enum { hopper, ampere, turing };

using Function = std::shared_ptr<tegula_function>;

Function load(const Kernel &kernel, int device) {
  EXPECT_TRUE(kernel) << tegula_last_error()->message;
  tegula_function *function = nullptr;
  tegula_function_load(kernel.get(), device, &function);
  return {function, tegula_function_destroy};
}

tegula_status launch(const Function &function, std::array<uint32_t, 3> grid) {
  uint64_t out = 0x1122334455667788;
  float x = 1;
  void *arguments[] = {&out, &x};
  return tegula_launch(function.get(), grid.data(), nullptr, arguments);
}

} // namespace

TEST(Devices, AreDescribed) {
  int32_t count = 0;
  ASSERT_OK(tegula_device_count(&count));
  EXPECT_EQ(count, 3);
  tegula_device_info info;
  ASSERT_OK(tegula_device_get_info(hopper, &info));
  EXPECT_STREQ(info.architecture, "sm_90a");
  EXPECT_EQ(info.max_shared_bytes, 227 * 1024);
  ASSERT_OK(tegula_device_get_info(turing, &info));
  EXPECT_STREQ(info.architecture, "");
  EXPECT_EQ(tegula_device_get_info(3, &info), TEGULA_ERROR_INVALID_ARGUMENT);
}

TEST(Devices, HoldMemory) {
  void *pointer = nullptr;
  ASSERT_OK(tegula_memory_allocate(ampere, 4, &pointer));
  int32_t owner = 0, value = 0;
  ASSERT_OK(tegula_pointer_device(pointer, &owner));
  EXPECT_EQ(owner, ampere);
  ASSERT_OK(tegula_pointer_device(&value, &owner));
  EXPECT_EQ(owner, -1);
  ASSERT_OK(tegula_memory_fill(ampere, nullptr, pointer, 1, 4));
  ASSERT_OK(tegula_memory_copy(ampere, nullptr, &value, pointer, 4));
  ASSERT_OK(tegula_stream_synchronize(ampere, nullptr));
  EXPECT_EQ(value, 0x01010101);
  ASSERT_OK(tegula_memory_free(ampere, pointer));
}

TEST(Devices, KnowTheAllocationOfAPointer) {
  void *pointer = nullptr;
  ASSERT_OK(tegula_memory_allocate(hopper, 100, &pointer));
  tegula_storage storage;
  ASSERT_OK(
      tegula_pointer_storage(static_cast<char *>(pointer) + 99, &storage));
  EXPECT_EQ(storage.begin, pointer);
  EXPECT_EQ(storage.size, 100u);
  EXPECT_FALSE(tegula_pointer_is_pinned(pointer));
  ASSERT_OK(tegula_memory_free(hopper, pointer));

  int host = 0;
  ASSERT_OK(tegula_pointer_storage(&host, &storage));
  EXPECT_EQ(storage.begin, nullptr);
  EXPECT_FALSE(tegula_pointer_is_pinned(&host));
  mock_cuda_set_device(hopper);
  cuMemHostRegister_v2(reinterpret_cast<uintptr_t>(&host), sizeof(host), 0);
  EXPECT_TRUE(tegula_pointer_is_pinned(&host));
  cuMemHostUnregister(reinterpret_cast<uintptr_t>(&host));
  mock_cuda_set_device(-1);
}

TEST(Streams, CanWaitForEachOther) {
  char other = 0;
  mock_cuda_record(nullptr, 0);
  ASSERT_OK(tegula_stream_wait(ampere, &other, &other));
  ASSERT_OK(tegula_stream_wait(ampere, nullptr, &other));
  EXPECT_EQ(mock_cuda_events(),
            R"({"call": "wait", "device": 1, "stream": 0, "other": )" +
                std::to_string(reinterpret_cast<uintptr_t>(&other)) + "}\n");
}

TEST(Launch, StaysInAnyContextOfItsDevice) {
  ThreadCode code = multiplyAdd();
  code.attributes = ", hw.shared_bytes = 90000";
  mock_cuda_set_secondary_context(hopper);
  Function function = load(compile(code), hopper);
  auto runsInSecondaryContext = [&] {
    mock_cuda_record(nullptr, 0);
    EXPECT_EQ(launch(function, {1, 1, 1}), TEGULA_OK);
    return contains(mock_cuda_events(), "secondary_context");
  };
  EXPECT_TRUE(runsInSecondaryContext());
  EXPECT_TRUE(runsInSecondaryContext());
  EXPECT_EQ(mock_cuda_module_count(), 2);
  mock_cuda_set_secondary_context(ampere);
  EXPECT_FALSE(runsInSecondaryContext());
  mock_cuda_set_device(hopper);
  EXPECT_FALSE(runsInSecondaryContext());
  mock_cuda_set_device(-1);
  function.reset();
  EXPECT_EQ(mock_cuda_module_count(), 0);
}

TEST(Launch, PassesEverythingOn) {
  ThreadCode code = multiplyAdd();
  code.attributes = ", hw.shared_bytes = 150000";
  const unsigned sizes[] = {8, 4};
  mock_cuda_record(sizes, 2);
  Function function = load(compile(code), hopper);
  ASSERT_OK(launch(function, {5, 6, 7}));
  EXPECT_STREQ(
      mock_cuda_events(),
      R"({"call": "load", "device": 0, "image": "cubin", "capture_mode": 2})"
      "\n"
      R"({"call": "launch", "device": 0, "name": "k", "threads": 32, )"
      R"("shared_bytes": 150000, "stream": 0, "grid": [5, 6, 7], )"
      R"("arguments": ["8877665544332211", "0000803f"]})"
      "\n");
  function.reset();
  EXPECT_EQ(mock_cuda_module_count(), 0);
}

TEST(Launch, LeavesEachThreadItsContext) {
  Kernel kernel = compile(multiplyAdd());
  Function functions[] = {load(kernel, hopper), load(kernel, ampere)};
  int64_t before = mock_cuda_launch_count();
  auto work = [&](int own) {
    mock_cuda_set_device(own);
    for (int i = 0; i < 1000; ++i)
      ASSERT_OK(launch(functions[i % 2], {1, 1, 1}));
    int32_t current = -1;
    ASSERT_OK(tegula_current_device(&current));
    EXPECT_EQ(current, std::max(own, 0));
  };
  std::thread threads[] = {std::thread(work, -1), std::thread(work, hopper),
                           std::thread(work, ampere)};
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(mock_cuda_launch_count() - before, 3000);
}

TEST(Launch, ChecksTheGrid) {
  Function function = load(compile(multiplyAdd()), hopper);
  int64_t before = mock_cuda_launch_count();
  ASSERT_OK(launch(function, {4, 0, 1}));
  launch(function, {1, 65536, 1});
  EXPECT_TRUE(failedWith(TEGULA_ERROR_INVALID_ARGUMENT, "axis 1"));
  EXPECT_EQ(mock_cuda_launch_count(), before);
}

TEST(Launch, ReportsTheDriversError) {
  Function function = load(compile(multiplyAdd()), hopper);
  mock_cuda_fail("cuLaunchKernel", 700, 1);
  launch(function, {1, 1, 1});
  EXPECT_TRUE(failedWith(TEGULA_ERROR_DRIVER, "CUDA_ERROR_ILLEGAL_ADDRESS"));
}

TEST(Load, FallsBackToPtx) {
  mock_cuda_record(nullptr, 0);
  mock_cuda_fail("cuModuleLoadDataEx", 209, 1);
  EXPECT_TRUE(load(compile(multiplyAdd()), hopper));
  EXPECT_TRUE(contains(mock_cuda_events(), R"("image": "ptx")"));
}

TEST(Load, RefusesAnUnfitDevice) {
  ThreadCode code = multiplyAdd();
  EXPECT_FALSE(load(compile(code), turing));
  EXPECT_TRUE(
      failedWith(TEGULA_ERROR_UNAVAILABLE, "7.5, but tegula needs 8.0"));
  code.attributes = ", hw.shared_bytes = 150000";
  EXPECT_FALSE(load(compile(code), ampere));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_OUT_OF_RESOURCES, "150000 bytes"));
  code.target = "sm_90a";
  EXPECT_FALSE(load(compile(code), ampere));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_INVALID_ARGUMENT, "compiled for sm_90a"));
}

TEST(TensorMaps, AreEncodedOnceForEachValue) {
  // A matrix of `rows` x `columns` that begins 32 bytes after `out`.
  ThreadCode code{"", R"(, %rows: i32, %columns: i64, %map: !llvm.ptr {
    llvm.byval = !llvm.array<128 x i8>, llvm.align = 64, nvvm.grid_constant,
    hw.tensor_map = #hw.tensor_map<
      #hw.tensor<address = 1 * arg0 + 32, shape = [1 * arg1, 1 * arg2],
                 strides = [2 * arg2]>,
      box = tensor<8x64xbf16>, swizzle = 128>})"};
  code.target = "sm_90a";
  Kernel compiled = compile(code);
  ASSERT_COMPILED(compiled);
  size_t size = 0;
  const char *bytes = tegula_kernel_serialize(compiled.get(), &size);
  tegula_kernel *cached = nullptr;
  ASSERT_OK(tegula_kernel_deserialize(bytes, size, &cached));
  Function function = load({cached, tegula_kernel_destroy}, hopper);

  uint64_t out = 0x1000;
  int32_t rows = 100;
  int64_t columns = 72;
  auto eventsOfLaunch = [&]() -> std::string {
    const unsigned sizes[] = {8, 4, 8, 8};
    const uint32_t grid[] = {1, 1, 1};
    void *arguments[] = {&out, &rows, &columns};
    mock_cuda_record(sizes, 4);
    tegula_launch(function.get(), grid, nullptr, arguments);
    return mock_cuda_events();
  };
  EXPECT_TRUE(
      contains(eventsOfLaunch(),
               R"("type": 9, "address": 4128, "swizzle": 3, "fill": 0, )"
               R"("shape": [72, 100], "strides": [144], "box": [64, 8])"));
  std::string again = eventsOfLaunch();
  EXPECT_FALSE(contains(again, "encode"));
  EXPECT_TRUE(contains(again, R"("2010000000000000"])"));
  rows = 101;
  EXPECT_TRUE(contains(eventsOfLaunch(), R"("shape": [72, 101])"));
  columns = 70;
  EXPECT_EQ(eventsOfLaunch(), "");
  EXPECT_TRUE(failedWith(TEGULA_ERROR_INVALID_ARGUMENT, "140 bytes"));
}

TEST(TensorMaps, OfAnEmptyTensorBorrowAnotherAddress) {
  ThreadCode code{"", R"(, %empty: !llvm.ptr<1>, %map: !llvm.ptr {
    llvm.byval = !llvm.array<128 x i8>, llvm.align = 64, nvvm.grid_constant,
    hw.tensor_map = #hw.tensor_map<
      #hw.tensor<address = 1 * arg1, shape = [64], strides = []>,
      box = tensor<64xbf16>, swizzle = 0>})"};
  code.target = "sm_90a";
  Function function = load(compile(code), hopper);
  uint64_t out = 0x1008;
  uint64_t empty = 0;
  const unsigned sizes[] = {8, 8, 8};
  const uint32_t grid[] = {1, 1, 1};
  void *arguments[] = {&out, &empty};
  mock_cuda_record(sizes, 3);
  ASSERT_OK(tegula_launch(function.get(), grid, nullptr, arguments));
  EXPECT_TRUE(contains(mock_cuda_events(), R"("address": 4096,)"));
}
