//===- BackendSteps.h - The steps of Backend::compile -----------*- C++ -*-===//

#ifndef TEGULA_LIB_BACKEND_BACKENDSTEPS_H
#define TEGULA_LIB_BACKEND_BACKENDSTEPS_H

#include "tegula/Backend/Backend.h"

#include "llvm/IR/Module.h"

namespace tegula {

/// Lowers the instructions of `module`, and translates it with line info.
/// Returns null after a diagnostic.
std::unique_ptr<llvm::Module> translateToLLVM(mlir::ModuleOp module,
                                              const Architecture &architecture,
                                              llvm::LLVMContext &context);

/// Adds the libdevice functions that `module` calls, and refuses a call to
/// anything else that a GPU lacks. `source` is what `module` was translated
/// from. Returns whether every call was resolved.
mlir::FailureOr<bool> linkLibdevice(llvm::Module &module, mlir::ModuleOp source,
                                    const BackendOptions &options);

void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              const KernelInfo &info);

} // namespace tegula

#endif // TEGULA_LIB_BACKEND_BACKENDSTEPS_H
