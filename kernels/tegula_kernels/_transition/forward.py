"""The forward. The hidden units go from one dot to the next in registers."""

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.derivatives import Tensors
from .._common.device import card_of
from .._common.fitting import kinds_of
from .._common.linear import as_operand
from .._common.norm import Norm, center, load_norm, normalize
from .._common.positionwise import Settings, count_positions
from .._common.tiles import (
    Extent,
    combine_with_pair,
    load_pair,
    pair_descriptor,
    persistent_grid,
    store_pair,
    tile_range,
)
from . import configs
from .weights import down_descriptor, new_packed, pack, up_descriptor


@tegula.jit
def load_column(ptr, j, extent, TILE: tl.constexpr, other):
    """Returns a value for each position of a tile, or None without a pointer."""
    if ptr is None:
        return None
    else:
        positions = j + tl.arange(0, TILE)
        return tl.load(ptr + positions, positions < extent.length, other).to(tl.float32)


@tegula.jit
def add_rows(tile, ptr, j, extent):
    """Adds the positions from `j` on of a tensor as wide as the tile."""
    WIDTH: tl.constexpr = tile.shape[1]
    ptr += j.to(tl.int64) * WIDTH
    return combine_with_pair(tl.add, tile, ptr, 0, 0, 0, extent.length - j, WIDTH)


@tegula.jit
def _normalize_beside(x, norm, eps):
    """`normalize`, for a tile that stays in registers as fp32.

    There is no room to keep the centred tile too, so the difference is taken again, negated.
    """
    _, mean, rstd = center(x, eps, False)
    normal = (mean[:, None] - x.to(tl.float32)) * -rstd[:, None]
    if norm.weight is not None:
        normal *= norm.weight
    return normal if norm.bias is None else normal + norm.bias


@tegula.jit
def _hidden(gate, value, mask, DTYPE: tl.constexpr, PRECISION: tl.constexpr):
    if DTYPE == tl.bfloat16:
        # The error of the one-instruction tanh is below the rounding of bf16 only.
        half = 0.5 * gate
        hidden = tl.fma(half, tl.math.fast_tanh(half), half) * value
    else:
        hidden = gate * tl.sigmoid(gate) * value
    return as_operand(hidden if mask is None else hidden * mask[:, None], DTYPE, PRECISION)


@tegula.jit(do_not_specialize=["extent"], do_not_specialize_on_alignment=["mask_ptr"])
def transition_kernel(
    x_ptr, mask_ptr, norm, packed, residual_ptr, out_ptr, extent, eps,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr, STARTS_FROM_X: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    """With PARKED, the first dot goes in slices of that many channels. The first slice of the
    normalised tile waits in shared memory, which leaves registers for the others."""
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    PARKED: tl.constexpr = TILING.parked
    DEPTH: tl.constexpr = PARKED or C
    DTYPE: tl.constexpr = packed.up.dtype.element_ty
    xs = pair_descriptor(x_ptr, extent, C, TILE, C)
    out = pair_descriptor(out_ptr, extent, C, TILE, C)
    ups = up_descriptor(packed.up, C, H, CHUNK, (2 * CHUNK, DEPTH))
    norm, downs = load_norm(norm, C), down_descriptor(packed.down, C, H, CHUNK)

    for tile in tile_range(extent, TILE, 1, TILING.specialize):
        j = tile * TILE
        mask = load_column(mask_ptr, j, extent, TILE, 0)
        x = load_pair(xs, 0, j, 0)
        if STARTS_FROM_X:
            normal, total = _normalize_beside(x, norm, eps), x.to(tl.float32)
        else:
            normal, total = normalize(x, norm, eps)[0], tl.zeros([TILE, C], tl.float32)
        normal = [normal[:, k : k + DEPTH] for k in range(0, C, DEPTH)]
        # A tile that was rounded as its transpose goes to the dot through shared memory.
        head = normal[0].T.to(DTYPE).T if PARKED else as_operand(normal[0], DTYPE, PRECISION)
        normal = [head, *[part.to(DTYPE) for part in normal[1:]]]
        for first in tl.range(0, H, CHUNK, num_stages=TILING.stages):
            up = [ups.load([2 * first, k]) for k in range(0, C, DEPTH)]
            both = tl.zeros([TILE, 2 * CHUNK], tl.float32)
            for k in tl.static_range(len(up)):
                both = tl.dot(normal[k], up[k].T, both, input_precision=PRECISION)
            hidden = _hidden(both[:, :CHUNK], both[:, CHUNK:], mask, DTYPE, PRECISION)
            total = tl.dot(hidden, downs.load([0, first]).T, total, input_precision=PRECISION)
        if residual_ptr is not None:
            total = add_rows(total, residual_ptr, j, extent)
        store_pair(out, 0, j, 0, total)


def forward(tensors: Tensors, settings: Settings, out: Tensor) -> None:
    """`out` may be `x` or the residual."""
    x, mask, residual, norm_weight, norm_bias, *weights = tensors
    h, c = weights[0].shape
    card, extent = card_of(x), Extent(1, count_positions("x", x))
    # Each step of a sum rounds at the size of the sum, which only a 16-bit result does not show.
    starts_from_x = settings.adds_input and out.dtype.itemsize == 2
    residual = x if settings.adds_input and not starts_from_x else residual
    packed, (dtype, precision, eps, _) = new_packed(weights[0], settings.dtype), settings
    arguments = (
        x, mask, Norm(norm_weight, norm_bias), packed, residual, out, extent, eps,
        c, h, precision, starts_from_x,
    )  # fmt: skip
    kinds = kinds_of(arguments), h
    config = configs.forward(transition_kernel, arguments, card, kinds, c, dtype, precision)
    pack(weights, packed, config["TILING"].chunk, precision)
    transition_kernel[persistent_grid(card, extent, config["TILING"].tile)](*arguments, **config)
