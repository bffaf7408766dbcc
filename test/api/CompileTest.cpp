//===- CompileTest.cpp - Stages, diagnostics and serialization ------------===//

#include "Support.h"

#include <filesystem>
#include <map>
#include <thread>

namespace fs = std::filesystem;

extern "C" __attribute__((weak)) void __lsan_disable();
extern "C" __attribute__((weak)) void __lsan_enable();

/// A fatal error in LLVM leaks, by design, what LLVM was working on.
struct AllowLeaks {
  AllowLeaks() {
    if (__lsan_disable)
      __lsan_disable();
  }
  ~AllowLeaks() {
    if (__lsan_enable)
      __lsan_enable();
  }
};

static tegula_compile_options upTo(tegula_stage stage) {
  tegula_compile_options options = {};
  options.last_stage = stage;
  return options;
}

TEST(Compile, DescribesTheKernel) {
  Kernel kernel = compile(multiplyAdd());
  ASSERT_COMPILED(kernel);
  const tegula_kernel_info &info = *tegula_kernel_get_info(kernel.get());
  EXPECT_STREQ(info.name, "k");
  EXPECT_STREQ(info.architecture, "sm_80");
  EXPECT_EQ(info.threads, 32u);
  ASSERT_EQ(info.parameter_count, 2u);
  EXPECT_STREQ(info.parameters[0].name, "out");
  EXPECT_TRUE(info.parameters[0].written);
  EXPECT_STREQ(info.parameters[1].type, "f32");
  EXPECT_FALSE(info.parameters[1].written);
  EXPECT_GT(info.registers, 0);
  EXPECT_EQ(info.spill_store_bytes, 0);
  EXPECT_EQ(getStage(kernel, TEGULA_STAGE_CUBIN).substr(1, 3), "ELF");
  EXPECT_EQ(getStage(kernel, TEGULA_STAGE_LLVM), "");
}

TEST(Compile, IsRepeatable) {
  EXPECT_EQ(getStage(compile(multiplyAdd()), TEGULA_STAGE_CUBIN),
            getStage(compile(multiplyAdd()), TEGULA_STAGE_CUBIN));
}

TEST(Compile, ReachesEveryArchitecture) {
  for (const char *name :
       {"sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a", "sm_100",
        "sm_103", "sm_110", "sm_120", "sm_121"}) {
    tegula_compile_options options = {};
    options.architecture = name;
    Kernel kernel = compile(multiplyAdd(), options);
    ASSERT_COMPILED(kernel);
    EXPECT_TRUE(contains(getStage(kernel, TEGULA_STAGE_PTX),
                         std::string(".target ") + name + "\n"));
    EXPECT_NE(getStage(kernel, TEGULA_STAGE_CUBIN), "") << name;
  }
}

TEST(Compile, RefusesAnArchitectureThatLacksTheTarget) {
  ThreadCode code = multiplyAdd();
  code.target = "sm_90a";
  tegula_compile_options options = {};
  options.architecture = "sm_100";
  EXPECT_FALSE(compile(code, options));
  EXPECT_TRUE(
      failedWith(TEGULA_ERROR_INVALID_ARGUMENT, "cannot run on sm_100"));
  code.target = "sm_75";
  EXPECT_FALSE(compile(code));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "sm_80, sm_86"));
}

TEST(Compile, FusesOnlyWhatIsFlagged) {
  ThreadCode code = multiplyAdd();
  auto ptx = [&] {
    return getStage(compile(code, upTo(TEGULA_STAGE_PTX)), TEGULA_STAGE_PTX);
  };
  EXPECT_FALSE(contains(ptx(), "fma."));
  EXPECT_TRUE(contains(ptx(), "mul.rn.f32"));
  for (std::string operands : {"fmul %x, %x", "fadd %square, %x"})
    code.body.insert(code.body.find(operands) + operands.size(),
                     " {fastmathFlags = #llvm.fastmath<contract>}");
  EXPECT_TRUE(contains(ptx(), "fma.rn.f32"));
}

