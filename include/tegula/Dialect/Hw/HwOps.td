//===- HwOps.td - Shared memory and asynchronous tiles -----*- tablegen -*-===//

#ifndef TEGULA_DIALECT_HW_HWOPS_TD
#define TEGULA_DIALECT_HW_HWOPS_TD

include "tegula/Dialect/Hw/HwAttributes.td"
include "tegula/Dialect/Hw/HwTypes.td"
include "tegula/Dialect/Tile/TileOpBase.td"

def Hw_SharedMemory : Resource<"::tegula::hw::SharedMemory">;
defvar Hw_Allocate = MemAlloc<Hw_SharedMemory>;
defvar Hw_Read = MemRead<Hw_SharedMemory>;
defvar Hw_Write = MemWrite<Hw_SharedMemory>;

// The op reaches shared memory through the async proxy, which sees what threads
// wrote there only after a proxy fence.
def Hw_AsyncProxy : NativeOpTrait<"AsyncProxy"> {
  let cppNamespace = "::tegula::hw";
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

def Hw_StageOp : Hw_Op<"stage"> {
  let summary = "Puts a tile into a new buffer";
  let description = [{
    The tile may have any layout. The buffer never changes afterwards.

    ```mlir
    %b = hw.stage %t : tensor<64x64xf16>
           -> <tensor<64x64xf16>, order = [1, 0], swizzle = 128>
    ```
  }];
  let arguments = (ins Tile_Tile:$tile);
  let results = (outs Res<Hw_BufferType, "", [Hw_Allocate, Hw_Write]>:$buffer);
  let assemblyFormat = "$tile attr-dict `:` type($tile) `->` type($buffer)";
  let hasVerifier = 1;
}

def Hw_FetchOp : Hw_Op<"fetch"> {
  let summary = "Reads a buffer into registers";
  let description = [{
    The result may have any layout. `ldmatrix` is used where the two match.

    ```mlir
    %t = hw.fetch %b : <tensor<64x64xf16>, order = [1, 0], swizzle = 128>
           -> tensor<64x64xf16>
    ```
  }];
  let arguments = (ins Arg<Hw_BufferType, "", [Hw_Read]>:$buffer);
  let results = (outs Tile_Tile:$tile);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$buffer), [{
      build($_builder, $_state,
            ::llvm::cast<BufferType>(buffer.getType()).getTile(), buffer);
    }]>];
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($tile)";
  let hasVerifier = 1;
}

