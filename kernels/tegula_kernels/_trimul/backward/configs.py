"""The choices of the backward's kernels, best first."""

import torch

from ..._common.device import Config, ceil_div, padded_width, warps_for
from ..._common.fitting import Choices, fitted
from ..configs import STREAMED, gated_projection, tiles, warps


@fitted
def project_backward(c: int, outputs: int, dtype: torch.dtype) -> Choices:
    return gated_projection(dtype, c, outputs)


@fitted
def emit_backward(c: int, h: int, dtype: torch.dtype, has_wgmma: bool) -> Choices:
    # Stores get the memory that loads leave, and a third stage of 64 would take theirs. Without
    # wgmma the weights pass through registers too, and a chunk of 64 spills.
    return gated_projection(dtype, max(c, h), c, streamed=STREAMED[1 if has_wgmma else 2 :])


@fitted
def input_gradient(width: int, outputs: tuple[int, ...], dtype: torch.dtype) -> Choices:
    """`outputs` has the width of the last stage's layer, and perhaps those of the other two."""
    last, first = (*outputs, 0)[:2]

    def config(tile: int, chunk: int, stages: int) -> Config:
        steps = ceil_div(max(first, last), chunk)
        last_chunk, first_chunk = (16 * ceil_div(n, 16 * steps) for n in (last, first))
        shape = {"TILE": tile, "OUT_CHUNK": last_chunk, "IN_CHUNK": first_chunk, "STEPS": steps}
        # Fusing the product with gamma into its uses would keep gamma in registers beside e.
        options = {"enable_fp_fusion": False} | warps(tile, dtype, width)
        return shape | {"STAGES": stages, "BY_POINTER": False} | options

    pipelines = [(32, 4), (32, 3), (32, 2), (16, 3), (16, 2)] if first else [(64, 3), (32, 3)]
    for tile in tiles(dtype, padded_width(width)):
        yield [config(tile, chunk, stages) for chunk, stages in pipelines]
    # A store through pointers needs no buffer, and TMA's may hold whole rows for every warp.
    yield [config(16, 16, 1), config(16, 16, 1) | {"BY_POINTER": True}]


@fitted
def weight_products(width: int, outputs: tuple[int, ...], dtype: torch.dtype) -> Choices:
    widest = 256 if dtype.itemsize == 2 else 64
    m, n = 128 if max(outputs) > 64 else 64, ceil_div(width, 8 * ceil_div(width, widest)) * 8
    # With more stages, the blocks that share x drift apart and miss it in L2.
    pipelines = [(64, 4)] * (n > 128) + [(64, 3), (32, 3), (16, 2)]
    for k, stages in pipelines if dtype.itemsize == 2 else [(16, 3)]:
        yield [{"M": m, "N": n, "K": k, "STAGES": stages} | warps_for(m, dtype)]
