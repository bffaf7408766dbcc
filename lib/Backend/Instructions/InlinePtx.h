//===- InlinePtx.h - Builds one inline PTX statement ------------*- C++ -*-===//

#ifndef TEGULA_LIB_BACKEND_INSTRUCTIONS_INLINEPTX_H
#define TEGULA_LIB_BACKEND_INSTRUCTIONS_INLINEPTX_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace tegula {

/// Reinterprets a value as another type, cutting or zero-extending its bits.
mlir::Value reinterpret(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                        mlir::Type type);

mlir::Value packVector(mlir::ImplicitLocOpBuilder &builder,
                       mlir::ValueRange elements);
llvm::SmallVector<mlir::Value> unpackVector(mlir::ImplicitLocOpBuilder &builder,
                                            mlir::Value vector);

/// Builds an llvm.inline_asm with any number of results. `mark` is one of the
/// markers in Marker.h.
llvm::SmallVector<mlir::Value>
createInlineAsm(mlir::ImplicitLocOpBuilder &builder, mlir::TypeRange results,
                mlir::ValueRange inputs, llvm::StringRef text,
                llvm::StringRef constraints, bool hasSideEffects,
                llvm::StringRef mark = {});

/// Collects the operands of a statement that has side effects. Each method
/// returns the text that stands for its operand.
class InlinePtx {
public:
  InlinePtx(mlir::ImplicitLocOpBuilder &builder, mlir::TypeRange results = {});

  /// "$0", or "{$0, $1}" for several.
  std::string results() const;
  /// Gives the results their values from before the statement.
  void tieResults(mlir::ValueRange initial);

  std::string operand(mlir::Value value);
  /// "$2", or "{$2, $3}" for several.
  std::string operands(mlir::ValueRange values);
  /// "[$1+16]". Shared addresses take 32 bits.
  std::string address(mlir::Value pointer);
  /// "@$1 ", or nothing for a null predicate.
  std::string guard(mlir::Value predicate);

  llvm::SmallVector<mlir::Value> emit(const llvm::Twine &text,
                                      llvm::StringRef mark = {});

private:
  mlir::ImplicitLocOpBuilder &builder;
  llvm::SmallVector<mlir::Type> resultTypes;
  llvm::SmallVector<mlir::Value> inputs;
  std::string constraints;
};

} // namespace tegula

#endif // TEGULA_LIB_BACKEND_INSTRUCTIONS_INLINEPTX_H
