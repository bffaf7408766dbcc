//===- ThreadOps.td - One thread's instructions ------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADOPS_TD
#define TEGULA_DIALECT_THREAD_THREADOPS_TD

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

//===----------------------------------------------------------------------===//
// Loads, stores and atomics
//===----------------------------------------------------------------------===//

def Thread_LoadOp : Thread_Op<"load", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "ld.global";
  let description = [{
    Loads 1, 2 or 4 consecutive words of one type, at most 16 bytes in all,
    from an address aligned to their total size. Where `pred` is false the
    results are `fill`, or unspecified without it. A volatile load is
    `ld.acquire.sys`, so that what is read after waiting on a flag is fresh.

    ```mlir
    %w:2 = thread.load %p if %mask else(%zero, %zero : i32, i32) -> i32, i32
    ```
  }];
  let arguments = (ins Thread_GlobalPtr:$address, Optional<I1>:$pred,
                       Variadic<Thread_Word>:$fill,
                       OptionalAttr<Tile_LoadCacheAttr>:$cache,
                       OptionalAttr<Tile_EvictionAttr>:$evict,
                       UnitAttr:$is_volatile);
  let results = (outs Variadic<Thread_Word>:$words);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$word, "unsigned":$count,
                   "::mlir::Value":$address, CArg<"::mlir::Value", "{}">:$pred,
                   CArg<"::mlir::ValueRange", "{}">:$fill), [{
      build($_builder, $_state, ::llvm::SmallVector<::mlir::Type>(count, word),
            address, pred, fill, /*cache=*/nullptr, /*evict=*/nullptr,
            /*is_volatile=*/false);
    }]>];
  let assemblyFormat = [{
    $address (`if` $pred^)? (`else` `(` $fill^ `:` type($fill) `)`)? attr-dict
    `->` type($words)
  }];
  let hasVerifier = 1;
}

def Thread_StoreOp : Thread_Op<"store", [AttrSizedOperandSegments,
                                 MemoryEffects<[MemWrite]>]> {
  let summary = "st.global or st.shared";
  let description = [{
    Stores words under the rules of `thread.load`. Cache hints apply to global
    memory only. `continues` tells the simulator's race check that the op belongs
    to the same `tile.store` as the store before it.

    ```mlir
    thread.store %p[%a, %b] if %mask : !llvm.ptr<1>, i32, i32
    ```
  }];
  let arguments = (ins Thread_MemoryPtr:$address, Variadic<Thread_Word>:$words,
                       Optional<I1>:$pred,
                       OptionalAttr<Tile_StoreCacheAttr>:$cache,
                       OptionalAttr<Tile_EvictionAttr>:$evict,
                       UnitAttr:$continues);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$address, "::mlir::ValueRange":$words,
                   CArg<"::mlir::Value", "{}">:$pred), [{
      build($_builder, $_state, address, words, pred, /*cache=*/nullptr,
            /*evict=*/nullptr, /*continues=*/false);
    }]>];
  let assemblyFormat = [{
    $address `[` $words `]` (`if` $pred^)? attr-dict `:`
    qualified(type($address)) `,` type($words)
  }];
  let hasVerifier = 1;
}

