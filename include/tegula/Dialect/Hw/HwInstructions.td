//===- HwInstructions.td - Per-thread instructions ---------*- tablegen -*-===//
//
// Each op here is one PTX instruction, or a short fixed sequence, and has
// exactly two lowerings: to PTX (lib/Target) and to the simulator
// (lib/Simulator). An op with a `pred` does nothing where that is false.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_DIALECT_HW_HWINSTRUCTIONS_TD
#define TEGULA_DIALECT_HW_HWINSTRUCTIONS_TD

include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tegula/Dialect/Hw/HwDialect.td"

class Hw_PointerIn<int space, string name>
    : Type<CPred<"$_self == ::mlir::LLVM::LLVMPointerType::get("
                 "$_self.getContext(), " # space # ")">,
           name # " pointer", "::mlir::LLVM::LLVMPointerType">,
      BuildableType<"::mlir::LLVM::LLVMPointerType::get("
                    "$_builder.getContext(), " # space # ")">;

def Hw_GenericPtr : Hw_PointerIn<0, "generic">;
def Hw_GlobalPtr : Hw_PointerIn<1, "global">;
def Hw_SharedPtr : Hw_PointerIn<3, "shared">;
def Hw_MemoryPtr : AnyTypeOf<[Hw_GlobalPtr, Hw_SharedPtr], "",
                             "::mlir::LLVM::LLVMPointerType">;
def Hw_Word : AnyTypeOf<[I8, I16, I32, I64]>;
def Hw_Register : AnyTypeOf<[F32, I32]>;
def Hw_AtomicValue : AnyTypeOf<[I32, I64, F16, BF16, F32, F64]>;

class Hw_OneOf<list<string> cases>
    : StringBasedAttr<
          And<[StrAttr.predicate,
               Or<!foreach(case, cases,
                   CPred<"::llvm::cast<::mlir::StringAttr>($_self) == \"" #
                         case # "\"">)>]>,
          "one of " # !interleave(cases, ", ")>;

def Hw_Eviction : Hw_OneOf<["first", "last"]>;
def Hw_Semantics : Hw_OneOf<["relaxed", "acquire", "release", "acq_rel"]>;
def Hw_Scope : Hw_OneOf<["cta", "gpu", "sys"]>;

//===----------------------------------------------------------------------===//
// Loads, stores and atomics
//===----------------------------------------------------------------------===//

def Hw_LoadOp : Hw_Op<"load", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "ld.global";
  let description = [{
    Loads 1, 2 or 4 consecutive words of one type, at most 16 bytes in all,
    from an address aligned to their total size. Where `pred` is false the
    results are `fill`, or unspecified without it.

    ```mlir
    %w:2 = hw.load %p if %mask else(%zero, %zero : i32, i32) -> i32, i32
    ```
  }];
  let arguments = (ins Hw_GlobalPtr:$address, Optional<I1>:$pred,
                       Variadic<Hw_Word>:$fill,
                       OptionalAttr<Hw_OneOf<["ca", "cg", "cv"]>>:$cache,
                       OptionalAttr<Hw_Eviction>:$evict,
                       UnitAttr:$is_volatile);
  let results = (outs Variadic<Hw_Word>:$words);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$word, "unsigned":$count,
                   "::mlir::Value":$address, CArg<"::mlir::Value", "{}">:$pred,
                   CArg<"::mlir::ValueRange", "{}">:$fill), [{
      build($_builder, $_state, ::llvm::SmallVector<::mlir::Type>(count, word),
            address, pred, fill, ::mlir::StringAttr(), ::mlir::StringAttr(),
            false);
    }]>];
  let assemblyFormat = [{
    $address (`if` $pred^)? (`else` `(` $fill^ `:` type($fill) `)`)? attr-dict
    `->` type($words)
  }];
  let hasVerifier = 1;
}

