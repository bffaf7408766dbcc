"""The sums over all positions that the weights' gradients consist of.

The backward stores its hidden tiles as *blocks*, [tiles, H, TILE], so that each store is one piece
of memory. Every program here multiplies a share of them, and the shares are added in a fixed order.
"""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from .._common.fitting import kinds_of
from .._common.tiles import Extent, load_pair, load_planes, pair_descriptor
from . import configs


class Factors(NamedTuple):
    """What the backward stores for a slab of positions."""

    d_gate: Tensor
    d_value: Tensor
    hidden: Tensor
    normal: Tensor
    """The norm's result before its weight and bias, with the positions first."""
    d_out: Tensor
    """The result's gradient, in the type of the dots."""


class Shares(NamedTuple):
    up: Tensor
    """[2 H, shares, C]: G of `_common.norm_gradients`, for the gates and then the values."""
    sums: Tensor
    """[2 H, shares]: s of the same."""
    down: Tensor
    """[C, shares, H]: the gradient of the output's weight."""

    @staticmethod
    def allocate(like: Tensor, c: int, h: int, count: int) -> "Shares":
        shapes = (2 * h, count, c), (2 * h, count), (c, count, h)
        return Shares(*(like.new_empty(shape, dtype=torch.float32) for shape in shapes))


@tegula.jit
def blocks_descriptor(
    ptr, tiles, H: tl.constexpr, TILE: tl.constexpr, UNITS: tl.constexpr, POSITIONS: tl.constexpr
):
    if ptr is None:
        return None
    else:
        strides = [H * TILE, TILE, 1]
        return tl.make_tensor_descriptor(ptr, [tiles, H, TILE], strides, [1, UNITS, POSITIONS])


@tegula.jit(do_not_specialize=["extent", "tiles", "share_numbers"])
def products_kernel(
    factors, shares, extent, tiles, share_numbers,
    C: tl.constexpr, H: tl.constexpr, TILE: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """The programs of one share run side by side, so that they find their right factor in L2."""
    first_share, all_shares = share_numbers
    m, n = tl.program_id(0) // 3 * M, tl.program_id(1) * N
    units, channels = m + tl.arange(0, M), n + tl.arange(0, N)[None, :]
    inside, share = (units < H)[:, None] & (channels < C), first_share + tl.program_id(2)
    for layer in tl.static_range(3):
        blocks = blocks_descriptor(factors[layer], tiles, H, TILE, M, K)
        rows = pair_descriptor(factors.d_out if layer == 2 else factors.normal, extent, C, K, N)
        if tl.program_id(0) % 3 == layer:
            products, sums = tl.zeros([M, N], tl.float32), tl.zeros([M, 8], tl.float32)
            ones = tl.full([K, 8], 1, blocks.dtype)
            for j in tl.range(
                tl.program_id(2) * K, extent.length, tl.num_programs(2) * K,
                num_stages=STAGES, warp_specialize=SPECIALIZE,
            ):  # fmt: skip
                left, right = (
                    load_planes(blocks, j // TILE, j % TILE, m).T,
                    load_pair(rows, 0, j, n),
                )
                products = tl.dot(left, right, products, input_precision=PRECISION)
                if layer != 2:
                    sums = tl.dot(left, ones, sums, input_precision=PRECISION)
            if layer == 2:
                at = (channels * all_shares + share).to(tl.int64) * H + units[:, None]
                tl.store(shares.down + at, products, inside)
            else:
                row = (layer * H + units).to(tl.int64) * all_shares + share
                tl.store(shares.up + row[:, None] * C + channels, products, inside)
                tl.store(shares.sums + row, tl.sum(sums, 1) / 8, (units < H) & (n == 0))


class Products:
    """Gathers the shares of one slab after another."""

    def __init__(self, factors: Factors, h: int, tile: int, slabs: int, precision: str) -> None:
        (rows, c), card = factors.normal.shape, card_of(factors.normal)
        dtype = factors.normal.dtype
        self._tiles, self._constants = rows // tile, (c, h, tile, precision)
        # The number of shares depends on the config, so the least stands for it.
        least = Shares.allocate(factors.normal, c, h, 1)
        asked = (factors, least, Extent(1, rows), self._tiles, (0, 1), *self._constants)
        self._config = configs.products(
            products_kernel, asked, card, kinds_of(asked), c, h, tile, dtype, precision
        )
        down, across = 3 * ceil_div(h, self._config["M"]), ceil_div(c, self._config["N"])
        filling = max(1, card.multiprocessors // (down * across))
        self._grid = down, across, min(ceil_div(rows, self._config["K"]), filling)
        self.shares = Shares.allocate(factors.normal, c, h, slabs * self._grid[2])

    def add(self, factors: Factors, extent: Extent, slab: int) -> None:
        numbers = slab * self._grid[2], self.shares.down.shape[1]
        products_kernel[self._grid](
            factors, self.shares, extent, self._tiles, numbers, *self._constants, **self._config
        )
