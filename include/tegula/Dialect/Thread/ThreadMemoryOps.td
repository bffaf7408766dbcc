//===- ThreadMemoryOps.td - Accesses and copies ------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADMEMORYOPS_TD
#define TEGULA_DIALECT_THREAD_THREADMEMORYOPS_TD

include "tegula/Dialect/Thread/ThreadOpBase.td"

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

#endif // TEGULA_DIALECT_THREAD_THREADMEMORYOPS_TD