def Hw_ViewOp : Hw_Op<"view", [Pure]> {
  let summary = "The same bytes as a tile of another shape";
  let description = [{
    Transposes a buffer, or adds or drops dimensions of extent 1, at no cost.
    Both types must describe the same panels.

    ```mlir
    %v = hw.view %b : <tensor<32x64xf16>, order = [1, 0], swizzle = 128>
           -> <tensor<64x32xf16>, order = [0, 1], swizzle = 128>
    ```
  }];
  let arguments = (ins Hw_BufferType:$source);
  let results = (outs Hw_BufferType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Hw_BarrierOp : Hw_Op<"barrier"> {
  let summary = "Synchronizes the warps of the enclosing role";
  let description = [{
    Orders their earlier memory accesses before their later ones. With
    `within_warp`, each warp synchronizes its own lanes only.
  }];
  let arguments = (ins UnitAttr:$within_warp);
  let assemblyFormat = "(`within_warp` $within_warp^)? attr-dict";
}

def Hw_ProxyFenceOp : Hw_Op<"proxy_fence"> {
  let summary = "Shows a thread's writes of shared memory to `wgmma` and TMA";
  let description = [{
    With `global`, it also shows TMA what the thread has written to global
    memory, or has learned of by an acquire.
  }];
  let arguments = (ins UnitAttr:$global);
  let assemblyFormat = "(`global` $global^)? attr-dict";
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

def Hw_RingOp : Hw_Op<"ring"> {
  let summary = "A first-in, first-out queue of buffers";
  let description = [{
    Each of the `slots` holds one buffer of each type in `buffers`. A producer
    acquires the next free slot, starts copies into it and commits it. A
    consumer waits for the oldest committed slot, reads it and releases it.

    A `signalled` ring tracks its slots with mbarriers, so that its producer and
    its consumer can be different warps; it stands at the top of the kernel. Any
    other ring uses `cp.async` groups and needs barriers around it. A `bulk`
    ring is filled by TMA, and is always signalled.

    ```mlir
    %ring = hw.ring 3 x [!hw.buffer<...>, !hw.buffer<...>] {signalled, bulk}
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$slots,
                       TypeArrayAttr:$buffers, UnitAttr:$signalled,
                       UnitAttr:$bulk);
  let results = (outs Res<Hw_RingType, "", [Hw_Allocate]>:$ring);
  let assemblyFormat = "$slots `x` $buffers attr-dict";
  let extraClassDeclaration = [{
    /// Where buffer `index` starts within a slot. One past the last gives the
    /// distance between slots.
    unsigned getBufferOffset(unsigned index);
    unsigned getSlotBytes() { return getBufferOffset(getBuffers().size()); }
    unsigned getAlignment();
  }];
  let hasVerifier = 1;
}

class Hw_RingStepOp<string mnemonic> : Hw_Op<mnemonic> {
  let extraClassDeclaration = "RingOp getRingOp();";
  let extraClassDefinition = [{
    RingOp $cppClass::getRingOp() { return getRing().getDefiningOp<RingOp>(); }
  }];
  let hasVerifier = 1;
}

def Hw_RingAcquireOp : Hw_RingStepOp<"ring_acquire"> {
  let summary = "Waits until the next slot is free, and gives its buffers";
  let arguments = (ins Hw_RingType:$ring);
  let results = (outs Variadic<Hw_BufferType>:$buffers);
  let assemblyFormat = "$ring attr-dict `->` type($buffers)";
}

def Hw_RingCommitOp : Hw_RingStepOp<"ring_commit"> {
  let summary = "Hands the acquired slot on, to be full once its copies land";
  let arguments = (ins Hw_RingType:$ring);
  let assemblyFormat = "$ring attr-dict";
}

def Hw_RingWaitOp : Hw_RingStepOp<"ring_wait"> {
  let summary = "Waits until the next slot is full, and gives its buffers";
  let description = [{
    `pending` is the number of slots committed after that one. Only a ring that
    is not signalled needs to know.
  }];
  let arguments = (ins Hw_RingType:$ring,
                       DefaultValuedAttr<I32Attr, "0">:$pending);
  let results = (outs Variadic<Hw_BufferType>:$buffers);
  let assemblyFormat = "$ring attr-dict `->` type($buffers)";
}

def Hw_RingReleaseOp : Hw_RingStepOp<"ring_release"> {
  let summary = "Frees the oldest slot that the consumer holds";
  let description = [{
    Does nothing where `pred` is false. A `lagging` release leaves the consumer
    holding the slot that it waited for last, so a dot that reads only that one
    may stay in flight.
  }];
  let arguments = (ins Arg<Hw_RingType, "", [Hw_Read, MemWrite]>:$ring,
                       Optional<I1>:$pred, UnitAttr:$lagging);
  let assemblyFormat = "$ring (`if` $pred^)? attr-dict";
}

def Hw_CopyOp : Hw_Op<"copy", [Tile_AccessOpInterface, AttrSizedOperandSegments,
    OptionalTypesMatchWith<"mask has the pointers' shape and layout", "ptr",
                           "mask", "::tegula::tile::getMaskType($_self)">,
    OptionalTypesMatchWith<"count has the pointers' shape and layout", "ptr",
                           "count", "::tegula::tile::withElementType($_self, "
                           "::mlir::IntegerType::get($_self.getContext(), 32))">]> {
  let summary = "Starts to copy a tile into an acquired buffer, by `cp.async`";
  let description = [{
    Masked elements become zero. The vector axis is the buffer's fastest
    dimension, and a vector has at least four bytes. Its first element's `mask`
    holds for all of it, and its `count` says how many elements are read; the
    others become zero too. Nothing is written where `pred` is false.

    ```mlir
    hw.copy %ptrs, %mask to %b {vector_axis = 1 : i32, vector_width = 8 : i32}
      : tensor<64x64x!tile.ptr<f16>>, <tensor<64x64xf16>, ...>
    ```
  }];
  let arguments = !con(
    (ins Arg<Tile_TileOf<[Tile_PointerType]>, "", [MemRead<Tile_GlobalMemory>]>:$ptr,
         Arg<Hw_BufferType, "", [Hw_Write]>:$buffer, Optional<Tile_Mask>:$mask,
         Optional<Tile_TileOf<[I32]>>:$count, Optional<I1>:$pred),
    (ins OptionalAttr<I32Attr>:$vector_axis,
         OptionalAttr<I32Attr>:$vector_width));
  let assemblyFormat = [{
    $ptr (`,` $mask^)? (`reading` $count^)? `to` $buffer (`if` $pred^)? attr-dict
    `:` type($ptr) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

def Hw_BulkLoadOp : Hw_Op<"bulk_load", [Hw_AsyncProxy, AttrSizedOperandSegments,
    OptionalTypesMatchWith<"descriptor has the buffer's block", "buffer",
        "descriptor", "::tegula::tile::DescriptorType::get("
        "::llvm::cast<::tegula::hw::BufferType>($_self).getTile())">]> {
  let summary = "Starts to copy a block into an acquired buffer, by TMA";
  let description = [{
    The block starts at `offsets`, and may reach outside its array. That is
    either a `tensor`, whose map the launch encodes, or a `descriptor` that is
    marked `hw.encodes_map`.

    ```mlir
    hw.bulk_load [%i, %j] to %b {tensor = #hw.tensor<...>}
      : <tensor<64x64xf16>, ...>
    hw.bulk_load [%i, %j] to %b from %d : <tensor<64x64xf16>, ...>
    ```
  }];
  let arguments = (ins Arg<Hw_BufferType, "", [Hw_Write]>:$buffer,
                       Variadic<I32>:$offsets,
                       Optional<Tile_DescriptorType>:$descriptor,
                       OptionalAttr<Hw_GlobalTensorAttr>:$tensor);
  let assemblyFormat = [{
    ` ` `[` $offsets `]` `to` $buffer (`from` $descriptor^)? attr-dict
    `:` type($buffer)
  }];
  let hasVerifier = 1;
}

def Hw_StoreBufferOp : Hw_Op<"store_buffer"> {
  let summary = "The shared memory in which tiles wait for TMA to store them";
  let description = [{
    The warps form sets of `warps_per_set` neighbours, which never wait for each
    other. Each set has `slots` chunks of `chunk_bytes`, and fills one while TMA
    empties the others. allocate-shared chooses all three numbers.
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$warps_per_set,
                       OptionalAttr<I32Attr>:$chunk_bytes,
                       OptionalAttr<I32Attr>:$slots);
  let results = (outs Res<Hw_StoreBufferType, "", [Hw_Allocate]>:$store_buffer);
  let assemblyFormat = "attr-dict";
}

def Hw_BulkStoreOp : Hw_Op<"bulk_store", [
    TypesMatchWith<"base points to the tile's elements", "value", "base",
                   "::tegula::tile::PointerType::get("
                   "::mlir::getElementTypeOrSelf($_self))">]> {
  let summary = "Stores a tile by TMA, at some time before the kernel ends";
  let description = [{
    The tile may have any layout. It goes to `offsets` in `tensor`, and elements
    that fall outside are dropped. `base` is the pointer that the tensor starts
    at, and only tells the analyses which memory is written.

    ```mlir
    hw.bulk_store %t to %base[%i, %j] through %store_buffer
      {tensor = #hw.tensor<...>} : tensor<64x64xf16>
    ```
  }];
  let arguments = (ins Arg<Hw_StoreBufferType, "", [Hw_Write]>:$store_buffer,
                       Tile_Tile:$value,
                       Arg<Tile_PointerType, "", [Tile_Write]>:$base,
                       Variadic<I32>:$offsets, Hw_GlobalTensorAttr:$tensor);
  let assemblyFormat = [{
    $value `to` $base `[` $offsets `]` `through` $store_buffer attr-dict
    `:` type($value)
  }];
  let hasVerifier = 1;
}

def Hw_BulkWaitOp : Hw_Op<"bulk_wait"> {
  let summary = "Waits until the bulk stores that this thread started are written";
  let assemblyFormat = "attr-dict";
}

def Hw_StoreBufferFlushOp : Hw_Op<"store_buffer_flush"> {
  let summary = "Waits until TMA has read all chunks, so that the block may end";
  let arguments = (ins Hw_StoreBufferType:$store_buffer);
  let assemblyFormat = "$store_buffer attr-dict";
}

//===----------------------------------------------------------------------===//
// Warpgroups
//===----------------------------------------------------------------------===//

def Hw_AsyncDotOp : Hw_Op<"async_dot", [Hw_AsyncProxy,
    AllTypesMatch<["acc", "result"]>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Starts `acc + a * b` on the tensor cores, by `wgmma`";
  let description = [{
    `b` is a buffer, and `a` a buffer or a tile. M is a multiple of 64, N of 8,
    and K of 32 bytes. K is a buffer's fastest dimension, unless the elements
    have 16 bits. f32 operands are read as tf32.

    Until a `hw.dot_wait` has covered it, the op still reads its buffers, and
    its result may only be the accumulator of another `hw.async_dot`.

    ```mlir
    %r = hw.async_dot %a, %b, %acc : tensor<64x32xf16>,
           <tensor<32x128xf16>, order = [1, 0], swizzle = 128>
           -> tensor<64x128xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Hw_BufferType, Tile_Tile]>:$a,
                       Hw_BufferType:$b, Tile_TileOf<[F32, I32]>:$acc);
  let results = (outs Tile_TileOf<[F32, I32]>:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The shape and element type of `a`, wherever it is.
    ::mlir::RankedTensorType getLhsTile();
  }];
  let hasVerifier = 1;
}

def Hw_DotWaitOp : Hw_Op<"dot_wait", [AttrSizedOperandSegments,
    RangedTypesMatchWith<"results are the tiles", "tiles", "results",
                         "$_self">]> {
  let summary = "Waits for all but the last `pending` asynchronous dots";
  let description = [{
    `tiles` are results of the dots waited for, and come out ready for use.
    `buffers` are those that the dots read, whose life ends no earlier than here.

    ```mlir
    %ready = hw.dot_wait pending 0 (%r : tensor<64x128xf32>)
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$tiles,
                       Arg<Variadic<Hw_BufferType>, "", [Hw_Read, MemWrite]>:$buffers,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let results = (outs Res<Variadic<Tile_Tile>, "", [MemWrite]>:$results);
  let assemblyFormat = [{
    `pending` $pending (`(` $tiles^ `:` type($tiles) `)`)?
    (`reading` $buffers^ `:` type($buffers))? attr-dict
  }];
}

class Hw_TurnOp<string mnemonic> : Hw_Op<mnemonic> {
  let arguments = (ins OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative,
                                                  IntMaxValue<1>]>>:$only);
  let assemblyFormat = "(`only` $only^)? attr-dict";
}

def Hw_TakeTurnOp : Hw_TurnOp<"take_turn"> {
  let summary = "Waits until the other consumer warpgroup has passed the turn";
  let description = [{
    There must be exactly two consumer warpgroups. Turns set the pace, and order
    no memory. With `only`, just that warpgroup executes the op.
  }];
}

def Hw_PassTurnOp : Hw_TurnOp<"pass_turn"> {
  let summary = "Lets the other consumer warpgroup through one `hw.take_turn`";
}

def Hw_ProducerOp : Hw_Op<"producer", [NoTerminator, SingleBlock,
                                       NoRegionArguments]> {
  let summary = "A region that extra warps run beside the rest of the kernel";
  let description = [{
    The region has `tile.num_warps` warps of its own, with their own thread ids.
    It stands after the kernel's signalled rings and before all its other work,
    and meets the other warps only through those rings.

    ```mlir
    hw.producer attributes {tile.num_warps = 1 : i32} { ... }
    ```
  }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

#endif // TEGULA_DIALECT_HW_HWOPS_TD