def Thread_AtomicOp : Thread_Op<"atomic", [AttrSizedOperandSegments]> {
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
    %old = thread.atomic add acq_rel gpu %p[%one] : !llvm.ptr<1>, i32 -> i32
    ```
  }];
  let arguments = (ins Thread_MemoryPtr:$address, Variadic<Thread_AtomicValue>:$values,
                       Optional<I1>:$pred,
                       Tile_AtomicKindAttr:$kind,
                       Tile_OrderingAttr:$sem, Tile_MemoryScopeAttr:$scope);
  let results = (outs Variadic<Thread_AtomicValue>:$old);
  let assemblyFormat = [{
    `` $kind `` $sem `` $scope
    $address `[` $values `]` (`if` $pred^)? attr-dict `:`
    qualified(type($address)) `,` type($values) (`->` type($old)^)?
  }];
  let hasVerifier = 1;
}

def Thread_AtomicCASOp : Thread_Op<"atomic_cas", [
    AllTypesMatch<["expected", "value", "old"]>]> {
  let summary = "atom.cas";
  let description = [{
    Stores `value` if memory holds `expected`. The result is what memory held,
    unspecified where `pred` is false.

    ```mlir
    %old = thread.atomic_cas acquire gpu %p, %zero, %one : !llvm.ptr<1>, i32
    ```
  }];
  let arguments = (ins Thread_MemoryPtr:$address,
                       AnyTypeOf<[I16, I32, I64]>:$expected,
                       AnyTypeOf<[I16, I32, I64]>:$value, Optional<I1>:$pred,
                       Tile_OrderingAttr:$sem, Tile_MemoryScopeAttr:$scope);
  let results = (outs AnyTypeOf<[I16, I32, I64]>:$old);
  let assemblyFormat = [{
    `` $sem `` $scope
    $address `,` $expected `,` $value (`if` $pred^)? attr-dict `:`
    qualified(type($address)) `,` type($old)
  }];
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

def Thread_CpAsyncOp : Thread_Op<"cp_async", [AttrSizedOperandSegments]> {
  let summary = "cp.async";
  let description = [{
    Starts to copy `bytes` (4, 8 or 16) from global to shared memory, both
    aligned to that size. Only the first `source_bytes` are read, and the rest
    become zero. The copy ends at the `nvvm.cp.async.wait.group` of its group,
    or signals through `nvvm.cp.async.mbarrier.arrive`. Unlike
    `nvvm.cp.async.shared.global`, it takes a predicate.

    ```mlir
    thread.cp_async %shared, %global, 16 reading %size
    ```
  }];
  let arguments = (ins Thread_SharedPtr:$destination, Thread_GlobalPtr:$source,
                       Optional<I32>:$source_bytes, Optional<I1>:$pred,
                       I32Attr:$bytes);
  let assemblyFormat = [{
    $destination `,` $source `,` $bytes (`reading` $source_bytes^)?
    (`if` $pred^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Thread_TensorMapOp : Thread_Op<"tensor_map", [AttrSizedOperandSegments]> {
  let summary = "tensormap.replace, in global memory that the thread owns";
  let description = [{
    Encodes a tensor map for the thread's own TMA loads, and gives its address.
    The map lasts until the op runs again, which first waits until earlier loads
    have read it. `pred` may hold in only one thread of a block.

    The operands are those of a `#hw.tensor_map`. If an extent is not positive,
    every load must start at 1 or later along that dimension. If TMA cannot take
    the address or a stride, a load from the map faults, and the op does not.

    ```mlir
    %map = thread.tensor_map %address shape [%m, %n] strides [%bytes] if %leader
             {box = tensor<128x64xf16>, swizzle = 128 : i32}
    ```
  }];
  let arguments = (ins Thread_GlobalPtr:$address, Variadic<I32>:$shape,
                       Variadic<I64>:$strides, I1:$pred,
                       TypeAttrOf<AnyStaticShapeTensor>:$box, I32Attr:$swizzle,
                       UnitAttr:$nan_fill);
  let results = (outs Thread_PointerIn<0, "generic">:$map);
  let assemblyFormat = [{
    $address `shape` ` ` `[` $shape `]` `strides` ` ` `[` $strides `]`
    `if` $pred attr-dict
  }];
  let hasVerifier = 1;
}

def Thread_MBarrierArriveOp : Thread_Op<"mbarrier_arrive"> {
  let summary = "mbarrier.arrive";
  let description = [{
    Arrives at `barrier`, and releases this thread's earlier accesses.
    `nvvm.mbarrier.arrive` takes no predicate, and so would need a branch.

    ```mlir
    thread.mbarrier_arrive %barrier if %leader
    ```
  }];
  let arguments = (ins Thread_SharedPtr:$barrier, Optional<I1>:$pred);
  let assemblyFormat = "$barrier (`if` $pred^)? attr-dict";
}