TEST(Compile, AddressesSharedMemoryWith32Bits) {
  ThreadCode code{R"(
    %base = llvm.mlir.addressof @shared : !llvm.ptr<3>
    %cell = llvm.getelementptr %base[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i32
    llvm.store %thread, %cell : i32, !llvm.ptr<3>)"};
  code.declarations =
      "llvm.mlir.global external @shared() {addr_space = 3 : i32, "
      "alignment = 1024} : !llvm.array<0 x i8>\n";
  Kernel kernel = compile(code);
  ASSERT_COMPILED(kernel);
  EXPECT_FALSE(contains(getStage(kernel, TEGULA_STAGE_PTX), "[%rd"));
  EXPECT_TRUE(contains(getStage(kernel, TEGULA_STAGE_PTX), "st.shared"));
}

TEST(Compile, KeepsAnyPathAsText) {
  ThreadCode code = multiplyAdd();
  code.body += R"(
    llvm.store %x, %out : f32, !llvm.ptr<1> loc("d\C3\A9j\C3\A0 \"vu\"\0Atrap;\\.py":41:7))";
  Kernel kernel = compile(code);
  ASSERT_COMPILED(kernel);
  std::string ptx = getStage(kernel, TEGULA_STAGE_PTX);
  EXPECT_TRUE(contains(ptx, "\"d%C3%A9j%C3%A0 %22vu%22%0Atrap;%5C.py\""));
  EXPECT_TRUE(contains(ptx, " 41 7\n"));
  EXPECT_TRUE(contains(ptx, "\"helper.py\""));
}

TEST(Compile, AcceptsNamesThatPtxReserves) {
  ThreadCode code = multiplyAdd();
  for (const char *name : {"A7", "WARP_SZ", "function_name", "inlined_at"}) {
    code.name = name;
    ASSERT_COMPILED(compile(code));
  }
}

TEST(Compile, AcceptsAnyTextAsAName) {
  const std::pair<std::string, std::string> cases[] = {
      {"3d_conv", "kernel3d_conv"},
      {"gr\\C3\\B6\\C3\\9Fe", "gr_u00f6_u00dfe"},
      {"\\F0\\9F\\99\\82\\FF", "_u1f642_u00ff"},
      {"../a b", "_u002e_u002e_u002fa_u0020b"},
      {"llvm.trap", "llvm_u002etrap"},
      {"_", "kernel_"},
      {"vprintf", "kernelvprintf"},
      {"__nv_expf", "kernel__nv_expf"}};
  ThreadCode code = multiplyAdd();
  for (const auto &[name, identifier] : cases) {
    code.name = '"' + name + '"';
    Kernel kernel = compile(code);
    ASSERT_COMPILED(kernel);
    EXPECT_EQ(tegula_kernel_get_info(kernel.get())->name, identifier);
    EXPECT_TRUE(contains(getStage(kernel, TEGULA_STAGE_PTX),
                         ".entry " + identifier + "("));
  }
}

TEST(Architectures, HaveTheirOwnLimits) {
  const std::map<std::string, int> sharedKiB = {
      {"sm_80", 163},  {"sm_86", 99},   {"sm_87", 163},  {"sm_89", 99},
      {"sm_90", 227},  {"sm_90a", 227}, {"sm_100", 227}, {"sm_103", 227},
      {"sm_110", 227}, {"sm_120", 99},  {"sm_121", 99}};
  ASSERT_EQ(tegula_architecture_count(), sharedKiB.size());
  tegula_architecture_info info;
  for (size_t index = 0; index < sharedKiB.size(); ++index) {
    ASSERT_OK(tegula_architecture_get_info(index, &info));
    EXPECT_EQ(info.max_shared_bytes, 1024 * sharedKiB.at(info.name));

    // The compiler holds a kernel to the same limit.
    ThreadCode code = multiplyAdd();
    code.target = info.target;
    tegula_compile_options options = upTo(TEGULA_STAGE_THREAD);
    options.architecture = info.name;
    for (int excess : {0, 1}) {
      code.attributes = ", hw.shared_bytes = " +
                        std::to_string(info.max_shared_bytes + excess);
      EXPECT_EQ(compile(code, options) != nullptr, excess == 0) << info.name;
    }
  }
  EXPECT_EQ(tegula_architecture_get_info(sharedKiB.size(), &info),
            TEGULA_ERROR_INVALID_ARGUMENT);
}