def Hw_StoreOp : Hw_Op<"store", [AttrSizedOperandSegments,
                                 MemoryEffects<[MemWrite]>]> {
  let summary = "st.global or st.shared";
  let description = [{
    Stores words under the rules of `hw.load`. Cache hints apply to global
    memory only.

    ```mlir
    hw.store %p[%a, %b] if %mask : !llvm.ptr<1>, i32, i32
    ```
  }];
  let arguments = (ins Hw_MemoryPtr:$address, Variadic<Hw_Word>:$words,
                       Optional<I1>:$pred,
                       OptionalAttr<Hw_OneOf<["wb", "cg", "cs", "wt"]>>:$cache,
                       OptionalAttr<Hw_Eviction>:$evict);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$address, "::mlir::ValueRange":$words,
                   CArg<"::mlir::Value", "{}">:$pred), [{
      build($_builder, $_state, address, words, pred, ::mlir::StringAttr(),
            ::mlir::StringAttr());
    }]>];
  let assemblyFormat = [{
    $address `[` $words `]` (`if` $pred^)? attr-dict `:`
    qualified(type($address)) `,` type($words)
  }];
  let hasVerifier = 1;
}

def Hw_AtomicOp : Hw_Op<"atomic", [AttrSizedOperandSegments]> {
  let summary = "atom or red";
  let description = [{
    Combines `values` with consecutive elements of memory, each atomically.
    The results are the old elements, unspecified where `pred` is false. The op
    may have no results, and then becomes `red` where PTX allows that.

    `fadd` takes floats, and every other kind one integer. Only `fadd` takes
    several values: two f16 anywhere, and on sm_90 two bf16 anywhere, or up to
    16 bytes of f16, bf16 or f32 in global memory. bf16 needs sm_90. In global
    memory, `fadd` on f32 flushes subnormals to zero.

    ```mlir
    %old = hw.atomic "add" "acq_rel" "gpu" %p[%one] : !llvm.ptr<1>, i32 -> i32
    ```
  }];
  let arguments = (ins Hw_MemoryPtr:$address, Variadic<Hw_AtomicValue>:$values,
                       Optional<I1>:$pred,
                       Hw_OneOf<["add", "fadd", "and", "or", "xor", "max",
                                 "min", "umax", "umin", "xchg"]>:$kind,
                       Hw_Semantics:$sem, Hw_Scope:$scope);
  let results = (outs Variadic<Hw_AtomicValue>:$old);
  let assemblyFormat = [{
    $kind $sem $scope $address `[` $values `]` (`if` $pred^)? attr-dict `:`
    qualified(type($address)) `,` type($values) (`->` type($old)^)?
  }];
  let hasVerifier = 1;
}