def Thread_MBarrierWaitOp : Thread_Op<"mbarrier_wait"> {
  let summary = "A loop around mbarrier.try_wait.parity";
  let description = [{
    Waits until the current phase's parity differs from `parity` (0 or 1), and
    acquires what the phase before it released. On a fresh barrier, waiting for
    parity 1 returns at once. Unlike `nvvm.mbarrier.try_wait.parity`, it needs no
    time limit, and exists on sm_80 too.

    ```mlir
    thread.mbarrier_wait %barrier, %parity
    ```
  }];
  let arguments = (ins Thread_SharedPtr:$barrier, I32:$parity, Optional<I1>:$pred);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$barrier, "::mlir::Value":$parity), [{
      build($_builder, $_state, barrier, parity, ::mlir::Value());
    }]>];
  let assemblyFormat = "$barrier `,` $parity (`if` $pred^)? attr-dict";
}

//===----------------------------------------------------------------------===//
// Clusters
//===----------------------------------------------------------------------===//

def Thread_RemoteArriveOp : Thread_Op<"remote_arrive"> {
  let summary = "mapa and mbarrier.arrive.expect_tx.shared::cluster";
  let description = [{
    Arrives at the mbarrier that lies where `barrier` does, but in the block of
    the cluster that has this `rank`, and makes its phase wait for `bytes` more.
    That block must wait for the phase before it ends.

    ```mlir
    thread.remote_arrive %barrier in %rank expecting 16 if %leader
    ```
  }];
  let arguments = (ins Thread_SharedPtr:$barrier, I32:$rank,
                       ConfinedAttr<I32Attr, [IntNonNegative,
                                              IntMaxValue<1048575>]>:$bytes,
                       Optional<I1>:$pred);
  let assemblyFormat =
      "$barrier `in` $rank `expecting` $bytes (`if` $pred^)? attr-dict";
}

