//===- Passes.td - The compiler's passes -------------------*- tablegen -*-===//

#ifndef TEGULA_PASSES_PASSES_TD
#define TEGULA_PASSES_PASSES_TD

include "mlir/Pass/PassBase.td"

//===----------------------------------------------------------------------===//
// Simplify: target-independent work on the tiles as the kernel wrote them
//===----------------------------------------------------------------------===//

def CheckKernel : Pass<"check-kernel", "::mlir::ModuleOp"> {
  let summary = "Refuse IR that no front end emits, and kernels that are too large";
  let description = [{
    Layouts, `hw` ops and what the passes plan cannot be part of the input. The
    limits are on each thread's share of a tile, and on an estimate of each
    thread's code after unrolling. The pass changes nothing.
  }];
}

def KeepWaitingLoops : Pass<"keep-waiting-loops", "::mlir::func::FuncOp"> {
  let summary = "Make the loads of a loop that only waits volatile";
  let description = [{
    A `while` loop that only reads, and whose results go unused or whose trips
    are all alike, can be there only to wait for another program. The
    canonicalizer would remove it, or LLVM hoist its loads.

    ```mlir
    scf.while { %x = tile.load %flag  scf.condition(is_zero(%x)) }
    // becomes
    scf.while { %x = tile.load %flag {is_volatile}  scf.condition(is_zero(%x)) }
    ```
  }];
}

def UnrollLoops : Pass<"unroll-loops", "::mlir::func::FuncOp"> {
  let summary = "Unroll loops by their `tile.unroll` factor";
  let description = [{
    A second loop, which is not pipelined, runs the trips that are left over.

    A loop without dots that loads little is unrolled unasked: altogether if it
    has few trips, and else by 4, unless it has its own `num_stages`. Its loads
    then move to the top, as far as the stores allow.

    ```mlir
    scf.for %i = %c0 to %n step %c1 { A(%i) } {tile.unroll = 2 : i32}
    // becomes
    scf.for %i = %c0 to %even step %c2 { A(%i) A(%i + 1) }
    scf.for %i = %even to %n step %c1 { A(%i) } {tile.num_stages = 1 : i32}
    ```
  }];
}

def CountLoops : Pass<"count-loops", "::mlir::func::FuncOp"> {
  let summary = "Turns a `while` loop into a `for`, where it can count the trips";
  let description = [{
    Loads can run ahead only in a loop that is known to get that far. If scalars
    that do not depend on the loop's other work decide its exit, a second loop
    computes just those, and counts. This covers `break` too.

    ```mlir
    scf.while (%i) { scf.condition(%i < %n) } do { A(%i) yield %i + %step }
    // becomes
    %trips = scf.while (%i, %count) { ... }
    scf.for %t = %c0 to %trips iter_args(%i) { A(%i) yield %i + %step }
    ```
  }];
}

def CarryOffsets : Pass<"carry-offsets", "::mlir::func::FuncOp"> {
  let summary = "Make loops and branches carry a scalar offset instead of a tile";
  let description = [{
    Applies to a tile of pointers or integers whose elements all advance by the
    same amount, which may change from trip to trip. The tile then needs no
    layout of its own, and a pipeline can run ahead by advancing one scalar.
    A carried counter that keeps pace with the loop's index is replaced by that.

    ```mlir
    scf.for ... iter_args(%p = %start) { use(%p) yield %p + splat(%step) }
    // becomes
    scf.for ... iter_args(%k = %c0) { use(%start + splat(%k)) yield %k + %step }
    ```
  }];
}

def HoistInvariants : Pass<"hoist-invariants", "::mlir::func::FuncOp"> {
  let summary = "Moves invariant code out of loops";
  let description = [{
    Upstream's loop-invariant code motion, for every loop without `tile.no_licm`.
    Loads too leave a `for` loop that only reads, masked in case it never runs.
    A `tile.grid_wait` leaves every loop, so that it keeps no load from being
    pipelined. And a large store moves ahead of the reductions that it does not
    need, so that its tile does not wait in registers for their barriers.
  }];
}

//===----------------------------------------------------------------------===//
// Access: how each load and store reaches global memory
//===----------------------------------------------------------------------===//

def WeakenFacts : Pass<"weaken-facts", "::mlir::func::FuncOp"> {
  let summary = "Keeps only the divisibility of parameters that widens an access";
  let description = [{
    Lowers each parameter's `tile.divisibility` as far as no vector gets
    narrower, and finds how far it could rise before one gets wider. A remark
    gives both bounds. Launches between them share one binary.

    ```mlir
    func.func @add(%x: !tile.ptr<f32> {...}, %n: i32 {tile.divisibility = 16})
    // becomes, since a vector holds four elements,
    func.func @add(%x: !tile.ptr<f32> {...}, %n: i32 {tile.divisibility = 4})
    ```
  }];
}

