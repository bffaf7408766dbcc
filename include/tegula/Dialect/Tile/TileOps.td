//===- TileOps.td - All tile ops ---------------------------*- tablegen -*-===//

#ifndef TEGULA_TILE_OPS_TD
#define TEGULA_TILE_OPS_TD

include "tegula/Dialect/Tile/TileComputeOps.td"
include "tegula/Dialect/Tile/TileElementwiseOps.td"
include "tegula/Dialect/Tile/TileMemoryOps.td"
include "tegula/Dialect/Tile/TileProgramOps.td"
include "tegula/Dialect/Tile/TileShapeOps.td"

#endif // TEGULA_TILE_OPS_TD
