//===- Passes.h - The compiler's passes and its one pipeline ----*- C++ -*-===//

#ifndef TEGULA_PASSES_PASSES_H
#define TEGULA_PASSES_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace tegula {

#define GEN_PASS_DECL
#include "tegula/Passes/Passes.h.inc"

/// Tile IR to tiles with layouts, shared buffers, pipelines and barriers.
void buildTileToGpuPipeline(mlir::OpPassManager &pm);

/// The part of it that carries out a plan of buffers. fit-shared runs it.
void buildPlacementPipeline(mlir::OpPassManager &pm);

/// Tiles with layouts to per-thread code: llvm, nvvm and thread ops.
void buildGpuToThreadPipeline(mlir::OpPassManager &pm);

/// Adds every dialect that occurs in any stage of the pipeline.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes the passes and the pipelines available by name, for tegula-opt.
void registerPasses();

} // namespace tegula

#endif // TEGULA_PASSES_PASSES_H
