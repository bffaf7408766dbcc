//===- HardwarePasses.td - Fitting a kernel to a GPU -------*- tablegen -*-===//

#ifndef TEGULA_PASSES_HARDWAREPASSES_TD
#define TEGULA_PASSES_HARDWAREPASSES_TD

include "mlir/Pass/PassBase.td"

//===----------------------------------------------------------------------===//
// Schedule: when each op of a loop runs, and on which warps
//===----------------------------------------------------------------------===//

def BufferStores : Pass<"buffer-stores", "::mlir::func::FuncOp"> {
  let summary = "Sends the stores that TMA makes through the kernel's store buffer";
  let description = [{
    Each becomes a `hw.bulk_store`, and the kernel ends with a `hw.store_buffer_flush`.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def PlanLoads : Pass<"plan-loads", "::mlir::func::FuncOp"> {
  let summary = "Chooses the loads that run ahead, their slots, and who copies them";
  let description = [{
    Sets `hw.slots` on the loads in loops that can run ahead and feed a dot or
    stand in a loop with its own `tile.num_stages`, and on other wide ones if
    that costs few resident programs.

    Sets `hw.for_producer` where a loop asks for producer warps, and on TMA's
    loads if producers cost no resident program. A lone consumer warpgroup whose
    dots have 128 rows then gets a second.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def FitShared : Pass<"fit-shared", "::mlir::func::FuncOp"> {
  let summary = "Carries out the plan of buffers, and gives some up until it fits";
  let description = [{
    Runs the passes from buffer-loads to allocate-shared. If the result needs too
    much shared memory, it takes from the plan the slots that are missed least,
    and runs them again. Before a load loses its pipeline, computed operands are
    staged anew for each dot, so that they can share their memory.

    A kernel with producers and one resident program is first tried in a loop
    over its programs, and takes the grid's extents as parameters if that fits.
  }];
}

def BufferLoads : Pass<"buffer-loads", "::mlir::func::FuncOp"> {
  let summary = "Makes loads into copies through rings of buffers";
  let description = [{
    Takes the loads that TMA makes, and those that plan-loads gave slots:

    ```mlir
    %slot = hw.ring_acquire %ring
    hw.copy %ptrs to %slot
    hw.ring_commit %ring
    %full = hw.ring_wait %ring
    ...                           // the load's users
    hw.ring_release %ring
    ```

    That is correct as it stands. specialize-warps or pipeline-loops moves the
    first three ops ahead of the others.

    What a loop of dots only reads, such as a bias or a left operand, gets a
    buffer too if the loop needs the registers.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def SpecializeWarps : Pass<"specialize-warps", "::mlir::func::FuncOp"> {
  let summary = "Moves the filling of rings to warps of its own";
  let description = [{
    The rings marked `hw.for_producer` are filled in a `hw.producer` region,
    which repeats the kernel's loops and as much else as addresses depend on. It
    runs as far ahead as the rings allow, across the tiles of a persistent loop
    too.
  }];
}

def OverlapEpilogues : Pass<"overlap-epilogues", "::mlir::func::FuncOp"> {
  let summary = "Stores each tile of a persistent loop during the next one's dots";
  let description = [{
    Applies beside producers, to a loop whose inner loops only accumulate. Its
    stores are cut into pieces of columns, as many of which wait for the next
    tile as the registers hold.

    ```mlir
    scf.for ... { %r = scf.for ... { hw.async_dot }  tile.store %p, %r }
    // becomes
    scf.for ... iter_args(%held) {
      %r = scf.for ... {
        hw.async_dot
        scf.if %is_due { tile.store %q, %held } {hw.hidden}
      }
      scf.if %is_last { tile.store %p, %r }
      scf.yield %r
    }
    ```
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def PipelineLoops : Pass<"pipeline-loops", "::mlir::func::FuncOp"> {
  let summary = "Chooses each loop's schedule, checks it and writes it out";
  let description = [{
    A ring of n slots is filled n - 1 iterations ahead. A small tile, such as a
    mask or a load's indices, is read into registers an iteration before it is
    needed. The last dot of a chain, as in attention, starts an iteration late,
    together with the next first dot, if registers suffice.

    Two consumer warpgroups take turns at the dots of a loop that works on their
    results, so that one does that work while the other's dots run:

    ```mlir
    hw.take_turn
    %r = hw.async_dot ...
    hw.pass_turn
    ```
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def MulticastLoads : Pass<"multicast-loads", "::mlir::func::FuncOp"> {
  let summary = "Lets pairs of neighbouring programs share the operands of dots";
  let description = [{
    Marks a producer's loads `hw.multicast`, gives the kernel a
    `hw.cluster_size` of 2, and adds the producer's mailboxes to the end of
    shared memory. Nothing needs proof: the two producers compare their boxes as
    they run, and each loads for itself whatever differs.

    Unless `tile.multicast` asks for it, this is done only where rows that
    are not aligned would starve the dots, and only after a launch has refuted
    that they are aligned.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

//===----------------------------------------------------------------------===//
// Layouts: which thread holds which element
//===----------------------------------------------------------------------===//

def AssignLayouts : Pass<"assign-layouts", "::mlir::func::FuncOp"> {
  let summary = "Gives every tile a layout, once";
  let description = [{
    Tiles joined by elementwise ops and loops form groups. Each group takes the
    cheapest of the layouts that its dots, its memory accesses and its
    neighbours ask for. Index, pointer and mask expressions belong to no group,
    and are rebuilt in each layout that needs them. Where two layouts still
    meet, a `tile.convert_layout` is inserted, so this pass cannot fail.
  }];
}

//===----------------------------------------------------------------------===//
// Resources: shared memory and barrier ids
//===----------------------------------------------------------------------===//

def AllocateShared : Pass<"allocate-shared", "::mlir::func::FuncOp"> {
  let summary = "Gives buffers and scratch their places in shared memory";
  let description = [{
    Sets `hw.shared_offset` and `hw.shared_bytes` on each op that needs memory,
    and the total on the kernel. Memory is shared between ops whose lives do not
    overlap.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

//===----------------------------------------------------------------------===//
// Sync: waits, barriers and fences
//===----------------------------------------------------------------------===//

def PlaceWaits : Pass<"place-waits", "::mlir::func::FuncOp"> {
  let summary = "Waits for asynchronous dots as late as possible";
  let description = [{
    A `hw.dot_wait` goes before the first use of a dot's result, and lets younger
    dots run on. The release of a slot that a dot is reading moves down to the
    wait. A dot that only accumulates stays in flight around its loop.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

def InsertBarriers : Pass<"insert-barriers", "::mlir::func::FuncOp"> {
  let summary = "Orders the accesses of different threads";
  let description = [{
    Tracks the reads and writes since the last barrier, of shared and of global
    memory, and inserts a barrier before an access that conflicts with one. What
    threads write for `wgmma` to read is followed by a proxy fence.
  }];
  let dependentDialects = ["::tegula::hw::HwDialect"];
}

//===----------------------------------------------------------------------===//
// Lowering: from tiles to one thread's code
//===----------------------------------------------------------------------===//

def LowerToNvvm : Pass<"lower-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Turns tiles into the scalars that one thread holds";
  let description = [{
    The result is per-thread code in the `llvm` and `nvvm` dialects, with `thread`
    ops. Both the PTX back end and the simulator start from it.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::tegula::hw::HwDialect",
                           "::tegula::thread::ThreadDialect"];
}

#endif // TEGULA_PASSES_HARDWAREPASSES_TD
