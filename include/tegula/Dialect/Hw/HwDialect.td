//===- HwDialect.td - The hw dialect -----------------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_HW_HWDIALECT_TD
#define TEGULA_DIALECT_HW_HWDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Hw_Dialect : Dialect {
  let name = "hw";
  let cppNamespace = "::tegula::hw";
  let summary = "Tiles in shared memory, asynchronous copies and dots, and roles";
  let description = [{
    The passes add these ops to a kernel's `tile` ops as they decide how the
    hardware will run it. Like those, they act on whole tiles, and all threads
    of a role execute them together. A role is a set of warps that run the same
    code: the producers in a `hw.producer` region, or the consumers around it.

    | Attribute | On | Meaning |
    |---|---|---|
    | `hw.simulated` | module | it will run in the simulator, which checks the user's hints |
    | `hw.promised` | access | only the user's hints say that its vectors are consecutive and under one mask |
    | `hw.tma_tensor` | `tile.make_descriptor` | TMA serves the descriptor, and the launch encodes a map of this tensor |
    | `hw.encodes_map` | `tile.make_descriptor` | TMA serves the descriptor's loads, and the op itself encodes their map |
    | `hw.tensor_map` | parameter of per-thread code | the tensor map that the launch encodes and passes |
    | `hw.copy_width` | `tile.load` | `cp.async` could copy vectors of this width, since the mask keeps the start of each |
    | `hw.slots` | load | the slots that plan-loads gives its ring |
    | `hw.for_producer` | load, `hw.ring` | producer warps are to fill the ring |
    | `hw.shared_offset`, `hw.shared_bytes` | any op | where its buffer or scratch memory starts, and its size |
    | `hw.shared_bytes` | kernel | the size of all its shared memory |
    | `hw.signal_offset` | `hw.ring` | where its mbarriers start |
    | `hw.cluster_size` | kernel | this many neighbours along axis 0 form a cluster, if it divides the grid's extent; otherwise each block is its own |
    | `hw.multicast` | `hw.bulk_load` of a producer | one copy serves both blocks of a cluster whenever they ask for the same box; the producer's `hw.shared_offset` locates the mailboxes through which they find out |
  }];

  let dependentDialects = ["::tegula::tile::TileDialect"];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;

  let extraClassDeclaration = [{
  private:
    void registerAttributes();
    void registerOps();
    void registerTypes();

  public:
  }];
}

class Hw_Op<string mnemonic, list<Trait> traits = []>
    : Op<Hw_Dialect, mnemonic, traits>;

class Hw_Type<string name, string typeMnemonic, list<Trait> traits = []>
    : TypeDef<Hw_Dialect, name, traits> {
  let mnemonic = typeMnemonic;
}

#endif // TEGULA_DIALECT_HW_HWDIALECT_TD