def Hw_AtomicCASOp : Hw_Op<"atomic_cas", [
    AllTypesMatch<["expected", "value", "old"]>]> {
  let summary = "atom.cas";
  let description = [{
    Stores `value` if memory holds `expected`. The result is what memory held,
    unspecified where `pred` is false.

    ```mlir
    %old = hw.atomic_cas "acquire" "gpu" %p, %zero, %one : !llvm.ptr<1>, i32
    ```
  }];
  let arguments = (ins Hw_MemoryPtr:$address,
                       AnyTypeOf<[I16, I32, I64]>:$expected,
                       AnyTypeOf<[I16, I32, I64]>:$value, Optional<I1>:$pred,
                       Hw_Semantics:$sem, Hw_Scope:$scope);
  let results = (outs AnyTypeOf<[I16, I32, I64]>:$old);
  let assemblyFormat = [{
    $sem $scope $address `,` $expected `,` $value (`if` $pred^)? attr-dict `:`
    qualified(type($address)) `,` type($old)
  }];
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

def Hw_CpAsyncOp : Hw_Op<"cp_async", [AttrSizedOperandSegments]> {
  let summary = "cp.async";
  let description = [{
    Starts to copy `bytes` (4, 8 or 16) from global to shared memory, both
    aligned to that size. Only the first `source_bytes` are read, and the rest
    become zero. The copy ends at the `nvvm.cp.async.wait.group` of its group,
    or signals through `hw.cp_async_arrive`.

    ```mlir
    hw.cp_async %shared, %global, 16 reading %size
    ```
  }];
  let arguments = (ins Hw_SharedPtr:$destination, Hw_GlobalPtr:$source,
                       Optional<I32>:$source_bytes, Optional<I1>:$pred,
                       I32Attr:$bytes);
  let assemblyFormat = [{
    $destination `,` $source `,` $bytes (`reading` $source_bytes^)?
    (`if` $pred^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Hw_CpAsyncArriveOp : Hw_Op<"cp_async_arrive"> {
  let summary = "cp.async.mbarrier.arrive.noinc";
  let description = [{
    Arrives at `barrier` once all of this thread's earlier `hw.cp_async` have
    ended. The arrival is one of those the barrier was initialised to count.
  }];
  let arguments = (ins Hw_SharedPtr:$barrier, Optional<I1>:$pred);
  let assemblyFormat = "$barrier (`if` $pred^)? attr-dict";
}

def Hw_BarrierArriveOp : Hw_Op<"barrier_arrive"> {
  let summary = "bar.arrive";
  let description = [{
    Counts a whole warp toward the named barrier `id`, which completes at
    `threads` arrivals, and goes on without waiting.

    ```mlir
    hw.barrier_arrive %id, %threads
    ```
  }];
  let arguments = (ins I32:$id, I32:$threads);
  let assemblyFormat = "$id `,` $threads attr-dict";
}

def Hw_MBarrierInitOp : Hw_Op<"mbarrier_init"> {
  let summary = "mbarrier.init";
  let description = [{
    Makes 8 aligned bytes of shared memory a barrier in phase 0. A phase ends
    when `count` arrivals have been made and all expected bytes have come.

    ```mlir
    hw.mbarrier_init %barrier, 1 if %leader
    ```
  }];
  let arguments = (ins Hw_SharedPtr:$barrier,
                       ConfinedAttr<I32Attr, [IntMinValue<1>,
                                              IntMaxValue<1048575>]>:$count,
                       Optional<I1>:$pred);
  let assemblyFormat = "$barrier `,` $count (`if` $pred^)? attr-dict";
}

def Hw_MBarrierArriveOp : Hw_Op<"mbarrier_arrive", [AttrSizedOperandSegments]> {
  let summary = "mbarrier.arrive, with or without expect_tx";
  let description = [{
    Adds `expect_bytes` to the bytes that the current phase waits for, and then
    arrives, releasing this thread's earlier accesses.

    ```mlir
    hw.mbarrier_arrive %barrier expect %bytes if %leader
    ```
  }];
  let arguments = (ins Hw_SharedPtr:$barrier, Optional<I32>:$expect_bytes,
                       Optional<I1>:$pred);
  let assemblyFormat =
      "$barrier (`expect` $expect_bytes^)? (`if` $pred^)? attr-dict";
}

def Hw_MBarrierWaitOp : Hw_Op<"mbarrier_wait"> {
  let summary = "A loop around mbarrier.try_wait.parity";
  let description = [{
    Waits until the current phase's parity differs from `parity` (0 or 1), and
    acquires what the phase before it released. On a fresh barrier, waiting for
    parity 1 returns at once.

    ```mlir
    hw.mbarrier_wait %barrier, %parity
    ```
  }];
  let arguments = (ins Hw_SharedPtr:$barrier, I32:$parity, Optional<I1>:$pred);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$barrier, "::mlir::Value":$parity), [{
      build($_builder, $_state, barrier, parity, ::mlir::Value());
    }]>];
  let assemblyFormat = "$barrier `,` $parity (`if` $pred^)? attr-dict";
}

def Hw_TmaLoadOp : Hw_Op<"tma_load", [AttrSizedOperandSegments]> {
  let summary = "cp.async.bulk.tensor, global to shared";
  let description = [{
    Starts to copy the box of the tensor map `map` that begins at `coords`
    (innermost first) to `destination`, which is aligned to 128 bytes. Elements
    outside the tensor are filled. The whole box's bytes are credited to
    `barrier`. The innermost coordinate must be a multiple of 16 bytes.

    ```mlir
    hw.tma_load %shared, %map[%column, %row], %barrier if %leader
    ```
  }];
  let arguments = (ins Hw_SharedPtr:$destination, Hw_GenericPtr:$map,
                       Hw_SharedPtr:$barrier, Variadic<I32>:$coords,
                       Optional<I1>:$pred);
  let assemblyFormat = [{
    $destination `,` $map `[` $coords `]` `,` $barrier (`if` $pred^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Hw_TmaStoreOp : Hw_Op<"tma_store", [AttrSizedOperandSegments]> {
  let summary = "cp.async.bulk.tensor, shared to global";
  let description = [{
    The reverse of `hw.tma_load`. Elements outside the tensor are dropped, but
    no coordinate may be negative. The copy ends at the
    `nvvm.cp.async.bulk.wait_group` of its group.

    ```mlir
    hw.tma_store %map[%column, %row], %shared if %leader
    ```
  }];
  let arguments = (ins Hw_GenericPtr:$map, Hw_SharedPtr:$source,
                       Variadic<I32>:$coords, Optional<I1>:$pred);
  let assemblyFormat =
      "$map `[` $coords `]` `,` $source (`if` $pred^)? attr-dict";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def Hw_MmaOp : Hw_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "mma.sync.aligned.m16n8k*.row.col";
  let description = [{
    A warp computes `a * b + accumulators` on fragments laid out as in the PTX
    ISA. K spans 32 bytes. The element types are both f16, both bf16, both tf32
    (which may be written f32; the low 13 bits are ignored), both i8, or any two
    of f8E4M3FN and f8E5M2 (sm_89 and later). i8 accumulates in i32, and the
    others in f32.

    ```mlir
    %d:4 = hw.mma bf16[%a0, %a1, %a2, %a3], bf16[%b0, %b1],
                  [%c0, %c1, %c2, %c3] : 4 x f32
    ```
  }];
  let arguments = (ins Variadic<I32>:$a, Variadic<I32>:$b,
                       Variadic<Hw_Register>:$accumulators, TypeAttr:$a_type,
                       TypeAttr:$b_type);
  let results = (outs Variadic<Hw_Register>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$a, "::mlir::ValueRange":$b,
                   "::mlir::ValueRange":$accumulators, "::mlir::Type":$aType,
                   "::mlir::Type":$bType), [{
      build($_builder, $_state, accumulators.getTypes(), a, b, accumulators,
            aType, bType);
    }]>];
  let assemblyFormat = [{
    $a_type `` `[` $a `]` `,` $b_type `` `[` $b `]` `,` `[` $accumulators `]`
    attr-dict `:`
    custom<Accumulators>(ref($accumulators), type($accumulators), type($outputs))
  }];
  let hasVerifier = 1;
}

def Hw_WgmmaOp : Hw_Op<"wgmma", [AttrSizedOperandSegments]> {
  let summary = "wgmma.mma_async.sync.aligned.m64n*k*";
  let description = [{
    A warpgroup starts to compute `a * b + accumulators`, or `a * b` without
    accumulators. `b` is a shared-memory descriptor, and `a` is a descriptor or
    four registers. N is twice the number of results. K and the element types
    are as in `hw.mma`. An operand in shared memory is K-major unless it is
    marked transposed, which needs 16-bit elements.

    Until a `hw.wgmma_wait` has ended the op and carried its results through,
    they may only become the accumulators of another `hw.wgmma`, and the
    operands in shared memory must not change.

    ```mlir
    %d:4 = hw.wgmma f16[%a : i64], f16[%b], [%c0, %c1, %c2, %c3] : 4 x f32
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[I32, I64]>>:$a, I64:$b,
                       Variadic<Hw_Register>:$accumulators, TypeAttr:$a_type,
                       TypeAttr:$b_type, UnitAttr:$transpose_a,
                       UnitAttr:$transpose_b);
  let results = (outs Variadic<Hw_Register>:$outputs);
  let assemblyFormat = [{
    $a_type `` `[` $a `:` type($a) `]` `,` $b_type `` `[` $b `]` `,`
    `[` $accumulators `]` attr-dict `:`
    custom<Accumulators>(ref($accumulators), type($accumulators), type($outputs))
  }];
  let extraClassDeclaration = [{
    unsigned getN() { return 2 * getNumResults(); }
    bool hasRegisterA() { return getA().size() != 1; }
  }];
  let hasVerifier = 1;
}

def Hw_WgmmaFenceOp : Hw_Op<"wgmma_fence"> {
  let summary = "wgmma.fence.sync.aligned";
  let description = [{
    Orders this thread's register accesses before later `hw.wgmma`. The results
    equal `inputs`: passing accumulators and A fragments through keeps LLVM from
    computing them after the fence.

    ```mlir
    %pinned:2 = hw.wgmma_fence[%c0, %c1] : f32, f32
    ```
  }];
  let arguments = (ins Variadic<Hw_Register>:$inputs);
  let results = (outs Variadic<Hw_Register>:$outputs);
  let skipDefaultBuilders = 1;
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs), [{
      $_state.addOperands(inputs);
      $_state.addTypes(inputs.getTypes());
    }]>];
  let assemblyFormat = [{
    `[` $inputs `]` attr-dict `` custom<Carried>(type($inputs), type($outputs))
  }];
  let hasVerifier = 1;
}

def Hw_WgmmaWaitOp : Hw_Op<"wgmma_wait"> {
  let summary = "wgmma.wait_group.sync.aligned";
  let description = [{
    Waits until at most the `pending` newest committed groups of `hw.wgmma` are
    unfinished. The results equal `inputs`: passing accumulators through keeps
    LLVM from using them before the wait.

    ```mlir
    %done:2 = hw.wgmma_wait pending 0 [%d#0, %d#1] : f32, f32
    ```
  }];
  let arguments = (ins Variadic<Hw_Register>:$inputs,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let results = (outs Variadic<Hw_Register>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs, "unsigned":$pending), [{
      build($_builder, $_state, inputs.getTypes(), inputs, pending);
    }]>];
  let assemblyFormat = [{
    `pending` $pending ` ` `[` $inputs `]` attr-dict ``
    custom<Carried>(type($inputs), type($outputs))
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def Hw_ApproxOp : Hw_Op<"approx", [Pure]> {
  let summary = "An approximate f32 function";
  let description = [{
    `div` is `div.full.f32` and takes two operands. The other kinds take one,
    and are `<kind>.approx.f32`. With `ftz`, subnormal inputs and results become
    zero, which saves the instructions that scale them; `tanh` has no such form.

    ```mlir
    %y = hw.approx "ex2" %x {ftz}
    ```
  }];
  let arguments = (ins Hw_OneOf<["ex2", "lg2", "rcp", "rsqrt", "sqrt", "tanh",
                                 "div"]>:$kind,
                       Variadic<F32>:$inputs, UnitAttr:$ftz);
  let results = (outs F32:$result);
  let assemblyFormat = "$kind $inputs attr-dict";
  let hasVerifier = 1;
}

def Hw_CvtIntOp : Hw_Op<"cvt_int", [Pure]> {
  let summary = "cvt.rzi.s32.f32 or cvt.rzi.u32.f32";
  let description = [{
    Rounds toward zero and saturates, and NaN becomes 0. `llvm.fptosi.sat` means
    the same, but takes seven instructions.

    ```mlir
    %n = hw.cvt_int %x {is_unsigned}
    ```
  }];
  let arguments = (ins F32:$src, UnitAttr:$is_unsigned);
  let results = (outs I32:$result);
  let assemblyFormat = "$src attr-dict";
}

def Hw_CvtFp8Op : Hw_Op<"cvt_fp8", [Pure]> {
  let summary = "cvt to or from e4m3x2 or e5m2x2 (sm_89 and later)";
  let description = [{
    Packs two f32 or two f16 into an i16, the first in the low byte, or unpacks
    an i16 into two f16. Packing rounds to nearest even, keeps NaN, and
    saturates everything else, infinity too, to the largest finite value.

    ```mlir
    %pair = hw.cvt_fp8 f8E4M3FN %x, %y : (f32, f32) -> i16
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[F32, F16, I16]>>:$inputs,
                       TypeAttrOf<AnyTypeOf<[F8E4M3FN, F8E5M2]>>:$format);
  let results = (outs Variadic<AnyTypeOf<[F16, I16]>>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs, "::mlir::Type":$format), [{
      ::llvm::SmallVector<::mlir::Type> types(2, $_builder.getF16Type());
      if (inputs.size() == 2)
        types = {$_builder.getI16Type()};
      build($_builder, $_state, types, inputs, format);
    }]>];
  let assemblyFormat =
      "$format $inputs attr-dict `:` functional-type($inputs, $outputs)";
  let extraClassDeclaration = [{
    bool packs() { return getInputs().size() == 2; }
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Debugging and the user's assembly
//===----------------------------------------------------------------------===//

def Hw_PrintOp : Hw_Op<"print", [AttrSizedOperandSegments]> {
  let summary = "vprintf";
  let description = [{
    Prints up to 32 scalars. `format` is printf's, with flags, width and
    precision: `%d %i %u %x` take i32, and i64 after `ll`; `%f %e %g` take f32
    or f64; `%p` takes a pointer or i64. Write `%%` for each `%` in a user's
    text. No newline is added.

    ```mlir
    hw.print "x = %d\0A"(%x : i32) if %owner
    ```
  }];
  let arguments = (ins StrAttr:$format,
                       Variadic<AnyTypeOf<[I32, I64, F32, F64,
                                           LLVM_AnyPointer]>>:$args,
                       Optional<I1>:$pred);
  let assemblyFormat =
      "$format (`` `(` $args^ `:` type($args) `)`)? (`if` $pred^)? attr-dict";
  let hasVerifier = 1;
}

def Hw_AssertFailOp : Hw_Op<"assert_fail"> {
  let summary = "__assertfail";
  let description = [{
    Stops the kernel where `pred` is true, and reports `message`, which is plain
    text, with the op's location.

    ```mlir
    hw.assert_fail "index out of range" if %outside
    ```
  }];
  let arguments = (ins StrAttr:$message, Optional<I1>:$pred);
  let assemblyFormat = "$message (`if` $pred^)? attr-dict";
}

def Hw_ExpectOp : Hw_Op<"expect"> {
  let summary = "A promise that the generated code relies on";
  let description = [{
    Where `condition` is false, the simulator reports the access at `address`
    with `message`. On a GPU the op, and whatever only it needs, costs nothing.

    ```mlir
    hw.expect %consecutive at %address, "it promised consecutive addresses"
    ```
  }];
  let arguments = (ins I1:$condition, Hw_GlobalPtr:$address, StrAttr:$message);
  let assemblyFormat = "$condition `at` $address `,` $message attr-dict";
}

def Hw_UserAsmOp : Hw_Op<"user_asm", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The user's inline PTX";
  let description = [{
    `asm_text` and `constraints` are in LLVM's notation. The verifier refuses
    whatever LLVM's back end would: there is one constraint for each result and
    operand, each names a register class of that value's width, and the text
    mentions only those. The simulator cannot run this op.

    ```mlir
    %y = hw.user_asm "brev.b32 $0, $1;", "=r,r"(%x) {pure} : (i32) -> i32
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$asm_text,
                       StrAttr:$constraints, UnitAttr:$pure);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $asm_text `,` $constraints `` `(` $inputs `)` attr-dict `:`
    functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}

#endif // TEGULA_DIALECT_HW_HWINSTRUCTIONS_TD
