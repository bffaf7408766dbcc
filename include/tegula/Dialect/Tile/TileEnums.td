//===- TileEnums.td - The options of memory accesses -------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_TILE_TILEENUMS_TD
#define TEGULA_DIALECT_TILE_TILEENUMS_TD

include "mlir/IR/EnumAttr.td"

def Tile_Ordering : I32Enum<"Ordering", "memory ordering", [
  I32EnumCase<"Relaxed", 0, "relaxed">,
  I32EnumCase<"Acquire", 1, "acquire">,
  I32EnumCase<"Release", 2, "release">,
  I32EnumCase<"AcqRel", 3, "acq_rel">
]> {
  let cppNamespace = "::tegula::tile";
}

// A program, a device, or all devices and the host.
def Tile_MemoryScope : I32Enum<"MemoryScope", "the threads for which an ordering holds", [
  I32EnumCase<"Cta", 0, "cta">,
  I32EnumCase<"Gpu", 1, "gpu">,
  I32EnumCase<"Sys", 2, "sys">
]> {
  let cppNamespace = "::tegula::tile";
}

def Tile_AtomicKind : I32Enum<"AtomicKind", "atomic operation", [
  I32EnumCase<"Add", 0, "add">,
  I32EnumCase<"FAdd", 1, "fadd">,
  I32EnumCase<"And", 2, "and">,
  I32EnumCase<"Or", 3, "or">,
  I32EnumCase<"Xor", 4, "xor">,
  I32EnumCase<"Max", 5, "max">,
  I32EnumCase<"Min", 6, "min">,
  I32EnumCase<"UMax", 7, "umax">,
  I32EnumCase<"UMin", 8, "umin">,
  I32EnumCase<"FMax", 9, "fmax">,
  I32EnumCase<"FMin", 10, "fmin">,
  I32EnumCase<"Xchg", 11, "xchg">
]> {
  let cppNamespace = "::tegula::tile";
}

// PTX's cache operators.
def Tile_LoadCache : I32Enum<"LoadCache", "cache operator of a load", [
  I32EnumCase<"Ca", 0, "ca">,
  I32EnumCase<"Cg", 1, "cg">,
  I32EnumCase<"Cv", 2, "cv">
]> {
  let cppNamespace = "::tegula::tile";
}

def Tile_StoreCache : I32Enum<"StoreCache", "cache operator of a store", [
  I32EnumCase<"Wb", 0, "wb">,
  I32EnumCase<"Cg", 1, "cg">,
  I32EnumCase<"Cs", 2, "cs">,
  I32EnumCase<"Wt", 3, "wt">
]> {
  let cppNamespace = "::tegula::tile";
}

def Tile_Eviction : I32Enum<"Eviction", "eviction priority", [
  I32EnumCase<"First", 0, "first">,
  I32EnumCase<"Last", 1, "last">
]> {
  let cppNamespace = "::tegula::tile";
}

#endif // TEGULA_DIALECT_TILE_TILEENUMS_TD
