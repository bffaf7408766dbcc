"""The update's weights: rounded for the dots, and the sums that their gradients consist of."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from .._common.fitting import kinds_of
from .._common.linear import as_operand
from . import configs
from .heads import strides_of
from .pairs import load_tile, place, positions_of, strided_descriptor

_ROUNDED = 1024


@tegula.jit
def round_kernel(ptrs, out_ptrs, sizes, PRECISION: tl.constexpr):
    index = tl.program_id(0) * _ROUNDED + tl.arange(0, _ROUNDED)
    for ptr, out_ptr, size in zip(ptrs, out_ptrs, sizes):  # noqa: B905
        weight = as_operand(tl.load(ptr + index, index < size), out_ptr.dtype.element_ty, PRECISION)
        tl.store(out_ptr + index, weight, index < size)


def needs_rounding(weight: Tensor, dtype: torch.dtype, precision: str) -> bool:
    return weight.dtype != dtype or (dtype == torch.float32 and precision == "tf32")


def rounded(weights: Sequence[Tensor], dtype: torch.dtype, precision: str) -> Sequence[Tensor]:
    """Returns the weights, which share a dtype, as the dots take them."""
    if not needs_rounding(weights[0], dtype, precision):
        return weights
    outs = tuple([torch.empty_like(weight, dtype=dtype) for weight in weights])
    sizes = tuple([weight.numel() for weight in weights])
    round_kernel[(ceil_div(max(sizes), _ROUNDED),)](tuple(weights), outs, sizes, precision)
    return outs


@tegula.jit(do_not_specialize=["strides", "positions"])
def products_kernel(
    d_ptrs, x_ptr, strides, products_ptr, sums_ptr, positions,
    OUTPUTS: tl.constexpr, WIDTH: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """The blocks of all layers run side by side, so that they find x in L2."""
    x = strided_descriptor(x_ptr, strides[-1], positions, WIDTH, K, N)
    m, n, share = tl.program_id(0) * M, tl.program_id(1) * N, tl.program_id(2)
    for layer in tl.static_range(len(OUTPUTS)):
        d = strided_descriptor(d_ptrs[layer], strides[layer], positions, OUTPUTS[layer], K, M)
        if 0 <= m < OUTPUTS[layer]:
            products, sums = tl.zeros([M, N], tl.float32), tl.zeros([M, 8], tl.float32)
            ones = tl.full([K, 8], 1, x.dtype)
            for tile in tl.range(
                share, positions.batch * positions.rows * tl.cdiv(positions.length, K),
                tl.num_programs(2), num_stages=STAGES, warp_specialize=SPECIALIZE,
            ):  # fmt: skip
                at = place(tile, positions, K)
                left, right = (
                    as_operand(load_tile(d, at, m), x.dtype, PRECISION).T,
                    load_tile(x, at, n),
                )
                products = tl.dot(left, right, products, input_precision=PRECISION)
                if sums_ptr is not None:
                    sums = tl.dot(left, ones, sums, input_precision=PRECISION)
            outputs, columns = m + tl.arange(0, M), n + tl.arange(0, N)[None, :]
            row = (sum(OUTPUTS[:layer]) + outputs) * tl.num_programs(2) + share
            inside = outputs < OUTPUTS[layer]
            tl.store(
                products_ptr + row[:, None] * WIDTH + columns,
                products,
                inside[:, None] & (columns < WIDTH),
            )
            if sums_ptr is not None:
                tl.store(sums_ptr + row, tl.sum(sums, axis=1) / 8, inside & (n == 0))
        m -= tl.cdiv(OUTPUTS[layer], M) * M


def weight_products(
    gradients: tuple[Tensor, ...], x: Tensor, precision: str, with_sums: bool
) -> tuple[Tensor, Any]:
    """Returns d.T @ x, and the column sums of d, for the gradients d of layers that read x.

    They are [outputs of all layers, shares, ...], where each share covers some of the positions.
    """
    card, positions, width = card_of(x), positions_of(x), x.shape[3]
    outputs = tuple([gradient.shape[3] for gradient in gradients])
    strides = strides_of(*gradients, x)

    def arguments(products: Any, sums: Any) -> tuple[Any, ...]:
        return gradients, x, strides, products, sums, positions, outputs, width, precision

    # The results' shapes depend on the config, so their dtype stands for them.
    asked = arguments(torch.float32, torch.float32 if with_sums else None)
    config = configs.products(
        products_kernel, asked, card, kinds_of(asked), width, outputs, x.dtype, precision
    )
    down = sum(ceil_div(count, config["M"]) for count in outputs)
    across = ceil_div(width, config["N"])
    tiles = positions.batch * positions.rows * ceil_div(positions.length, config["K"])
    shares = min(tiles, max(1, card.multiprocessors // (down * across)))
    products = x.new_empty((sum(outputs), shares, width), dtype=torch.float32)
    sums = products.new_empty(products.shape[:2]) if with_sums else None
    products_kernel[(down, across, shares)](*arguments(products, sums), **config)
    return products, sums
