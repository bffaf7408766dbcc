"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

Nothing here depends on the length or the batch.
"""

from typing import NamedTuple

import torch

from .._common.device import Config, ceil_div, warps_for
from .._common.fitting import Choices, fitted
from .gating import Tiling

# All its loads take turns in the same three or four buffers.
FOLDED: Config = {
    "TILING": Tiling(128, 64, 1, specialize=True, is_folded=True),
    "num_warps": 8,
    "multicast": True,
}


class Dots(NamedTuple):
    dtype: torch.dtype
    precision: str
    weight: torch.dtype
    has_wgmma: bool

    def can_stay(self, *widths: int) -> bool:
        """Whether they can read the weights as those were loaded, with no rounding or padding."""
        is_exact = self.weight == self.dtype and self.dtype.itemsize == 2
        return is_exact and all(width % 16 == 0 for width in widths)


def _whole_rows(dots: Dots, width: int, outputs: int, resident: bool) -> Choices:
    """Nothing if the rows are too wide for registers."""
    is_narrow = dots.dtype.itemsize == 2

    def config(tile: int, chunk: int, stages: int | None, tile_stages: int = 1) -> Config:
        tiling = Tiling(tile, min(chunk, outputs), stages, None, tile_stages, tile == 128)
        return {"TILING": tiling, "num_warps": tile // 16}

    if width > (256 if is_narrow else 128 if dots.precision == "tf32" else 32):
        return
    for tile in (128, 64) if is_narrow else (64,):
        if resident:
            yield [config(tile, 64, None)]
        # Operands in fp32 leave no registers for wide chunks.
        for chunk in (64, 32) if is_narrow else (32,):
            # A tile moves to registers at once, so even one stage of it is a prefetch.
            deeper = [config(tile, chunk, 3, tile_stages=2)] * (width < 128)
            yield [*deeper, config(tile, chunk, 3), config(tile, chunk, 2)]


def _slabs(dots: Dots, width: int, outputs: int, at_once: bool) -> Choices:
    """With `at_once` there is one chunk, so that a tile is read to its end before it is written."""
    is_narrow = dots.dtype.itemsize == 2
    has_wgmma = dots.has_wgmma and (is_narrow or dots.precision in ("tf32", "bf16x6"))

    def config(tile: int, chunk: int, stages: int, slab: int) -> Config:
        tiling = Tiling(tile, chunk, stages, slab, specialize=has_wgmma and tile == 128)
        return {"TILING": tiling, "num_warps": 8}

    # Without wgmma the weights pass through registers, and wider chunks or deeper slabs spill.
    shapes = [(128, 128)] * (has_wgmma and outputs > 64) + [(128, 64)]
    if at_once:
        shapes = [shape for shape in shapes if shape[1] >= outputs]
        shapes.append((32 if outputs <= 384 else 16, 64 * ceil_div(outputs, 64)))
    deepest = 64 if is_narrow else 32 if has_wgmma or dots.precision == "tf32" else 16
    # The first slab must be full, for its mean.
    slabs = [slab for slab in (64, 32, 16, 8) if slab <= min(deepest, width)]
    for shape in shapes:
        yield [config(*shape, stages, slab) for slab in slabs[:2] for stages in (3, 2)]
    yield [config(*shapes[-1], 2, slab) for slab in slabs]


@fitted
def project(c: int, outputs: int, dots: Dots) -> Choices:
    for group in _whole_rows(dots, c, outputs, outputs <= 256 and dots.can_stay(c)):
        # All programs stream the same weights, and this stage waits for little else.
        yield [each | {"multicast": True} if each["TILING"].stages else each for each in group]
    yield from _slabs(dots, c, outputs, at_once=False)


@fitted
def emit(c: int, h: int, dots: Dots, in_place: bool) -> Choices:
    yield from _whole_rows(dots, max(c, h), c, c <= 128 and dots.can_stay(c, h))
    yield from _slabs(dots, min(c, h), c, at_once=in_place)


@fitted
def contract(dtype: torch.dtype) -> Choices:
    shapes = [(128, 256, 64, 4), (128, 128, 64, 4), (128, 128, 32, 4)]
    for m, n, k, stages in shapes if dtype.itemsize == 2 else [(128, 64, 16, 3)]:
        yield [{"M": m, "N": n, "K": k, "STAGES": stages} | warps_for(m, dtype)]
