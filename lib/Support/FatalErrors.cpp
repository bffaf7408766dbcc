//===- FatalErrors.cpp - Survives LLVM's fatal errors ---------------------===//
//
// llvm::CrashRecoveryContext does the same, but installs signal handlers, which
// a library must leave to its host. The fatal error handler is ours alone,
// because this copy of LLVM is.
//
//===----------------------------------------------------------------------===//

#include "tegula/Support/FatalErrors.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/raw_ostream.h"

#include <csetjmp>
#include <mutex>
#include <utility>

namespace tegula {

static thread_local std::jmp_buf *landing = nullptr;
static thread_local std::string message;

static void handleFatalError(void *, const char *reason, bool) {
  if (!landing) {
    llvm::errs() << "tegula: LLVM error: " << reason << "\n";
    return;
  }
  message = reason;
  std::longjmp(*landing, 1);
}

std::optional<std::string> catchFatalError(llvm::function_ref<void()> body) {
  static std::once_flag installed;
  std::call_once(installed,
                 [] { llvm::install_fatal_error_handler(handleFatalError); });

  const void *prettyStack = llvm::SavePrettyStackState();
  std::jmp_buf here;
  std::jmp_buf *outer = std::exchange(landing, &here);
  if (setjmp(here)) {
    landing = outer;
    llvm::RestorePrettyStackState(prettyStack);
    return message;
  }
  body();
  landing = outer;
  return std::nullopt;
}

} // namespace tegula
