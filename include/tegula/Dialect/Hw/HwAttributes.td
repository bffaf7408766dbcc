//===- HwAttributes.td - Tensor maps -----------------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_HW_HWATTRIBUTES_TD
#define TEGULA_DIALECT_HW_HWATTRIBUTES_TD

include "tegula/Dialect/Hw/HwDialect.td"

class Hw_Attr<string name, string attrMnemonic> : AttrDef<Hw_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Hw_TermAttr : Hw_Attr<"Term", "term"> {
  let summary = "A constant times some of the kernel's parameters";
  let description = [{
    Parameters go by their positions, as in `2 * arg1 * arg3`. Integers are
    signed, and a pointer counts as its address.
  }];
  let parameters = (ins "int64_t":$coefficient,
                        ArrayRefParameter<"unsigned">:$parameters);
  let hasCustomAssemblyFormat = 1;
}

def Hw_PolynomialAttr : Hw_Attr<"Polynomial", "polynomial"> {
  let summary = "A sum of terms, which the launch evaluates";
  let parameters = (ins ArrayRefParameter<"TermAttr">:$terms);
  let hasCustomAssemblyFormat = 1;
}

def Hw_GlobalTensorAttr : Hw_Attr<"GlobalTensor", "tensor"> {
  let summary = "A strided array in global memory, in terms of the parameters";
  let description = [{
    Dimensions are listed outermost first. Strides count bytes, and the last
    dimension, which is contiguous, has none. With `nan_fill`, elements outside
    the shape read as NaN instead of zero.

    ```mlir
    #hw.tensor<address = 1 * arg0 + 32, shape = [1 * arg1, 64], strides = [128]>
    ```
  }];
  let parameters = (ins "PolynomialAttr":$address,
                        ArrayRefParameter<"PolynomialAttr">:$shape,
                        ArrayRefParameter<"PolynomialAttr">:$strides,
                        "bool":$nanFill);
  let extraClassDeclaration = [{
    /// Checks that the polynomials name only the first `count` parameters.
    ::llvm::LogicalResult verifyParameters(::mlir::Operation *user,
                                           unsigned count) const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Hw_TensorMapAttr : Hw_Attr<"TensorMap", "tensor_map"> {
  let summary = "All that TMA needs to know in order to copy boxes of a tensor";
  let description = [{
    One copy moves one `box`. In shared memory the box has the hardware's
    swizzle of 32, 64 or 128 bytes, or none if `swizzle` is 0.

    ```mlir
    #hw.tensor_map<#hw.tensor<...>, box = tensor<128x64xf16>, swizzle = 128>
    ```
  }];
  let parameters = (ins "GlobalTensorAttr":$tensor,
                        "::mlir::RankedTensorType":$box, "unsigned":$swizzle);
  let assemblyFormat = [{
    `<` qualified($tensor) `,` `box` `=` $box `,` `swizzle` `=` $swizzle `>`
  }];
  let genVerifyDecl = 1;
}

#endif // TEGULA_DIALECT_HW_HWATTRIBUTES_TD