TEST(Libdevice, IsInlinedAndPrecise) {
  Kernel kernel = compile(callOf("__nv_sqrtf"));
  ASSERT_COMPILED(kernel);
  std::string ptx = getStage(kernel, TEGULA_STAGE_PTX);
  EXPECT_TRUE(contains(ptx, "sqrt.rn.f32"));
  EXPECT_FALSE(contains(ptx, "call"));
}

TEST(Libdevice, RefusesWhatItLacks) {
  EXPECT_FALSE(compile(callOf("__nv_nonesuch")));
  EXPECT_TRUE(
      failedWith(TEGULA_ERROR_COMPILATION,
                 "user.py:7:5: libdevice has no function '__nv_nonesuch'"));
  ASSERT_EQ(tegula_last_error()->diagnostic_count, 1u);
  EXPECT_EQ(tegula_last_error()->diagnostics[0].stack[0].line, 7u);
  EXPECT_FALSE(compile(callOf("__nv_sin")));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "the type double (double)"));
}

TEST(Libdevice, IsNeededOnlyWhenCalled) {
  tegula_compile_options options = upTo(TEGULA_STAGE_PTX);
  options.libdevice = "";
  EXPECT_TRUE(compile(multiplyAdd(), options));
  EXPECT_FALSE(compile(callOf("__nv_sinf"), options));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "nvidia-nvvm"));
  options.libdevice = "/dev/null";
  EXPECT_FALSE(compile(callOf("__nv_sinf"), options));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "cannot read libdevice"));
}

TEST(Compile, SurvivesWhatLLVMCannotSelect) {
  AllowLeaks allowLeaks;
  for (const char *body :
       {"%y = llvm.intr.sin(%x) : (f32) -> f32\n llvm.store %y, %out : f32, "
        "!llvm.ptr<1>",
        "nvvm.wgmma.commit.group.sync.aligned"}) {
    EXPECT_FALSE(compile({body, ", %x: f32"}));
    EXPECT_EQ(tegula_last_error()->status, TEGULA_ERROR_COMPILATION);
    EXPECT_TRUE(compile(multiplyAdd(), upTo(TEGULA_STAGE_PTX)));
  }
}

static ThreadCode withAssembly(const std::string &text,
                               const std::string &constraints) {
  return {"llvm.inline_asm has_side_effects \"" + text + "\", \"" +
          constraints + R"(" %thread : (i32) -> () loc("user.py":12:3))"};
}

TEST(Compile, RefusesBadInlineAssembly) {
  EXPECT_FALSE(compile(withAssembly("frobnicate $0;", "r")));
  EXPECT_TRUE(
      failedWith(TEGULA_ERROR_COMPILATION, "user.py:12:3: ptxas refused"));
  EXPECT_FALSE(compile(withAssembly("", "=r,r,r")));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "user.py:12:3"));
  EXPECT_FALSE(compile(withAssembly("", "Z")));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "constraint"));
  AllowLeaks allowLeaks;
  for (const char *text : {"mov.b32 $7, 0;", "$x", "${0"}) {
    EXPECT_FALSE(compile(withAssembly(text, "r")));
    EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "asm")) << text;
  }
}

