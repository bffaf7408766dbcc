//===- ThreadDialect.td - The thread dialect ---------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADDIALECT_TD
#define TEGULA_DIALECT_THREAD_THREADDIALECT_TD

include "mlir/IR/EnumAttr.td"

def Thread_Dialect : Dialect {
  let name = "thread";
  let cppNamespace = "::tegula::thread";
  let summary = "The instructions of one thread that `nvvm` lacks";
  let description = [{
    Per-thread code is written in `llvm`, `nvvm` and this dialect. An op belongs
    here only if `nvvm` lacks the instruction, or a form of it that gives better
    code, such as one with a predicate.

    Each op is one PTX instruction, or a short fixed sequence, and has exactly
    two lowerings: to PTX (lib/Backend/Instructions) and to the simulator
    (lib/Simulator). An op with a `pred` does nothing where that is false.
  }];

  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::tegula::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Thread_ApproxKind : I32Enum<"ApproxKind", "approximate function", [
  I32EnumCase<"Ex2", 0, "ex2">,
  I32EnumCase<"Lg2", 1, "lg2">,
  I32EnumCase<"Rcp", 2, "rcp">,
  I32EnumCase<"Rsqrt", 3, "rsqrt">,
  I32EnumCase<"Sqrt", 4, "sqrt">,
  I32EnumCase<"Tanh", 5, "tanh">,
  I32EnumCase<"Div", 6, "div">
]> {
  let cppNamespace = "::tegula::thread";
}

def Thread_ApproxKindAttr
    : EnumAttr<Thread_Dialect, Thread_ApproxKind, "approx_kind">;

#endif // TEGULA_DIALECT_THREAD_THREADDIALECT_TD
