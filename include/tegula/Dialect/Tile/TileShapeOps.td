//===- TileShapeOps.td - Ops that make and rearrange tiles -*- tablegen -*-===//
//
// None of these constrains the layouts of its operands and result.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_TILE_SHAPE_OPS_TD
#define TEGULA_TILE_SHAPE_OPS_TD

include "tegula/Dialect/Tile/TileOpBase.td"

def Tile_RangeOp : Tile_Op<"range", [Pure]> {
  let summary = "Consecutive integers";
  let description = [{
    `result[i] = start + i`. The last value must fit in `i32`.

    ```mlir
    %i = tile.range 0 : tensor<80xi32>
    ```
  }];
  let arguments = (ins Tile_SignedI32Attr:$start);
  let results = (outs Tile_TileOf<[I32]>:$result);
  let assemblyFormat = "$start attr-dict `:` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_SplatOp : Tile_Op<"splat", [Pure,
    TypesMatchWith<"the source is the result's element", "result", "src",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile whose elements all equal one scalar";
  let description = [{
    ```mlir
    %limits = tile.splat %n : tensor<128xi32>
    ```
  }];
  let arguments = (ins Tile_Scalar:$src);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$src attr-dict `:` type($result)";
  let hasFolder = 1;
}

class Tile_RearrangeOp<string mnemonic, dag attributes = (ins)>
    : Tile_Op<mnemonic, [Pure, AllElementTypesMatch<["src", "result"]>]> {
  let arguments = !con((ins Tile_Tile:$src), attributes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasCanonicalizeMethod = 1;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_RearrangeOp<"broadcast"> {
  let summary = "Repeats a tile along dimensions of extent 1";
  let description = [{
    The rank and all other extents stay the same.

    ```mlir
    %rows = tile.broadcast %column : tensor<64x1xi32> -> tensor<64x80xi32>
    ```
  }];
}

def Tile_ReshapeOp : Tile_RearrangeOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    ```mlir
    %column = tile.reshape %i : tensor<64xi32> -> tensor<64x1xi32>
    ```
  }];
}

def Tile_PermuteOp
    : Tile_RearrangeOp<"permute", (ins DenseI32ArrayAttr:$order)> {
  let summary = "Reorders dimensions";
  let description = [{
    Dimension `i` of the result is dimension `order[i]` of the source.

    ```mlir
    %t = tile.permute %k [1, 0] : tensor<64x80xf16> -> tensor<80x64xf16>
    ```
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$src, "::llvm::ArrayRef<int32_t>":$order)>
  ];
  let assemblyFormat = [{
    $src $order attr-dict `:` type($src) `->` type($result)
  }];
}

def Tile_WindowOp
    : Tile_RearrangeOp<"window", (ins DenseI64ArrayAttr:$offsets)> {
  let summary = "Slices or pads a tile";
  let description = [{
    `result[i] = src[i + offsets]`, and all bits are zero where that lies
    outside the source. The result has the source's rank and any extents.
    Offsets may be negative; their magnitude is at most 2^30.

    ```mlir
    %right = tile.window %x [0, 64] : tensor<8x96xf32> -> tensor<8x32xf32>
    %padded = tile.window %y [-2] : tensor<4xf32> -> tensor<8xf32>
    ```
  }];
  let assemblyFormat = [{
    $src $offsets attr-dict `:` type($src) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Whether some element of the result lies outside the source.
    bool pads();
  }];
}

def Tile_ConvertLayoutOp : Tile_RearrangeOp<"convert_layout"> {
  let summary = "The same tile in another layout";
  let description = [{
    ```mlir
    %y = tile.convert_layout %x : tensor<64xf32, #a> -> tensor<64xf32, #b>
    ```
  }];
}

def Tile_GatherOp : Tile_Op<"gather",
    [Pure, AllElementTypesMatch<["src", "result"]>]> {
  let summary = "Picks elements along one axis by index";
  let description = [{
    For axis 1, `result[i, j] = src[i, indices[i, j]]`. Source and indices agree
    in every other extent. An index outside the source gives an unspecified
    value.

    ```mlir
    %y = tile.gather %x[%j] axis 1
        : tensor<4x64xf32>, tensor<4x8xi32> -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$src, Tile_TileOf<[Tile_Integer]>:$indices,
                       I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $src `[` $indices `]` `axis` $axis attr-dict
    `:` type($src) `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // TEGULA_TILE_SHAPE_OPS_TD
