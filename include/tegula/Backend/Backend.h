//===- Backend.h - From per-thread code to PTX ------------------*- C++ -*-===//

#ifndef TEGULA_BACKEND_BACKEND_H
#define TEGULA_BACKEND_BACKEND_H

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Target/Architecture.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/DenseMap.h"

#include <memory>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace tegula {

/// Adds the translations to LLVM IR that the back end and the simulator need.
void registerTranslations(mlir::DialectRegistry &registry);

/// Whether the kernel lets a multiplication and an addition round once.
bool allowsFusion(mlir::ModuleOp module);

/// Whether the kernel's PTX will say how many registers a thread may have.
bool hasRegisterBudget(mlir::ModuleOp module);

struct BackendOptions {
  const Architecture *architecture = nullptr;
  /// Gives the path of libdevice, or "". Asked only if the kernel calls it.
  std::function<std::string()> findLibdevice;
  /// Leaves calls unresolved when libdevice is missing, for PTX that is only
  /// read.
  bool allowMissingLibdevice = false;
  /// If set, receives the optimized LLVM IR.
  std::function<void(std::string)> receiveLLVM;
  bool emitPtx = true;
};

struct Ptx {
  std::string text;
  /// False if it still calls libdevice.
  bool complete = true;
};

/// Keeps LLVM's target machines from one kernel to the next. It serves one
/// thread at a time.
class Backend {
public:
  Backend();
  ~Backend();

  /// Rewrites `module` on the way. Reports a failure as a diagnostic, unless
  /// it is an interruption.
  mlir::FailureOr<Ptx> compile(mlir::ModuleOp module, const KernelInfo &info,
                               const BackendOptions &options);

private:
  /// For each architecture and PTX version.
  llvm::DenseMap<std::pair<const Architecture *, unsigned>,
                 std::unique_ptr<llvm::TargetMachine>>
      machines;
};

} // namespace tegula

#endif // TEGULA_BACKEND_BACKEND_H
