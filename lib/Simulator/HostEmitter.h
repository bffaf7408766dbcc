//===- HostEmitter.h - Per-thread code to LLVM IR for the host --*- C++ -*-===//
//
// The output is for LLVM's unoptimizing instruction selector, which is several
// times quicker than the other but knows only plain scalar code. So vectors and
// structs become lists of scalars, f16 and bf16 become i16, pointers become
// i64, and whatever is more than an instruction becomes a call of the runtime.
// No result is poison and nothing traps.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_HOSTEMITTER_H
#define TEGULA_SIMULATOR_HOSTEMITTER_H

#include "Assembly/Script.h"
#include "InFlight.h"
#include "Runtime/HostFunction.h"
#include "Runtime/Instructions.h"
#include "tegula/Dialect/Thread/Thread.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/StringSaver.h"

#include <deque>

namespace tegula::sim {

/// What the emitted code points to. It must outlive that code.
struct SiteStorage {
  llvm::BumpPtrAllocator allocator;
  std::deque<CallStack> stacks;
  std::deque<TensorMapInfo> maps;
  std::vector<std::unique_ptr<ptx::Script>> scripts;
};

class HostEmitter {
public:
  HostEmitter(mlir::LLVM::LLVMFuncOp kernel, const KernelInfo &info,
              llvm::Module &module, SiteStorage &storage);

  /// Defines `name`, a function of the type of `Program::entry`.
  mlir::LogicalResult emit(llvm::StringRef name);
  /// An upper bound on the stack frame of that function.
  size_t getFrameBytes() const;

private:
  using Scalar = llvm::Value *;
  using Scalars = llvm::SmallVector<Scalar, 2>;

  // HostEmitter.cpp: values and control flow.
  mlir::LogicalResult emitOp(mlir::Operation *op);
  bool emitTerminator(mlir::Operation *op);
  void declareBlock(mlir::Block &block);
  /// Makes an empty block right after the current one.
  llvm::BasicBlock *appendBlock();
  llvm::BasicBlock *emitEdge(mlir::Block *target, mlir::ValueRange operands);

  llvm::Type *getHostType(mlir::Type scalarType);
  llvm::SmallVector<llvm::Type *, 2> getHostTypes(mlir::TypeRange types);
  static size_t countScalars(mlir::Type type);
  static unsigned getHostBytes(llvm::Type *type);
  /// The value's only scalar, or `absent` for a null value.
  Scalar get(mlir::Value value, Scalar absent = nullptr);
  Scalars getAll(mlir::ValueRange values);
  /// Distributes scalars over the op's results.
  void define(mlir::Operation *op, llvm::ArrayRef<Scalar> scalars);

  /// Makes a place in the frame.
  Scalar allocate(unsigned bytes);
  void storeAll(Scalar pointer, llvm::ArrayRef<Scalar> scalars);
  Scalars loadAll(Scalar pointer, mlir::TypeRange types);

  /// Narrow integers are zero-extended to the function's parameters.
  Scalar call(const HostFunction &function, llvm::ArrayRef<Scalar> arguments);
  template <typename T> Scalar constant(T value) {
    return builder.getInt32(static_cast<uint32_t>(value));
  }
  /// The address of a lasting copy of `site`, made for `op`.
  template <typename SiteT> Scalar addSite(mlir::Operation *op, SiteT site) {
    site.stack = getStack(op->getLoc());
    return builder.getInt64(
        reinterpret_cast<uintptr_t>(new (storage.allocator) SiteT(site)));
  }
  Scalar addSite(mlir::Operation *op, const char *name) {
    return addSite(op, Site{nullptr, name});
  }
  const CallStack *getStack(mlir::Location location);

  // HostAggregates.cpp: constants, aggregates and plain memory ops.
  bool emitStructuralOp(mlir::Operation *op);
  bool emitConstant(mlir::LLVM::ConstantOp op);
  bool emitAddress(mlir::LLVM::GEPOp op);
  bool emitAccess(mlir::Operation *op, mlir::Value pointer, mlir::Value stored,
                  std::optional<uint64_t> alignment);
  void emitBitcast(mlir::LLVM::BitcastOp op);
  /// How many scalars of an aggregate precede the member at `position`.
  static size_t countScalarsBefore(mlir::Type type,
                                   llvm::ArrayRef<int64_t> position);