def Thread_RemoteStoreOp : Thread_Op<"remote_store"> {
  let summary = "mapa and st.async.shared::cluster";
  let description = [{
    Starts to store a word in the block of the cluster that has this `rank`, and
    counts its four bytes at that block's mbarrier when it has landed. The
    pointers say where the two lie, as if in the thread's own block.

    ```mlir
    thread.remote_store %address[%word] in %rank signalling %barrier
    ```
  }];
  let arguments = (ins Thread_SharedPtr:$address, I32:$word, I32:$rank,
                       Thread_SharedPtr:$barrier, Optional<I1>:$pred);
  let assemblyFormat = [{
    $address `[` $word `]` `in` $rank `signalling` $barrier (`if` $pred^)?
    attr-dict
  }];
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def Thread_MmaOp : Thread_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "mma.sync.aligned.m16n8k*.row.col";
  let description = [{
    A warp computes `a * b + accumulators` on fragments laid out as in the PTX
    ISA. K spans 32 bytes. The element types are both f16, both bf16, both tf32
    (which may be written f32; the low 13 bits are ignored), both i8, or any two
    of f8E4M3FN and f8E5M2 (sm_89 and later). i8 accumulates in i32, and the
    others in f32. f64 times f64 accumulates in f64; each element of `a` and `b`
    then takes two words, the low one first.

    ```mlir
    %d:4 = thread.mma bf16[%a0, %a1, %a2, %a3], bf16[%b0, %b1],
                  [%c0, %c1, %c2, %c3] : 4 x f32
    ```
  }];
  let arguments = (ins Variadic<I32>:$a, Variadic<I32>:$b,
                       Variadic<Thread_Sum>:$accumulators, TypeAttr:$a_type,
                       TypeAttr:$b_type);
  let results = (outs Variadic<Thread_Sum>:$outputs);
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

def Thread_WgmmaOp : Thread_Op<"wgmma", [AttrSizedOperandSegments]> {
  let summary = "wgmma.mma_async.sync.aligned.m64n*k*";
  let description = [{
    A warpgroup starts to compute `a * b + accumulators`, or `a * b` without
    accumulators. `b` is a shared-memory descriptor, and `a` is a descriptor or
    four registers. N is twice the number of results. K and the element types
    are as in `thread.mma`. An operand in shared memory is K-major unless it is
    marked transposed, which needs 16-bit elements.

    Until a `thread.wgmma_wait` has ended the op and carried its results through,
    they may only become the accumulators of another `thread.wgmma`, and the
    operands in shared memory must not change.

    ```mlir
    %d:4 = thread.wgmma f16[%a : i64], f16[%b], [%c0, %c1, %c2, %c3] : 4 x f32
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[I32, I64]>>:$a, I64:$b,
                       Variadic<Thread_Register>:$accumulators, TypeAttr:$a_type,
                       TypeAttr:$b_type, UnitAttr:$transpose_a,
                       UnitAttr:$transpose_b);
  let results = (outs Variadic<Thread_Register>:$outputs);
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

def Thread_WgmmaFenceOp : Thread_Op<"wgmma_fence"> {
  let summary = "wgmma.fence.sync.aligned";
  let description = [{
    Orders this thread's register accesses before later `thread.wgmma`. The results
    equal `inputs`: passing accumulators and A fragments through keeps LLVM from
    computing them after the fence.

    ```mlir
    %pinned:2 = thread.wgmma_fence[%c0, %c1] : f32, f32
    ```
  }];
  let arguments = (ins Variadic<Thread_Register>:$inputs);
  let results = (outs Variadic<Thread_Register>:$outputs);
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

def Thread_WgmmaWaitOp : Thread_Op<"wgmma_wait"> {
  let summary = "wgmma.wait_group.sync.aligned";
  let description = [{
    Waits until at most the `pending` newest committed groups of `thread.wgmma` are
    unfinished. The results equal `inputs`: passing accumulators through keeps
    LLVM from using them before the wait.

    ```mlir
    %done:2 = thread.wgmma_wait pending 0 [%d#0, %d#1] : f32, f32
    ```
  }];
  let arguments = (ins Variadic<Thread_Register>:$inputs,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let results = (outs Variadic<Thread_Register>:$outputs);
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

def Thread_ApproxOp : Thread_Op<"approx", [Pure]> {
  let summary = "An approximate f32 function";
  let description = [{
    `div` is `div.full.f32` and takes two operands. The other kinds take one,
    and are `<kind>.approx.f32`. With `ftz`, subnormal inputs and results become
    zero, which saves the instructions that scale them; `tanh` has no such form.

    ```mlir
    %y = thread.approx ex2 %x {ftz}
    ```
  }];
  let arguments = (ins Thread_ApproxKindAttr:$kind,
                       Variadic<F32>:$inputs, UnitAttr:$ftz);
  let results = (outs F32:$result);
  let assemblyFormat = "`` $kind $inputs attr-dict";
  let hasVerifier = 1;
}

def Thread_CvtIntOp : Thread_Op<"cvt_int", [Pure]> {
  let summary = "cvt.rzi.s32.f32 or cvt.rzi.u32.f32";
  let description = [{
    Rounds toward zero and saturates, and NaN becomes 0. `llvm.fptosi.sat` means
    the same, but takes seven instructions.

    ```mlir
    %n = thread.cvt_int %x {is_unsigned}
    ```
  }];
  let arguments = (ins F32:$src, UnitAttr:$is_unsigned);
  let results = (outs I32:$result);
  let assemblyFormat = "$src attr-dict";
}

def Thread_CvtFp8Op : Thread_Op<"cvt_fp8", [Pure]> {
  let summary = "cvt to or from e4m3x2 or e5m2x2 (sm_89 and later)";
  let description = [{
    Packs two f32 or two f16 into an i16, the first in the low byte, or unpacks
    an i16 into two f16. Packing rounds to nearest even, keeps NaN, and
    saturates everything else, infinity too, to the largest finite value.

    ```mlir
    %pair = thread.cvt_fp8 f8E4M3FN %x, %y : (f32, f32) -> i16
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

def Thread_PrintOp : Thread_Op<"print", [AttrSizedOperandSegments]> {
  let summary = "vprintf";
  let description = [{
    Prints up to 32 scalars. `format` is printf's, with flags, width and
    precision: `%d %i %u %x` take i32, and i64 after `ll`; `%f %e %g` take f32
    or f64; `%p` takes a pointer or i64. Write `%%` for each `%` in a user's
    text. No newline is added.

    ```mlir
    thread.print "x = %d\0A"(%x : i32) if %owner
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

def Thread_ProbeValueOp : Thread_Op<"probe_value", [AttrSizedOperandSegments]> {
  let summary = "The thread's part of a value of the next thread.probe";
  let description = [{
    The value is number `position`, and has `extents`. `offsets` has coordinates
    for each element, which count from `origin`. Elements that lie outside the
    extents are dropped. Only the simulator does anything.

    ```mlir
    thread.probe_value 0 at [%lane](%a, %b : f32, f32)
        {extents = array<i32: 64>, offsets = array<i32: 0, 32>}
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>,
                                              IntMaxValue<1048575>]>:$position,
      Variadic<I32>:$origin,
      Variadic<AnyTypeOf<[I1, I8, I16, I32, I64, F16, BF16, F32, F64,
                          Thread_GlobalPtr]>>:$elements,
      DenseI32ArrayAttr:$extents, DenseI32ArrayAttr:$offsets);
  let assemblyFormat = [{
    $position `at` ` ` `[` $origin `]` `` `(` $elements `:` type($elements) `)`
    attr-dict
  }];
  let hasVerifier = 1;
}

def Thread_ProbeOp : Thread_Op<"probe"> {
  let summary = "Hands the values that threads have gathered to the host";
  let description = [{
    When `threads` threads have come here, the simulator passes on `id` and what
    their `thread.probe_value` ops gave. On a GPU the op does nothing.

    ```mlir
    thread.probe 3 threads 128
    ```
  }];
  let arguments = (ins I32Attr:$id,
      ConfinedAttr<I32Attr, [IntPositive]>:$threads);
  let assemblyFormat = "$id `threads` $threads attr-dict";
}

def Thread_AssertFailOp : Thread_Op<"assert_fail"> {
  let summary = "__assertfail";
  let description = [{
    Stops the kernel where `pred` is true, and reports `message`, which is plain
    text, with the op's location.

    ```mlir
    thread.assert_fail "index out of range" if %outside
    ```
  }];
  let arguments = (ins StrAttr:$message, Optional<I1>:$pred);
  let assemblyFormat = "$message (`if` $pred^)? attr-dict";
}

def Thread_ExpectOp : Thread_Op<"expect"> {
  let summary = "A promise that the generated code relies on";
  let description = [{
    Where `condition` is false, the simulator reports the access at `address`
    with `message`. On a GPU the op, and whatever only it needs, costs nothing.
    With `only_reads` the access is a load, and the report is only a warning.

    ```mlir
    thread.expect %consecutive at %address, "it promised consecutive addresses"
    ```
  }];
  let arguments = (ins I1:$condition, Thread_GlobalPtr:$address,
                       StrAttr:$message, UnitAttr:$only_reads);
  let assemblyFormat = "$condition `at` $address `,` $message attr-dict";
}

def Thread_UserAsmOp : Thread_Op<"user_asm", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The user's inline PTX";
  let description = [{
    `asm_text` and `constraints` are in LLVM's notation. The verifier refuses
    whatever LLVM's back end would: there is one constraint for each result and
    operand, each names a register class of that value's width, and the text
    mentions only those.

    ```mlir
    %y = thread.user_asm "brev.b32 $0, $1;", "=r,r"(%x) {pure} : (i32) -> i32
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

#endif // TEGULA_DIALECT_THREAD_THREADOPS_TD
