//===- Support.cpp - Helpers of the C interface's tests -------------------===//

#include "Support.h"

#include <cstdlib>

std::string ThreadCode::str() const {
  return "module attributes {tile.target = \"" + target + "\"} {\n" +
         declarations + "llvm.func @" + name +
         "(%out: !llvm.ptr<1> {tile.name = \"out\", tile.written}" +
         parameters +
         ") attributes {nvvm.kernel, nvvm.reqntid = array<i32: 32>" +
         attributes + R"(} {
  %thread = nvvm.read.ptx.sreg.tid.x : i32
  %slot = llvm.getelementptr %out[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
)" + body +
         "\n  llvm.return\n}}";
}

static const std::string storeY = R"(
  %bits = llvm.bitcast %y : f32 to i32
  "thread.store"(%slot, %bits) <{operandSegmentSizes = array<i32: 1, 1, 0>}>
    : (!llvm.ptr<1>, i32) -> () loc(callsite("helper.py":3:4 at "user.py":9:2)))";

static const std::string parameterX = R"(, %x: f32 {tile.name = "x"})";

ThreadCode multiplyAdd() {
  return {R"(%square = llvm.fmul %x, %x : f32
             %y = llvm.fadd %square, %x : f32)" +
              storeY,
          parameterX};
}

ThreadCode callOf(const std::string &symbol) {
  return {"%y = llvm.call @" + symbol +
              R"((%x) : (f32) -> f32 loc("user.py":7:5))" + storeY,
          parameterX, "llvm.func @" + symbol + "(f32) -> f32\n"};
}

Kernel compile(const ThreadCode &code, tegula_compile_options options) {
  options.first_stage = TEGULA_STAGE_THREAD;
  std::string text = code.str();
  tegula_kernel *kernel = nullptr;
  tegula_compile(text.data(), text.size(), &options, &kernel);
  return {kernel, tegula_kernel_destroy};
}

std::string getStage(const Kernel &kernel, tegula_stage stage) {
  size_t size = 0;
  const char *bytes = tegula_kernel_get_stage(kernel.get(), stage, &size);
  return bytes ? std::string(bytes, size) : "";
}

testing::AssertionResult contains(const std::string &text,
                                  const std::string &part) {
  return testing::AssertionResult(text.find(part) != std::string::npos)
         << "looked for '" << part << "' in:\n"
         << text;
}

testing::AssertionResult failedWith(tegula_status status,
                                    const std::string &part) {
  const tegula_error &error = *tegula_last_error();
  if (error.status != status)
    return testing::AssertionFailure()
           << "the status is " << error.status << ": " << error.message;
  return contains(error.message, part);
}

int main(int argc, char **argv) {
  // This program links the mock, so the name alone finds it.
  setenv("TEGULA_CUDA_DRIVER", "libmock_cuda.so", 1);
  setenv("MOCK_CUDA_DEVICES", "9.0,8.6,7.5", 1);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
