//===- TileProgramOps.td - The grid, and debugging ---------*- tablegen -*-===//

#ifndef TEGULA_TILE_PROGRAM_OPS_TD
#define TEGULA_TILE_PROGRAM_OPS_TD

include "tegula/Dialect/Tile/TileOpBase.td"

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins
    ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "This program's place along one axis of the grid";
  let description = [{
    The result is at least 0 and less than `tile.num_programs`.

    ```mlir
    %row = tile.program_id 0
    ```
  }];
}

def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "The extent of one axis of the grid";
  let description = [{
    The result is at least 1.

    ```mlir
    %rows = tile.num_programs 0
    ```
  }];
}

def Tile_GridWaitOp : Tile_Op<"grid_wait", [MemoryEffects<[
    MemRead<Tile_GlobalMemory>, MemWrite<Tile_GlobalMemory>]>]> {
  let summary = "Waits until the kernels ahead in the stream have ended";
  let description = [{
    Later accesses are ordered after all of theirs. Only a `tile.dependent`
    kernel can start sooner than that. The compiler may wait earlier than this
    op stands, and never later.

    ```mlir
    tile.grid_wait
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_LaunchDependentsOp
    : Tile_Op<"launch_dependents", [MemoryEffects<[MemWrite]>]> {
  let summary = "Lets the next kernel in the stream start";
  let description = [{
    If that kernel is `tile.dependent`, it may start once every program of this
    one has passed the op or ended. The op orders no memory.

    ```mlir
    tile.launch_dependents
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_AssumeOp : Tile_Op<"assume", [MemoryEffects<[MemWrite]>]> {
  let summary = "Promises that a condition holds";
  let description = [{
    Behaviour is undefined if this op is reached with a false condition. The
    compiler learns from comparisons, from `x % c == 0`, and from conjunctions
    of these.

    ```mlir
    %positive = arith.cmpi sgt, %stride, %zero : i32
    tile.assume %positive
    ```
  }];
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
  let hasCanonicalizeMethod = 1;
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the kernel if any element is false";
  let description = [{
    The launch then fails with `message` and this op's location.

    ```mlir
    tile.assert %inside, "index out of range" : tensor<64xi1>
    ```
  }];
  let arguments = (ins Tile_Mask:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
  let hasCanonicalizeMethod = 1;
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints every element of its operands";
  let description = [{
    `prefix` is plain text, not a format. `is_signed` has one flag for each
    value. The order of the lines is unspecified.

    ```mlir
    tile.print "x"(%x) {is_signed = array<i32: 1>} : tensor<8xi32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Value>:$values, StrAttr:$prefix,
                       UnitAttr:$hex, DenseI32ArrayAttr:$is_signed);
  let assemblyFormat = [{
    $prefix `(` $values `)` attr-dict (`:` type($values)^)?
  }];
  let hasVerifier = 1;
}

def Tile_PrintfOp : Tile_Op<"printf", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints a formatted text for each element";
  let description = [{
    The values are all scalars, or all tiles of one shape and layout. `format`
    is that of `thread.print`, and takes one element of each value. The order of
    the texts is unspecified.

    ```mlir
    tile.printf "x[%d] = %g\0A"(%i, %x) : tensor<8xi32>, tensor<8xf32>
    ```
  }];
  let arguments =
      (ins Variadic<
           Tile_ScalarOrTileOf<AnyTypeOf<[I32, I64, F32, F64]>>>:$values,
          StrAttr:$format);
  let assemblyFormat = [{
    $format `(` $values `)` attr-dict (`:` type($values)^)?
  }];
  let hasVerifier = 1;
}

def Tile_ProbeOp : Tile_Op<"probe", [MemoryEffects<[MemWrite]>]> {
  let summary = "Hands whole values to whoever runs the simulator";
  let description = [{
    Calls the `probe` of `tegula_simulate_options` once for the program, with
    `id` and the values, each of which may have a shape and a layout of its own.
    It orders no memory accesses, and does nothing on a GPU.

    ```mlir
    tile.probe 3(%n, %x) : i32, tensor<8x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Value>:$values, I32Attr:$id);
  let assemblyFormat = "$id `` `(` $values `)` attr-dict (`:` type($values)^)?";
}

def Tile_BarrierOp : Tile_Op<"barrier", [MemoryEffects<[
    MemRead<Tile_GlobalMemory>, MemWrite<Tile_GlobalMemory>]>]> {
  let summary = "Waits for every thread of the program";
  let description = [{
    No memory access moves across it.

    ```mlir
    tile.barrier
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_TimerOp : Tile_Op<"timer", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Reads the device's clock, in nanoseconds";
  let description = [{
    The origin and the resolution are unspecified.

    ```mlir
    %now = tile.timer
    ```
  }];
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

#endif // TEGULA_TILE_PROGRAM_OPS_TD
