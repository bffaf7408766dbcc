//===- TileElementwiseOps.td - Elementwise tile ops --------*- tablegen -*-===//

#ifndef TEGULA_TILE_ELEMENTWISE_OPS_TD
#define TEGULA_TILE_ELEMENTWISE_OPS_TD

include "tegula/Dialect/Tile/TileOpBase.td"

class Tile_ElementwiseOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, [Tile_SameShapeAndLayout, Elementwise] # traits>;

class Tile_ConversionOp<string mnemonic, Type from, Type to,
                        dag attributes = (ins)>
    : Tile_ElementwiseOp<mnemonic, [Pure]> {
  let arguments = !con((ins from:$src), attributes);
  let results = (outs to:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasFolder = 1;
}

def Tile_CastOp : Tile_ConversionOp<"cast", Tile_Numbers, Tile_Numbers,
    (ins UnitAttr:$is_unsigned, UnitAttr:$toward_zero)> {
  let summary = "Converts to or from a floating-point type";
  let description = [{
    Defined for every input, and the same on every target.

    | To | Rounding | Out of range | NaN |
    |---|---|---|---|
    | an integer | toward zero | the nearest value of the type | 0 |
    | an 8-bit float | to nearest even | the nearest finite value, also for infinity | NaN |
    | another float | to nearest even | infinity | NaN |

    `is_unsigned` describes the integer side. `toward_zero` changes the rounding
    between two float types. Neither side is `i1`.

    ```mlir
    %h = tile.cast %x : tensor<64xf32> -> tensor<64xbf16>
    %f = tile.cast %n {is_unsigned} : i32 -> f32
    ```
  }];
  let hasVerifier = 1;
}

def Tile_PtrToIntOp : Tile_ConversionOp<"ptr_to_int", Tile_Pointers,
                                        Tile_ScalarOrTileOf<I64>> {
  let summary = "A pointer's address";
  let description = [{
    ```mlir
    %address = tile.ptr_to_int %p : !tile.ptr<f32> -> i64
    ```
  }];
}

def Tile_IntToPtrOp : Tile_ConversionOp<"int_to_ptr", Tile_ScalarOrTileOf<I64>,
                                        Tile_Pointers> {
  let summary = "A pointer to an address";
  let description = [{
    An address that is not visibly derived from a parameter may point anywhere.

    ```mlir
    %p = tile.int_to_ptr %address : i64 -> !tile.ptr<f32>
    ```
  }];
}

def Tile_PtrCastOp
    : Tile_ConversionOp<"ptr_cast", Tile_Pointers, Tile_Pointers> {
  let summary = "The same address with another pointee";
  let description = [{
    ```mlir
    %words = tile.ptr_cast %p : !tile.ptr<f16> -> !tile.ptr<i32>
    ```
  }];
}

def Tile_AddPtrOp : Tile_ElementwiseOp<"addptr",
    [Pure, AllTypesMatch<["ptr", "result"]>]> {
  let summary = "Advances pointers by a signed number of elements";
  let description = [{
    The result may lie outside any allocation, as long as no access uses it.

    ```mlir
    %q = tile.addptr %p, %i : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
    ```
  }];
  let arguments = (ins Tile_Pointers:$ptr,
                       Tile_ScalarOrTileOf<Tile_Index>:$offset);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = [{
    $ptr `,` $offset attr-dict `:` type($ptr) `,` type($offset)
  }];
  let hasFolder = 1;
}

def Tile_HintOp : Tile_ElementwiseOp<"hint",
    [Pure, AllTypesMatch<["src", "result"]>]> {
  let summary = "Its operand, with promises about the values";
  let description = [{
    Each attribute has one positive number for each dimension, or one for a
    scalar. Cut that dimension into runs, starting at index 0:

    - `contiguity`: within runs of this length, values count up by one
      (pointers by one element);
    - `constancy`: within runs of this length, values are equal;
    - `divisibility`: this divides the first value of every contiguous run,
      promised or proved (in bytes for pointers).

    Hints applied directly to one another count as one. Using the result of a
    false hint is undefined.

    ```mlir
    %j = tile.hint %i {contiguity = array<i64: 64>,
                       divisibility = array<i64: 64>} : tensor<64xi32>
    ```
  }];
  let arguments = (ins Tile_Value:$src,
                       OptionalAttr<DenseI64ArrayAttr>:$divisibility,
                       OptionalAttr<DenseI64ArrayAttr>:$contiguity,
                       OptionalAttr<DenseI64ArrayAttr>:$constancy);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$src attr-dict `:` type($src)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_ExternOp : Tile_ElementwiseOp<"extern", [Pure]> {
  let summary = "Calls a pure libdevice function on each element";
  let description = [{
    ```mlir
    %y = tile.extern "__nv_tanhf"(%x) : (tensor<64xf32>) -> tensor<64xf32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Value>:$args, StrAttr:$symbol);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $symbol `(` $args `)` attr-dict `:` functional-type($args, results)
  }];
  let hasVerifier = 1;
}

def Tile_InlineAsmOp : Tile_ElementwiseOp<"inline_asm", [
    DeclareOpInterfaceMethods<ConditionallySpeculatable>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs the user's PTX on groups of elements";
  let description = [{
    Each run takes `pack` elements of every operand and gives `pack` elements of
    every result. Which elements form a group is unspecified. Without `pure`,
    the text may read and write any memory.

    ```mlir
    %y = tile.inline_asm "brev.b32 $0, $1;", "=r,r"(%x) {pack = 1 : i32, pure}
        : (tensor<64xi32>) -> tensor<64xi32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Value>:$args, StrAttr:$asm_text,
                       StrAttr:$constraints,
                       ConfinedAttr<I32Attr, [IntPositive]>:$pack,
                       UnitAttr:$pure);
  let results = (outs Variadic<Tile_Value>:$results);
  let assemblyFormat = [{
    $asm_text `,` $constraints `(` $args `)` attr-dict
    `:` functional-type($args, $results)
  }];
}

#endif // TEGULA_TILE_ELEMENTWISE_OPS_TD
