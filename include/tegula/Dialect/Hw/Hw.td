//===- Hw.td - The whole hw dialect, for its reference -----*- tablegen -*-===//

include "tegula/Dialect/Hw/HwOps.td"
include "tegula/Dialect/Hw/HwInstructions.td"
