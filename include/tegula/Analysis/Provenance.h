//===- Provenance.h - Which parameters an address comes from ----*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_PROVENANCE_H
#define TEGULA_ANALYSIS_PROVENANCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SmallBitVector.h"

namespace tegula {

/// The pointer parameters from which each pointer, tile of pointers and
/// descriptor of a kernel may be derived. It follows control flow, and
/// addresses that pass through integers. Where the trail is lost, as for an
/// address that was loaded from memory, the answer is "any".
///
/// Values that are created after the analysis also count as "any".
class Provenance {
public:
  explicit Provenance(mlir::func::FuncOp kernel);

  /// One bit for each parameter of the kernel.
  llvm::SmallBitVector getParameters(mlir::Value address) const;

  /// Whether `address` is certain to be derived from a parameter.
  bool isTraced(mlir::Value address) const {
    const Origin &origin = getOrigin(address);
    return !origin.mayBeForeign && origin.parameters.any();
  }

  /// Whether `a` and `b` may point into the same storage.
  bool mayAlias(mlir::Value a, mlir::Value b) const;

  /// Whether some op may write to the storage that `address` points into.
  bool mayBeOverwritten(mlir::Value address) const;

  /// Whether some op may write through the parameter with this index.
  bool mayBeWritten(unsigned parameter) const { return written[parameter]; }

  /// Whether some op may write memory that is not derived from a parameter, as
  /// through a table of pointers or in inline assembly.
  bool mayWriteUntraced() const { return writesUntraced; }

private:
  struct Origin {
    llvm::SmallBitVector parameters;
    /// The value may also be derived from none of them, like most integers.
    bool mayBeForeign = false;
  };

  const Origin &getOrigin(mlir::Value value) const;
  bool shareStorage(const llvm::SmallBitVector &a,
                    const llvm::SmallBitVector &b) const;
  Origin infer(mlir::Operation *op) const;
  void propagate(mlir::func::FuncOp kernel);
  void recordWrites(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Origin> origins;
  Origin foreign;
  llvm::SmallBitVector pointerParameters;
  llvm::SmallBitVector written;
  /// Each parameter's `tile.storage`, or null if it may overlap any other.
  llvm::SmallVector<mlir::Attribute> storages;
  bool writesUntraced = false;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_PROVENANCE_H