  // HostArithmetic.cpp: elementwise ops. These return null if they cannot.
  bool emitElementwise(mlir::Operation *op);
  Scalar emitIntegerOp(mlir::Operation *op, llvm::ArrayRef<Scalar> in);
  Scalar emitFloatOp(mlir::Operation *op, llvm::ArrayRef<Scalar> in,
                     unsigned lane);
  Scalar emitCast(mlir::Operation *op, Scalar in);
  Scalar emitIntrinsic(mlir::Operation *op, llvm::StringRef name,
                       llvm::ArrayRef<Scalar> in);
  Scalar emitContracted(mlir::Operation *op, unsigned lane);
  Scalar emitDivision(llvm::Instruction::BinaryOps opcode, Scalar a, Scalar b);
  Scalar emitShift(llvm::Instruction::BinaryOps opcode, Scalar a, Scalar b);
  Scalar emitApprox(thread::ApproxOp op, llvm::ArrayRef<Scalar> in);
  Scalar emitMath(llvm::StringRef name, mlir::Type type,
                  llvm::ArrayRef<Scalar> in);
  Scalar emitLibdeviceCall(mlir::LLVM::CallOp op, llvm::ArrayRef<Scalar> in);
  Scalar toInteger(Scalar in, mlir::Type from, mlir::Type to, bool isSigned);
  Scalar select(Scalar condition, Scalar onTrue, Scalar onFalse);
  /// From f16 or bf16 to float, and from float or double to `type`.
  Scalar widen(Scalar value, mlir::Type type);
  Scalar round(Scalar value, mlir::Type type);

  // HostAssembly.cpp: the user's PTX.
  mlir::LogicalResult emitAssembly(thread::UserAsmOp op);

  // HostClusters.cpp: what reaches other blocks, but for TMA.
  bool emitClusterOp(mlir::Operation *op);

  // HostInstructions.cpp: thread ops.
  bool emitThreadOp(mlir::Operation *op);
  void emitLoad(thread::LoadOp op);
  void emitStore(thread::StoreOp op);
  template <typename OpT>
  void emitAtomic(OpT op, Combiner combiner, mlir::ValueRange values);
  void emitFence(mlir::LLVM::FenceOp op);
  void emitWgmma(thread::WgmmaOp op);
  void emitCarry(mlir::Operation *op, bool waits);
  void emitCvtFp8(thread::CvtFp8Op op);
  void emitPrint(thread::PrintOp op);
  void checkAccumulators(mlir::Operation *op);
  void emitIf(mlir::Value predicate, llvm::function_ref<void()> body);
  TextSite makeText(const char *name, llvm::StringRef text);

  // HostTma.cpp
  bool emitTmaOp(mlir::Operation *op);
  void emitTensorMap(thread::TensorMapOp op);
  std::optional<uint32_t> getMapNumber(mlir::Value map, size_t rank);

  // HostNvvm.cpp: nvvm ops.
  bool emitNvvmOp(mlir::Operation *op);
  bool emitAsyncOp(mlir::Operation *op);
  bool emitWarpOp(mlir::Operation *op);

  // HostProbes.cpp
  bool emitProbeOp(mlir::Operation *op);

  mlir::LLVM::LLVMFuncOp kernel;
  const KernelInfo &info;
  llvm::Module &module;
  SiteStorage &storage;
  llvm::IRBuilder<> builder;

  llvm::Function *function = nullptr;
  Scalar thread = nullptr;
  /// Holds the registers that one call of the runtime takes and gives.
  Scalar scratch = nullptr;
  size_t allocatedBytes = 0;
  llvm::DenseMap<mlir::Value, Scalars> values;
  llvm::DenseMap<mlir::Block *, llvm::BasicBlock *> blocks;
  llvm::DenseMap<mlir::Location, const CallStack *> stacks;
  llvm::DenseMap<mlir::Operation *, uint32_t> mapNumbers;

  /// For each text and its constraints: the script, and its registers' place.
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Attribute>,
                 std::pair<const ptx::Script *, Scalar>>
      scripts;

  /// The values from which branches compute their conditions.
  llvm::DenseSet<mlir::Value> conditions;

  InFlight inFlight;
  /// For the values that `inFlight` watches: the number of the wgmma that is
  /// writing them, or 0.
  llvm::DenseMap<mlir::Value, Scalar> writers;
  /// Within the current block: the writers already checked, and the places that
  /// hold a wgmma's results, under the first of them.
  llvm::DenseSet<Scalar> checkedWriters;
  llvm::DenseMap<Scalar, std::pair<Scalar, Scalars>> accumulators;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_HOSTEMITTER_H
