//===- TensorMaps.h - Descriptors that the launch can encode ----*- C++ -*-===//

#ifndef TEGULA_PASSES_ACCESS_TENSORMAPS_H
#define TEGULA_PASSES_ACCESS_TENSORMAPS_H

#include "tegula/Analysis/Assumptions.h"
#include "tegula/Dialect/Hw/HwDialect.h"

namespace tegula {

/// The descriptor's base, shape and strides as polynomials over the kernel's
/// parameters. Null unless they all are such.
hw::GlobalTensorAttr describeTensor(tile::MakeDescriptorOp descriptor);

/// Whether the launch can describe the tensor, or all of it but a base that
/// differs between programs.
bool canLaunchEncode(tile::MakeDescriptorOp descriptor);

/// Whether TMA lays the block out as a row-major buffer has it.
bool isLegalBox(mlir::RankedTensorType block);

/// Whether the strides are known to be what TMA needs, with no promise from the
/// user: multiples of 16 bytes, and not negative.
bool hasProvenStrides(tile::MakeDescriptorOp descriptor);

/// The launch encodes a map whether or not the kernel uses it, and a branch may
/// be there to keep misaligned arguments from `access`. So under a branch the
/// alignment is not the user's promise, but an assumption.
void assumeAligned(mlir::Operation *access, Assumptions &assumptions);

/// Whether `access` would need that assumption, and may not make it.
bool mayBeMisaligned(mlir::Operation *access);

/// Whether the last extent is known to be a multiple of 16 bytes. TMA clips a
/// store only to such a multiple, and would overwrite what follows the row.
bool hasWholeRows(tile::MakeDescriptorOp descriptor);

/// The launch evaluates polynomials in 64 bits. This has it check that the
/// kernel's 32-bit arithmetic gives the same.
void assumeNoWrapping(tile::MakeDescriptorOp descriptor,
                      Assumptions &assumptions);

/// Marks a descriptor's load or store for TMA. A store's descriptor must be one
/// that the launch can encode.
void giveToTma(mlir::Operation *access);

} // namespace tegula

#endif // TEGULA_PASSES_ACCESS_TENSORMAPS_H
