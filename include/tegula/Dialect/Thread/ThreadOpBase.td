//===- ThreadOpBase.td - What all thread ops share ---------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADOPBASE_TD
#define TEGULA_DIALECT_THREAD_THREADOPBASE_TD

include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tegula/Dialect/Thread/ThreadDialect.td"
include "tegula/Dialect/Tile/TileTypes.td"

class Thread_Op<string mnemonic, list<Trait> traits = []>
    : Op<Thread_Dialect, mnemonic, traits>;

class Thread_PointerIn<int space, string name>
    : Type<CPred<"$_self == ::mlir::LLVM::LLVMPointerType::get("
                 "$_self.getContext(), " # space # ")">,
           name # " pointer", "::mlir::LLVM::LLVMPointerType">,
      BuildableType<"::mlir::LLVM::LLVMPointerType::get("
                    "$_builder.getContext(), " # space # ")">;

def Thread_GlobalPtr : Thread_PointerIn<1, "global">;
def Thread_SharedPtr : Thread_PointerIn<3, "shared">;
def Thread_MemoryPtr : AnyTypeOf<[Thread_GlobalPtr, Thread_SharedPtr], "",
                             "::mlir::LLVM::LLVMPointerType">;
def Thread_Word : AnyTypeOf<[I8, I16, I32, I64]>;
def Thread_Register : AnyTypeOf<[F32, I32]>;
def Thread_Sum : AnyTypeOf<[F32, I32, F64]>;
def Thread_AtomicValue : AnyTypeOf<[I32, I64, F16, BF16, F32, F64]>;

#endif // TEGULA_DIALECT_THREAD_THREADOPBASE_TD