def MaskWrappedRows : Pass<"mask-wrapped-rows", "::mlir::func::FuncOp"> {
  let summary = "Replaces a remainder by a mask where the rows that wrap are dead";
  let description = [{
    Matmuls often keep their loads in bounds by `i % m`, and store only the rows
    with `i < m`. If no other row's result depends on a wrapped one, the loads
    can mask those instead. They are then plain blocks, which TMA can copy. The
    same holds for `where(i < m, i, 0)`.

    ```mlir
    %a = tile.load %base + (%i % %m) * %stride
    // becomes
    %a = tile.load %base + %i * %stride, %i < %m
    ```
  }];
}

def AssumeSigns : Pass<"assume-signs", "::mlir::func::FuncOp"> {
  let summary = "Makes divisions unsigned where the launch can check the signs";
  let description = [{
    `(start + arange) % n` has runs of consecutive values only if `start` is not
    negative. Since integers wrap, that is rarely provable, but the launch can
    tell it from the grid and the arguments. Each such division of tiles gets a
    group of its own in `tile.assumptions`.

    ```mlir
    %r = arith.remsi %i, %n : tensor<128xi32>
    // becomes
    %r = arith.remui %i, %n : tensor<128xi32>
    ```
  }];
}

def VersionAlignments : Pass<"version-alignments", "::mlir::func::FuncOp"> {
  let summary = "Tests in the kernel whether a pointer from a table is aligned";
  let description = [{
    The launch knows nothing of a pointer that is made from an integer. Where a
    load in a loop would take whole vectors if it were a multiple of 16, the
    kernel tests that, and has a version for each answer.

    ```mlir
    %p = tile.int_to_ptr %n
    use(%p)
    // becomes
    scf.if %n_is_aligned { use(tile.hint %p) } else { use(%p) }
    ```
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

def VersionSigns : Pass<"version-signs", "::mlir::func::FuncOp"> {
  let summary = "Tests in the kernel a sign that the launch could not establish";
  let description = [{
    Where a load in a loop hinges on the sign of `start` in
    `(start + arange) % n`, and assume-signs has left the remainder signed, the
    kernel tests the sign first, and has a version for each answer.
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

def BoundOffsets : Pass<"bound-offsets", "::mlir::func::FuncOp"> {
  let summary = "Marks the 32-bit offsets that are far from wrapping";
  let description = [{
    The elements that a thread holds often differ by constants, which can become
    immediates in addresses unless the sum wraps. An offset that is proved, or
    checked by the launch, to be at least -2^30 is marked `tile.bounded`.
  }];
}

def SelectTma : Pass<"select-tma", "::mlir::func::FuncOp"> {
  let summary = "Finds the descriptor accesses that TMA can make";
  let description = [{
    The launch encodes tensor maps, so a descriptor's shape and strides must be
    sums of products of the kernel's parameters. A base that is not becomes two
    more coordinates, from its parameter. Such an access gets a descriptor marked
    `hw.tma_tensor`. Any other descriptor that serves a loop of loads is marked
    `hw.encodes_map`, and the kernel encodes it.

    The block must be a legal box. A store may precede a load of its memory only
    from outside the load's loop, before which a proxy fence and a barrier then
    stand. Only other stores by TMA may follow a store; those get a
    `hw.bulk_wait` if they may overlap it. A remark says why an access is left.
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect", "::tegula::hw::HwDialect"];
}

def ExpandDescriptors : Pass<"expand-descriptors", "::mlir::func::FuncOp"> {
  let summary = "Rewrite descriptor accesses as masked loads and stores";
  let description = [{
    The descriptor's promise of an aligned base and strides becomes hints, so
    the access moves 16 bytes at a time if the last offset and the last extent
    are known to be multiples of that. A store tests the extent if that is not
    known. Descriptors that select-tma has marked are left alone.

    ```mlir
    %x = tile.descriptor_load %d[%i, %j]
    // becomes
    %x = tile.load %pointers, %inside_shape, %fill
    ```
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

def ShrinkLoads : Pass<"shrink-loads", "::mlir::func::FuncOp"> {
  let summary = "Loads each address once, and repeats the values in registers";
  let description = [{
    Where addresses, mask and fill are constant over runs of a dimension, only
    the first of each run is loaded. Packed weights that are indexed by `k // 2`
    thus become a contiguous tile of half the size, and scales that are indexed
    by `k // 128` a single row.

    ```mlir
    %x = tile.load %p : tensor<64x!tile.ptr<i8>>
    // becomes
    %half = tile.load %q : tensor<32x!tile.ptr<i8>>
    %column = tile.reshape %half : tensor<32xi8> -> tensor<32x1xi8>
    %pairs = tile.broadcast %column : tensor<32x1xi8> -> tensor<32x2xi8>
    %x = tile.reshape %pairs : tensor<32x2xi8> -> tensor<64xi8>
    ```
  }];
}

def PlanAccesses : Pass<"plan-accesses", "::mlir::func::FuncOp"> {
  let summary = "Choose the axis and the vector width of each access";
  let description = [{
    `vector_axis` is the dimension along which addresses are most contiguous,
    or else closest. `vector_width` is the greatest power of two, up to 16
    bytes, that divides the extent, and such that every aligned run of so many
    elements is contiguous, aligned and under one mask value. A remark gives
    each tile access's width and what limited it.

    This is the last reader of `tile.hint` and `tile.assume`, and erases them.
    It also marks the parameters that may be written with `tile.written`.

    ```mlir
    %x = tile.load %p : tensor<64x80x!tile.ptr<f16>>
    // becomes
    %x = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : ...
    ```
  }];
}

def CheckBounds : Pass<"check-bounds", "::mlir::func::FuncOp"> {
  let summary =
      "Under `tile.check_bounds`, assert that accesses stay in bounds";
  let description = [{
    For each pointer parameter, in order, the kernel gains two i64 parameters:
    the first address of its storage, and the one past its end. An access whose
    pointer may have been made from an integer is not checked.

    The access is also masked, because it may be prefetched past its assertion
    or made by other threads. It keeps its planned width: a vector that starts
    inside a storage cannot fault.

    ```mlir
    %x = tile.load %p
    // becomes
    tile.assert %inside, "out-of-bounds load through 'x'"
    %x = tile.load %p, %inside
    ```
  }];
}

def RecognizeBlocks : Pass<"recognize-blocks", "::mlir::func::FuncOp"> {
  let summary = "Gives to TMA the loads through pointers that are plain blocks";
  let description = [{
    Takes the operands of `wgmma` that a loop loads, and other tiles of moderate
    size in such a loop. The addresses must be any scalar plus rows of one
    stride, which the launch can compute. The mask may bound each dimension from
    above or from below. The load becomes a descriptor's.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def SkipMasks : Pass<"skip-masks", "::mlir::func::FuncOp"> {
  let summary = "Branches around a select whose mask keeps everything";
  let description = [{
    In attention, only the last block of keys, or those on the diagonal, need
    their mask. A test of the mask's corners spares the others two instructions
    for each score.

    ```mlir
    %r = arith.select (%first + arange < %n), %scores, %fill
    // becomes
    %r = scf.if (%first + 63 < %n) { yield %scores } else { arith.select ... }
    ```
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

//===----------------------------------------------------------------------===//
// Dots: which instruction multiplies, and where its operands lie
//===----------------------------------------------------------------------===//

def SelectMma : Pass<"select-mma", "::mlir::func::FuncOp"> {
  let summary = "Chooses `wgmma`, `mma.sync` or FMA for each dot";
  let description = [{
    Sets each dot's `engine`, and widens fp8 operands where the tensor cores
    cannot read them.
  }];
}

def GuardPadding : Pass<"guard-padding", "::mlir::func::FuncOp"> {
  let summary = "Pads dots with zeros to whole tensor-core instructions";
  let description = [{
    A tensor-core instruction cannot skip elements, and padding holds garbage.
    So a dot's extents are rounded up, to the instruction and no further:

    ```mlir
    %a16 = tile.window %a [0, 0] : tensor<16x20xf16> -> tensor<16x32xf16>
    ```

    Every other consumer of padding guards itself when it is lowered, since only
    the layout tells which registers need it.
  }];
}

def StageOperands : Pass<"stage-operands", "::mlir::func::FuncOp"> {
  let summary = "Puts dot operands into swizzled shared memory";
  let description = [{
    An operand is staged where it is defined, so one that does not change in a
    loop stays resident, and a transposition becomes a `hw.view`. A left operand
    that the kernel computes stays in registers, unless warpgroups share its
    rows. `wgmma` dots become `hw.async_dot`; the others fetch their operands
    just before use.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

// The later stages, from Schedule to Lowering.
include "tegula/Passes/HardwarePasses.td"

#endif // TEGULA_PASSES_PASSES_TD
