//===- TileOpBase.td - What the tile ops share -------------*- tablegen -*-===//

#ifndef TEGULA_TILE_OP_BASE_TD
#define TEGULA_TILE_OP_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tegula/Dialect/Tile/TileTypes.td"

class Tile_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::tegula::tile";
}
def Tile_WithinLimits : Tile_Trait<"WithinLimits">;
def Tile_SameShapeAndLayout : Tile_Trait<"SameShapeAndLayout">;

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits # [Tile_WithinLimits]>;

def Tile_GlobalMemory : Resource<"::tegula::tile::GlobalMemory">;
defvar Tile_Read = MemRead<Tile_GlobalMemory>;
defvar Tile_Write = MemWrite<Tile_GlobalMemory>;

def Tile_SignedI32Attr : TypedSignlessIntegerAttrBase<
    I32, "int32_t", "32-bit signless integer attribute"> {
  let convertFromStorage = "static_cast<int32_t>($_self.getInt())";
}

def Tile_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::tegula::tile";
  let description = [{
    A masked access through pointers, which may move several elements at once.
    Along `vector_axis`, every aligned run of `vector_width` elements is
    contiguous in memory, is aligned to its size, and has one mask value.
  }];
  let methods = [
    InterfaceMethod<"The addresses.", "::mlir::Value", "getPtr">,
    InterfaceMethod<"The mask, or null.", "::mlir::Value", "getMask">,
    InterfaceMethod<"The dimension along which addresses are most contiguous.",
                    "std::optional<uint32_t>", "getVectorAxis">,
    InterfaceMethod<"The elements that one instruction may move.",
                    "std::optional<uint32_t>", "getVectorWidth">,
    InterfaceMethod<"Sets the axis.", "void", "setVectorAxis",
                    (ins "std::optional<uint32_t>":$axis)>,
    InterfaceMethod<"Sets the width.", "void", "setVectorWidth",
                    (ins "std::optional<uint32_t>":$width)>,
  ];
  let verify = "return ::tegula::tile::detail::verifyAccess($_op);";
}

#endif // TEGULA_TILE_OP_BASE_TD
