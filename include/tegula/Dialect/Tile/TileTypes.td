//===- TileTypes.td - Types, the layout, and constraints ---*- tablegen -*-===//

#ifndef TEGULA_TILE_TYPES_TD
#define TEGULA_TILE_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/CommonTypeConstraints.td"
include "mlir/IR/TensorEncoding.td"
include "tegula/Dialect/Tile/TileDialect.td"
include "tegula/Dialect/Tile/TileEnums.td"
include "tegula/Layout/DotEngine.td"

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer to global memory";
  let description = [{
    A 64-bit address of a number. The pointee is never `i1`: booleans are
    stored as `i8`.

    ```mlir
    !tile.ptr<bf16>
    ```
  }];
  let parameters = (ins "::mlir::Type":$pointee);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$pointee), [{
      return $_get(pointee.getContext(), pointee);
    }]>
  ];
  let assemblyFormat = "`<` $pointee `>`";
  let genVerifyDecl = 1;
}

def Tile_DescriptorType : TypeDef<Tile_Dialect, "Descriptor"> {
  let mnemonic = "descriptor";
  let summary = "tensor descriptor";
  let description = [{
    A strided array in global memory that is read and written a block at a time.

    ```mlir
    !tile.descriptor<tensor<128x64xf16>>
    ```
  }];
  let parameters = (ins "::mlir::RankedTensorType":$block);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::RankedTensorType":$block), [{
      return $_get(block.getContext(), block);
    }]>
  ];
  let assemblyFormat = "`<` $block `>`";
  let genVerifyDecl = 1;
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "Which thread holds which elements of a tile";
  let description = [{
    Round every extent up to a power of two and number the elements in
    row-major order. For each of the five bits of the lane id and each bit of
    the warp id, the layout names the one bit of that index which it selects,
    or 0 if threads that differ in it hold copies. Every other index bit selects
    a register.

    Here a thread holds four neighbours of a row, a warp covers two rows, and
    four warps cover eight:

    ```mlir
    tensor<8x64xf32, #tile.layout<lanes = [4, 8, 16, 32, 64], warps = [128, 256]>>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"uint32_t">:$lanes,
                        ArrayRefParameter<"uint32_t">:$warps);
  let assemblyFormat = [{
    `<` `lanes` `=` custom<IndexBits>($lanes) `,`
        `warps` `=` custom<IndexBits>($warps) `>`
  }];
  let genVerifyDecl = 1;
}

def Tile_OrderingAttr : EnumAttr<Tile_Dialect, Tile_Ordering, "ordering">;
def Tile_MemoryScopeAttr : EnumAttr<Tile_Dialect, Tile_MemoryScope, "scope">;
def Tile_AtomicKindAttr : EnumAttr<Tile_Dialect, Tile_AtomicKind, "atomic_kind">;
def Tile_LoadCacheAttr : EnumAttr<Tile_Dialect, Tile_LoadCache, "load_cache">;
def Tile_StoreCacheAttr : EnumAttr<Tile_Dialect, Tile_StoreCache, "store_cache">;
def Tile_EvictionAttr : EnumAttr<Tile_Dialect, Tile_Eviction, "eviction">;
def Tile_DotEngineAttr : EnumAttr<Tile_Dialect, Tegula_DotEngine, "engine"> {
  let cppNamespace = "::tegula::tile";
}

class Tile_TileOf<list<Type> elements>
    : RankedTensorOf<elements, [], "tile">;

class Tile_ScalarOrTileOf<Type element>
    : AnyTypeOf<[element, Tile_TileOf<[element]>],
                element.summary # ", or a tile of such">;

def Tile_Number : Type<CPred<"::tegula::tile::isNumber($_self)">, "number">;
def Tile_Scalar : Type<CPred<"::tegula::tile::isScalar($_self)">,
                       "number or pointer">;
def Tile_Index : AnyTypeOf<[I32, I64], "i32 or i64">;
def Tile_Integer : SignlessIntOfWidths<[8, 16, 32, 64]>;

def Tile_Tile : Tile_TileOf<[Tile_Scalar]>;
def Tile_Value : Tile_ScalarOrTileOf<Tile_Scalar>;
def Tile_Numbers : Tile_ScalarOrTileOf<Tile_Number>;
def Tile_Pointers : Tile_ScalarOrTileOf<Tile_PointerType>;
def Tile_Mask : Tile_ScalarOrTileOf<I1>;

#endif // TEGULA_TILE_TYPES_TD
