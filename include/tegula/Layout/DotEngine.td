//===- DotEngine.td - The instructions that multiply -------*- tablegen -*-===//

#ifndef TEGULA_LAYOUT_DOTENGINE_TD
#define TEGULA_LAYOUT_DOTENGINE_TD

include "mlir/IR/EnumAttr.td"

def Tegula_DotEngine : I32Enum<"DotEngine", "the instruction that computes a dot", [
  I32EnumCase<"Fma", 0, "fma">,
  I32EnumCase<"Mma", 1, "mma">,
  I32EnumCase<"Wgmma", 2, "wgmma">
]> {
  let cppNamespace = "::tegula";
}

#endif // TEGULA_LAYOUT_DOTENGINE_TD
