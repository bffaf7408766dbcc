//===- TileMemoryOps.td - Accesses to global memory --------*- tablegen -*-===//

#ifndef TEGULA_TILE_MEMORY_OPS_TD
#define TEGULA_TILE_MEMORY_OPS_TD

include "tegula/Dialect/Tile/TileOpBase.td"

class Tile_IsPointee<string name> : TypesMatchWith<
    name # " has the pointers' shape, layout and pointee", "ptr", name,
    "::tegula::tile::getPointeeType($_self)">;

def Tile_MaskMatches : OptionalTypesMatchWith<
    "mask has the pointers' shape and layout", "ptr", "mask",
    "::tegula::tile::getMaskType($_self)">;

defvar Tile_VectorPlan = (ins OptionalAttr<I32Attr>:$vector_axis,
                              OptionalAttr<I32Attr>:$vector_width);

def Tile_LoadOp : Tile_Op<"load", [
    AttrSizedOperandSegments, Tile_AccessOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    Tile_IsPointee<"result">, Tile_MaskMatches,
    OptionalTypesMatchWith<"other has the result's type", "ptr", "other",
                           "::tegula::tile::getPointeeType($_self)">]> {
  let summary = "Reads through pointers";
  let description = [{
    Where the mask is false, memory is not touched and the result is `other`,
    or unspecified if there is none. Elsewhere, an address that is misaligned or
    outside an allocation is undefined. A volatile load is never removed, merged
    or moved across another access.

    ```mlir
    %x = tile.load %p, %inside, %zero : tensor<64x!tile.ptr<f32>>
    ```
  }];
  let arguments = !con(
    (ins Tile_Pointers:$ptr, Optional<Tile_Mask>:$mask,
         Optional<Tile_Numbers>:$other,
         OptionalAttr<Tile_LoadCacheAttr>:$cache,
         OptionalAttr<Tile_EvictionAttr>:$evict, UnitAttr:$is_volatile),
    Tile_VectorPlan);
  let results = (outs Tile_Numbers:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$ptr, CArg<"::mlir::Value", "{}">:$mask,
                   CArg<"::mlir::Value", "{}">:$other)>
  ];
  let assemblyFormat = [{
    $ptr (`,` $mask^)? (`,` $other^)? attr-dict `:` type($ptr)
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store",
    [Tile_AccessOpInterface, Tile_IsPointee<"value">, Tile_MaskMatches]> {
  let summary = "Writes through pointers";
  let description = [{
    Where the mask is false, memory is not touched. Elsewhere, an address that
    is misaligned or outside an allocation is undefined. If several elements
    share an address, it is unspecified which one remains.

    ```mlir
    tile.store %p, %x, %inside : tensor<64x!tile.ptr<f32>>
    ```
  }];
  let arguments = !con(
    (ins Arg<Tile_Pointers, "", [Tile_Write]>:$ptr, Tile_Numbers:$value,
         Optional<Tile_Mask>:$mask,
         OptionalAttr<Tile_StoreCacheAttr>:$cache,
         OptionalAttr<Tile_EvictionAttr>:$evict),
    Tile_VectorPlan);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$ptr, "::mlir::Value":$value,
                   CArg<"::mlir::Value", "{}">:$mask)>
  ];
  let assemblyFormat = [{
    $ptr `,` $value (`,` $mask^)? attr-dict `:` type($ptr)
  }];
  let hasCanonicalizeMethod = 1;
}

