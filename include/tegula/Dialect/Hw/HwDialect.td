//===- HwDialect.td - The hw dialect -----------------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_HW_HWDIALECT_TD
#define TEGULA_DIALECT_HW_HWDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Hw_Dialect : Dialect {
  let name = "hw";
  let cppNamespace = "::tegula::hw";
  let summary = "What the hardware adds to tiles and to NVVM";
  let description = [{
    The dialect has two levels. Tile-level ops (HwOps.td) manage shared-memory
    buffers and asynchronous work on whole tiles. Instructions
    (HwInstructions.td) are what one thread executes, where the `nvvm` dialect
    lacks the instruction or a form of it.

    Attributes named `hw.*` may annotate any op or function argument.
  }];

  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
  let useDefaultTypePrinterParser = 1;

  let extraClassDeclaration = [{
  private:
    void registerInstructions();
    void registerTileOps();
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
