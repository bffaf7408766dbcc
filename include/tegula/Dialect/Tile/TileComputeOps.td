//===- TileComputeOps.td - Ops that combine elements -------*- tablegen -*-===//

#ifndef TEGULA_TILE_COMPUTE_OPS_TD
#define TEGULA_TILE_COMPUTE_OPS_TD

include "tegula/Dialect/Tile/TileOpBase.td"

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "Matrix product, added to an accumulator";
  let description = [{
    `result = acc + a @ b`, for M x K and K x N operands of any extents, with an
    optional leading batch dimension. The order of the additions is unspecified,
    and the same in every run.

    | Operands | Accumulator |
    |---|---|
    | both `f16`, both `bf16`, both `f32`, or any two 8-bit floats | `f32` |
    | both `i8`, signed | `i32` |
    | both `f64` | `f64` |

    `tf32` allows `f32` operands to lose their low 13 bits. `engine` records the
    instruction that the compiler chose.

    ```mlir
    %d = tile.dot %a, %b, %c
        : tensor<64x20xf16>, tensor<20x80xf16> -> tensor<64x80xf32>
    ```
  }];
  let arguments = (ins
    Tile_TileOf<[Tile_Number]>:$a, Tile_TileOf<[Tile_Number]>:$b,
    Tile_TileOf<[Tile_Number]>:$acc, UnitAttr:$tf32,
    OptionalAttr<Tile_DotEngineAttr>:$engine);
  let results = (outs Tile_TileOf<[Tile_Number]>:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b, "::mlir::Value":$acc)>
  ];
  let assemblyFormat = [{
    $a `,` $b `,` $acc attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

class Tile_CombiningOp<string mnemonic> : Tile_Op<mnemonic,
    [RecursiveMemoryEffects, RecursivelySpeculatable, SingleBlock]> {
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $srcs `axis` $axis attr-dict `:` type($srcs) `->` type($results) $combiner
  }];
  let hasRegionVerifier = 1;
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_CombiningOp<"reduce"> {
  let summary = "Combines the elements along one axis";
  let description = [{
    The sources have one shape. The results lack the axis, so rank 1 gives
    scalars. The region takes one scalar of each source for the left side, then
    one of each for the right, and yields one of each. It must be associative
    and commutative, and needs no identity. The order of combination is
    unspecified, and the same in every run.

    ```mlir
    %sums = tile.reduce %x axis 1 : tensor<8x80xf32> -> tensor<8xf32> {
    ^bb0(%left: f32, %right: f32):
      %sum = arith.addf %left, %right : f32
      tile.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$srcs, I32Attr:$axis);
  let results = (outs Variadic<Tile_Value>:$results);
}

def Tile_ScanOp : Tile_CombiningOp<"scan"> {
  let summary = "Combines every prefix along one axis";
  let description = [{
    An inclusive scan, with a region like that of `tile.reduce`, which must be
    associative but need not be commutative. Its left side holds the elements
    that were visited earlier: lower indices, or higher ones with `reverse`.

    ```mlir
    %totals = tile.scan %x axis 0 : tensor<80xi32> -> tensor<80xi32> {
    ^bb0(%left: i32, %right: i32):
      %sum = arith.addi %left, %right : i32
      tile.yield %sum : i32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$srcs, I32Attr:$axis,
                       UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$results);
}

def Tile_YieldOp : Tile_Op<"yield",
    [Pure, Terminator, ParentOneOf<["ReduceOp", "ScanOp"]>]> {
  let summary = "Ends the region of a reduction or scan";
  let description = [{
    ```mlir
    tile.yield %value, %index : f32, i32
    ```
  }];
  let arguments = (ins Variadic<Tile_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure,
    OptionalTypesMatchWith<"mask has the source's shape and layout", "src",
                           "mask", "::tegula::tile::getMaskType($_self)">]> {
  let summary = "Counts how often each value occurs";
  let description = [{
    `result[v]` is the number of elements that equal `v` and whose mask is true.
    Values that have no bin are not counted.

    ```mlir
    %counts = tile.histogram %x, %inside : tensor<256xi32> -> tensor<10xi32>
    ```
  }];
  let arguments = (ins Tile_TileOf<[Tile_Integer]>:$src,
                       Optional<Tile_TileOf<[I1]>>:$mask);
  let results = (outs Tile_TileOf<[I32]>:$result);
  let assemblyFormat = [{
    $src (`,` $mask^)? attr-dict `:` type($src) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // TEGULA_TILE_COMPUTE_OPS_TD
