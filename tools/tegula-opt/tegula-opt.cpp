//===- tegula-opt.cpp - Runs tegula's passes on IR text -------------------===//

#include "tegula/Backend/Instructions.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  tegula::registerDialects(registry);
  tegula::registerPasses();
  tegula::registerLowerInstructionsPass();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "tegula's pass driver\n", registry));
}