def Tile_AtomicRMWOp : Tile_Op<"atomic_rmw", [
    Tile_AccessOpInterface, Tile_IsPointee<"value">, Tile_IsPointee<"result">,
    Tile_MaskMatches]> {
  let summary = "Atomically updates memory, and gives the old values";
  let description = [{
    Each element whose mask is true is applied exactly once, in an unspecified
    order. Where the mask is false, the result is unspecified. `fadd`, `fmax`
    and `fmin` take floats, `xchg` takes any number, and the rest take integers.

    ```mlir
    %old = tile.atomic_rmw fadd relaxed gpu %p, %x, %inside
        : tensor<64x!tile.ptr<f32>>
    ```
  }];
  let arguments = !con(
    (ins Arg<Tile_Pointers, "", [Tile_Read, Tile_Write]>:$ptr,
         Tile_Numbers:$value, Optional<Tile_Mask>:$mask,
         Tile_AtomicKindAttr:$kind,
         Tile_OrderingAttr:$sem, Tile_MemoryScopeAttr:$scope),
    Tile_VectorPlan);
  let results = (outs Tile_Numbers:$result);
  let assemblyFormat = [{
    `` $kind `` $sem `` $scope
    $ptr `,` $value (`,` $mask^)? attr-dict `:` type($ptr)
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def Tile_AtomicCASOp : Tile_Op<"atomic_cas", [
    Tile_IsPointee<"expected">, Tile_IsPointee<"value">,
    Tile_IsPointee<"result">]> {
  let summary = "Atomically compares and swaps, and gives the old values";
  let description = [{
    Writes `value` where memory has the same bits as `expected`. Elements have
    at least 16 bits.

    ```mlir
    %old = tile.atomic_cas acquire gpu %lock, %free, %taken : !tile.ptr<i32>
    ```
  }];
  let arguments = (ins Arg<Tile_Pointers, "", [Tile_Read, Tile_Write]>:$ptr,
                       Tile_Numbers:$expected, Tile_Numbers:$value,
                       Tile_OrderingAttr:$sem, Tile_MemoryScopeAttr:$scope);
  let results = (outs Tile_Numbers:$result);
  let assemblyFormat = [{
    `` $sem `` $scope
    $ptr `,` $expected `,` $value attr-dict `:` type($ptr)
  }];
  let hasVerifier = 1;
}

def Tile_MakeDescriptorOp
    : Tile_Op<"make_descriptor", [Pure, SameVariadicOperandSize]> {
  let summary = "Describes a strided array";
  let description = [{
    Strides count elements. An access through the result is undefined unless the
    last stride is 1, and the base and all other strides are multiples of 16
    bytes. With `nan_fill`, loads outside the shape give NaN instead of zero.

    ```mlir
    %d = tile.make_descriptor %p shape [%m, %n] strides [%pitch, %one]
        : !tile.ptr<f16> -> !tile.descriptor<tensor<128x64xf16>>
    ```
  }];
  let arguments = (ins Tile_PointerType:$base, Variadic<I32>:$shape,
                       Variadic<I64>:$strides, UnitAttr:$nan_fill);
  let results = (outs Tile_DescriptorType:$result);
  let assemblyFormat = [{
    $base `shape` ` ` `[` $shape `]` `strides` ` ` `[` $strides `]` attr-dict
    `:` qualified(type($base)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_DescriptorLoadOp : Tile_Op<"descriptor_load"> {
  let summary = "Reads one block of a described array";
  let description = [{
    The block starts at `offsets`, which may be negative. Elements outside the
    array's shape take the descriptor's fill value. The last offset must be a
    multiple of 16 bytes.

    ```mlir
    %x = tile.descriptor_load %d[%i, %j]
        : !tile.descriptor<tensor<128x64xf16>> -> tensor<128x64xf16>
    ```
  }];
  let arguments = (ins Arg<Tile_DescriptorType, "", [Tile_Read]>:$descriptor,
                       Variadic<I32>:$offsets);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $descriptor `[` $offsets `]` attr-dict
    `:` qualified(type($descriptor)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_DescriptorStoreOp : Tile_Op<"descriptor_store"> {
  let summary = "Writes one block of a described array";
  let description = [{
    The block starts at `offsets`. Elements outside the array's shape are
    dropped. The last offset must be a multiple of 16 bytes. `evict` is a hint,
    as for `tile.store`.

    ```mlir
    tile.descriptor_store %d[%i, %j], %x
        : !tile.descriptor<tensor<128x64xf16>>, tensor<128x64xf16>
    ```
  }];
  let arguments = (ins Arg<Tile_DescriptorType, "", [Tile_Write]>:$descriptor,
                       Tile_Tile:$value, Variadic<I32>:$offsets,
                       OptionalAttr<Tile_EvictionAttr>:$evict);
  let assemblyFormat = [{
    $descriptor `[` $offsets `]` `,` $value attr-dict
    `:` qualified(type($descriptor)) `,` type($value)
  }];
  let hasVerifier = 1;
}

#endif // TEGULA_TILE_MEMORY_OPS_TD
