//===- HostProcessTest.cpp - ptxas, signals, interruption and fork --------===//

#include "Support.h"

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sys/wait.h>
#include <thread>

namespace fs = std::filesystem;

namespace {

/// Runs each test with a folder of its own, and with SIGCHLD handled either
/// way.
class Ptxas : public testing::TestWithParam<bool> {
protected:
  void SetUp() override {
    folder = testing::TempDir() + "tegula-ptxas-XXXXXX";
    ASSERT_TRUE(mkdtemp(folder.data()));
    std::signal(SIGCHLD, GetParam() ? SIG_IGN : SIG_DFL);
  }

  void TearDown() override {
    std::signal(SIGCHLD, SIG_DFL);
    fs::remove_all(folder);
  }

  /// Options whose ptxas is a shell script. Its eighth argument is the cubin.
  tegula_compile_options withScript(const std::string &body) {
    script = folder + "/ptxas";
    std::ofstream(script) << "#!/bin/sh\n" << body << "\n";
    fs::permissions(script, fs::perms::owner_all);
    tegula_compile_options options = {};
    options.ptxas = script.c_str();
    return options;
  }

  std::string folder, script;
};

tegula_status compileUntil(bool (*shouldStop)(void *), void *context,
                           tegula_compile_options options) {
  options.first_stage = TEGULA_STAGE_THREAD;
  std::string text = multiplyAdd().str();
  tegula_kernel *kernel = nullptr;
  tegula_status status = tegula_compile_interruptibly(
      text.data(), text.size(), &options, shouldStop, context, &kernel);
  tegula_kernel_destroy(kernel);
  return status;
}

} // namespace

INSTANTIATE_TEST_SUITE_P(IgnoringSigchld, Ptxas, testing::Bool());

TEST_P(Ptxas, MakesACubin) {
  Kernel kernel = compile(multiplyAdd());
  ASSERT_COMPILED(kernel);
  EXPECT_GT(tegula_kernel_get_info(kernel.get())->registers, 0);
}

TEST_P(Ptxas, CanRefuseTheKernel) {
  EXPECT_FALSE(
      compile({R"(llvm.inline_asm has_side_effects "frob;", "" : () -> ())"}));
  EXPECT_TRUE(failedWith(TEGULA_ERROR_COMPILATION, "ptxas refused"));
}

TEST_P(Ptxas, ThatIsAbsentOrTooOldLeavesThePtxToTheDriver) {
  tegula_compile_options none = {};
  none.ptxas = "";
  for (const tegula_compile_options &options :
       {none,
        withScript("echo 'fatal : Unsupported .version 9.0'; exit 255")}) {
    Kernel kernel = compile(multiplyAdd(), options);
    ASSERT_COMPILED(kernel);
    EXPECT_EQ(getStage(kernel, TEGULA_STAGE_CUBIN), "");
    const tegula_kernel_info &info = *tegula_kernel_get_info(kernel.get());
    EXPECT_EQ(info.registers, -1);
    ASSERT_EQ(info.diagnostic_count, 1u);
    EXPECT_TRUE(contains(info.diagnostics[0].message, "the driver compiles"));
  }
}

TEST_P(Ptxas, ThatDoesNotRunIsAnError) {
  for (const char *path : {"/nonexistent/ptxas", "/", "/dev/null"}) {
    tegula_compile_options options = {};
    options.ptxas = path;
    EXPECT_FALSE(compile(multiplyAdd(), options));
    EXPECT_TRUE(failedWith(TEGULA_ERROR_TOOL, path));
  }
  std::string real = tegula_find_ptxas();
  for (const std::string &body : std::vector<std::string>{
           "exit 0", "exit 3", "kill -KILL $$",
           "'" + real + R"(' "$@"; truncate -s -9 "$8"; kill -KILL $$)"}) {
    EXPECT_FALSE(compile(multiplyAdd(), withScript(body))) << body;
    EXPECT_TRUE(failedWith(TEGULA_ERROR_TOOL, "cannot run ptxas")) << body;
  }
}

TEST_P(Ptxas, IsKilledByAnInterruption) {
  // The script reports its id, and would then outlast the test.
  std::string file = folder + "/id";
  tegula_compile_options options =
      withScript(R"(echo $$ > "$0.id"; mv "$0.id" "${0%/*}/id"; sleep 600)");
  auto hasStarted = [](void *path) {
    return fs::exists(*static_cast<std::string *>(path));
  };
  EXPECT_EQ(compileUntil(hasStarted, &file, options), TEGULA_ERROR_INTERRUPTED);
  pid_t id = 0;
  ASSERT_TRUE(std::ifstream(file) >> id);
  for (int attempt = 0; attempt < 1000 && kill(id, 0) == 0; ++attempt)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_NE(kill(id, 0), 0);
  ASSERT_OK(compileUntil([](void *) { return false; }, nullptr, {}));
}

TEST(Fork, LeavesTheChildAbleToCompileAndSimulate) {
  auto compileAndSimulate = [] {
    tegula_compile_options options = {};
    options.simulate = true;
    options.last_stage = TEGULA_STAGE_PTX;
    Kernel kernel = compile(multiplyAdd(), options);
    float values[32] = {}, *out = values, x = 2;
    void *arguments[] = {static_cast<void *>(&out), &x};
    const uint32_t grid[] = {16, 1, 1};
    return tegula_simulate(kernel.get(), grid, arguments, nullptr) ==
               TEGULA_OK &&
           values[31] == 6;
  };
  std::atomic<bool> done = false;
  auto keepBusy = [&] {
    while (!done)
      EXPECT_TRUE(compileAndSimulate());
  };
  std::thread threads[] = {std::thread(keepBusy), std::thread(keepBusy)};
  for (int round = 0; round < 12; ++round) {
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(compileAndSimulate() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  done = true;
  for (std::thread &thread : threads)
    thread.join();
}
