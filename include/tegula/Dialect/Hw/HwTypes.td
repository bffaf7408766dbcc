//===- HwTypes.td - Types of shared memory -----------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_HW_HWTYPES_TD
#define TEGULA_DIALECT_HW_HWTYPES_TD

include "tegula/Dialect/Hw/HwDialect.td"

def Hw_BufferType : Hw_Type<"Buffer", "buffer"> {
  let summary = "A tile in shared memory";
  let description = [{
    `order` lists the dimensions, fastest first. `swizzle` is the width in bytes
    of the panels that the fastest dimension is cut into: 128, 64 or 32 with the
    hardware's swizzle of that name, 16 with none, or 0 for plain rows.

    ```mlir
    !hw.buffer<tensor<128x64xbf16>, order = [1, 0], swizzle = 128>
    ```
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile,
                        ArrayRefParameter<"int32_t">:$order,
                        "unsigned":$swizzle);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::RankedTensorType":$tile,
                                        "unsigned":$fastestDim)>
  ];
  let assemblyFormat = [{
    `<` $tile `,` `order` `=` `[` $order `]` `,` `swizzle` `=` $swizzle `>`
  }];
  let extraClassDeclaration = [{
    SwizzledLayout getStorage() const;
    unsigned getFastestDim() const { return getOrder().front(); }
  }];
  let genVerifyDecl = 1;
}

def Hw_RingType : Hw_Type<"Ring", "ring"> {
  let summary = "The handle of a `hw.ring`";
}

def Hw_StoreBufferType : Hw_Type<"StoreBuffer", "store_buffer"> {
  let summary = "The handle of a `hw.store_buffer`";
}

#endif // TEGULA_DIALECT_HW_HWTYPES_TD