TEST(Compile, RefusesTooMuchSharedMemory) {
  ThreadCode code = multiplyAdd();
  code.attributes = ", hw.shared_bytes = 200000";
  EXPECT_FALSE(compile(code));
  ASSERT_TRUE(failedWith(TEGULA_ERROR_OUT_OF_RESOURCES, "lower num_stages"));
  EXPECT_EQ(tegula_last_error()->resource->required, 200000);
  EXPECT_EQ(tegula_last_error()->resource->limit, 166912);
}

TEST(Compile, RefusesTextThatIsNoKernel) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "expected one kernel"},
      {"module {\n  nonsense", "<input>:2:"},
      {"func.func @k() { return }", "tile.target"},
      {"func.func @a() { return }\nfunc.func @b() { return }", "but found 2"}};
  for (const auto &[text, message] : cases) {
    tegula_kernel *kernel = nullptr;
    EXPECT_NE(tegula_compile(text.data(), text.size(), nullptr, &kernel),
              TEGULA_OK);
    EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, message));
  }
  EXPECT_EQ(tegula_compile(nullptr, 0, nullptr, nullptr),
            TEGULA_ERROR_INVALID_ARGUMENT);
}

TEST(Compile, DumpsEachStage) {
  std::string folder = testing::TempDir() + "tegula-dump-XXXXXX";
  ASSERT_TRUE(mkdtemp(folder.data()));
  tegula_compile_options options = {};
  options.dump_dir = folder.c_str();
  ASSERT_COMPILED(compile(multiplyAdd(), options));
  for (const char *name :
       {"k.thread.mlir", "k.ll", "k.ptx", "k.cubin", "k.ptxas.log"})
    EXPECT_GT(fs::file_size(fs::path(folder) / name), 0u);

  fs::remove_all(folder);
  Kernel kernel = compile(multiplyAdd(), options);
  ASSERT_COMPILED(kernel);
  EXPECT_TRUE(
      contains(tegula_kernel_get_info(kernel.get())->diagnostics[0].message,
               "cannot write"));
}

TEST(Compile, WorksFromSeveralThreads) {
  auto ptx = [] {
    return getStage(compile(callOf("__nv_expf"), upTo(TEGULA_STAGE_PTX)),
                    TEGULA_STAGE_PTX);
  };
  std::string expected = ptx();
  ASSERT_NE(expected, "");
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      // Enough to retire each context at least once.
      for (int i = 0; i < 40; ++i)
        EXPECT_EQ(ptx(), expected);
    });
  for (std::thread &thread : threads)
    thread.join();
}

TEST(Serialization, RoundTripsAndNoticesDamage) {
  Kernel kernel = compile(multiplyAdd());
  ASSERT_COMPILED(kernel);
  size_t size = 0;
  const char *data = tegula_kernel_serialize(kernel.get(), &size);
  std::string bytes(data, size);
  EXPECT_TRUE(contains(bytes, tegula_build_hash()));
  EXPECT_EQ(std::string(tegula_build_hash()).size(), 40u);

  tegula_kernel *raw = nullptr;
  ASSERT_OK(tegula_kernel_deserialize(bytes.data(), size, &raw));
  Kernel copy(raw, tegula_kernel_destroy);
  EXPECT_EQ(getStage(copy, TEGULA_STAGE_CUBIN),
            getStage(kernel, TEGULA_STAGE_CUBIN));
  EXPECT_EQ(tegula_kernel_get_info(raw)->registers,
            tegula_kernel_get_info(kernel.get())->registers);
  EXPECT_TRUE(tegula_kernel_get_info(raw)->parameters[0].written);

  for (size_t at = 0; at < size; at += 1 + at / 4) {
    std::string flipped = bytes;
    flipped[at] ^= 1;
    EXPECT_EQ(tegula_kernel_deserialize(flipped.data(), size, &raw),
              TEGULA_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(tegula_kernel_deserialize(bytes.data(), at, &raw),
              TEGULA_ERROR_INVALID_ARGUMENT);
  }
}
