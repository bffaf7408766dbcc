"""The third stage: both LayerNorms, the gated projection, dropout and the residual."""

from typing import NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import kinds_of
from .._common.linear import Linear
from .._common.norm import Norm, load_vector
from .._common.tiles import (
    Extent,
    combine_with_pair,
    load_pair,
    load_planes,
    locate,
    pair_descriptor,
    persistent_grid,
    planes_descriptor,
    store_pair,
    tile_range,
)
from . import configs
from .folding import fold
from .gating import (
    Layers,
    Source,
    gated,
    multiply,
    normal_rows,
    open_layer,
    open_source,
    output_chunks,
)
from .operands import Numerics, Weights, drop_mask_axes
from .scaling import scaled_eps


class _Parameters(NamedTuple):
    norm_in: Norm
    norm_out: Norm
    value: Linear
    gate: Linear
    norm_in_eps: float
    norm_out_eps: float
    scale: Tensor | None


class _Form(NamedTuple):
    precision: str
    drop_varies: tuple[bool, bool] | None
    residual_is_pair: bool


@tegula.jit
def apply_drop(tile, ptr, row, j, first, length, C: tl.constexpr, VARIES: tl.constexpr):
    """Multiplies a tile by a row of the drop mask. `VARIES` says if by column and by channel."""
    if ptr is None:
        return tile
    elif VARIES[0] and VARIES[1]:
        return combine_with_pair(tl.mul, tile, ptr, row, j, first, length, C)
    elif VARIES[0]:
        columns = j + tl.arange(0, tile.shape[0])[:, None]
        factor = tl.load(ptr + row.to(tl.int64) * length + columns, columns < length, 0)
    elif VARIES[1]:
        channels = first + tl.arange(0, tile.shape[1])[None, :]
        factor = tl.load(ptr + row.to(tl.int64) * C + channels, channels < C, 0)
    else:
        factor = tl.load(ptr + row)
    return tile * factor.to(tl.float32)


@tegula.jit(do_not_specialize=["extent", "lines_per_drop"])
def emit_kernel(
    pair_ptr, planes_ptr, rstd_ptr, parameters, drop_ptr, residual_ptr, out_ptr, extent, pitch,
    lines_per_drop, C: tl.constexpr, H: tl.constexpr, FORM: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    PRECISION, DROP_VARIES, RESIDUAL_IS_PAIR = FORM
    pair = pair_descriptor(pair_ptr, extent, C, TILING.tile, TILING.slab or C)
    planes = planes_descriptor(planes_ptr, extent, pitch, H, TILING.tile, TILING.slab or H)
    residual = pair_descriptor(residual_ptr, extent, C, TILING.tile, TILING.chunk)
    out = pair_descriptor(out_ptr, extent, C, TILING.tile, TILING.chunk)
    norm_in, norm_out, value, gate, eps_in, eps_out, scale = parameters
    eps_out = scaled_eps(eps_out, scale)
    of_planes = Source(load_planes, planes, H, norm_out, eps_out, planes.dtype, PRECISION)
    of_planes = open_source(of_planes, TILING)
    if TILING.is_folded:
        rstds = planes_descriptor(rstd_ptr, extent, pitch, 1, TILING.tile, 1)
        shifts = [load_vector(gate.bias + n, TILING.chunk) for n in range(0, C, TILING.chunk)]
        gate = Linear(gate.weight, None)
    else:
        of_pair = Source(load_pair, pair, C, norm_in, eps_in, planes.dtype, PRECISION)
        of_pair = open_source(of_pair, TILING)
    layers = Layers(open_layer(gate, C, C, TILING), open_layer(value, C, H, TILING))
    # Only unrolled chunks can slice the tile that is at hand. Others read it again, from L2.
    IS_SLICED: tl.constexpr = RESIDUAL_IS_PAIR and TILING.stages is None and C % TILING.chunk == 0

    for tile in tile_range(extent, TILING.tile, TILING.tile_stages, TILING.specialize):
        line, j = locate(tile, extent, TILING.tile)
        if TILING.is_folded:
            y, _ = normal_rows(of_planes, line, j, TILING)
            # The select changes nothing, but as a computed operand the tile frees its buffer.
            x = z = tl.where(j < extent.length, load_pair(pair, line, j, 0), 0.0)
            rstd = load_planes(rstds, line, j, 0)
        else:
            z = load_pair(pair, line, j, 0) if IS_SLICED else None
            # At 256 channels the second norm fills the registers, and in the other order it spills.
            x, _ = normal_rows(of_pair, line, j, TILING)
            y, _ = normal_rows(of_planes, line, j, TILING)
        for first in output_chunks(C, TILING):
            logits, values = multiply(layers, x, y, first, PRECISION, TILING)
            if TILING.is_folded:
                logits = logits * rstd + shifts[first // TILING.chunk]
            update = gated(layers, (logits, values), first, None, C, planes.dtype)
            at = (line // lines_per_drop, j, first)
            update = apply_drop(update, drop_ptr, *at, extent.length, C, DROP_VARIES)
            if out.dtype == tl.bfloat16:  # In fp16 the update may overflow where the sum fits.
                update = update.to(out.dtype)
            if z is not None:
                update += z[:, first : first + TILING.chunk]
            elif residual is not None:
                update += load_pair(residual, line, j, first)
            store_pair(out, line, j, first, update)


def emit_parameters(weights: Weights, numerics: Numerics) -> _Parameters:
    return _Parameters(
        weights.norm_in, weights.norm_out, weights.value_out, weights.gate_out,
        numerics.norm_in_eps, numerics.norm_out_eps, numerics.scale,
    )  # fmt: skip


def drop_layout(drop_mask: Tensor | None, pair: Tensor) -> tuple[int, tuple[bool, bool] | None]:
    """Returns how many lines share a row of the drop mask, and the kernels' `DROP_VARIES`."""
    if drop_mask is None:
        return 1, None
    _, rows, length, c = pair.shape
    _, drop_rows, columns, channels = drop_mask_axes(drop_mask, pair).shape
    return rows // drop_rows, (columns == length, channels == c)


def emit(
    pair: Tensor,
    planes: Tensor,
    weights: Weights,
    drop_mask: Tensor | None,
    residual: Tensor | None,
    numerics: Numerics,
    out: Tensor,
    rstd: Tensor | None = None,
) -> None:
    """Writes the result for the band of rows that `pair` and `planes` hold.

    `out` may be `pair` or `residual`, and must not otherwise overlap an argument. With `rstd`
    from `project`, the input's norm is folded.
    """
    batch, rows, length, c = pair.shape
    h, _, _, pitch = planes.shape
    card, extent = card_of(pair), Extent(batch * rows, length)
    parameters, precision = emit_parameters(weights, numerics), numerics.precision
    lines_per_drop, drop_varies = drop_layout(drop_mask, pair)
    form = _Form(precision, drop_varies, residual is pair)
    if rstd is not None:
        parameters = parameters._replace(gate=fold(weights.norm_in, weights.gate_out))
    tensors = pair, planes, rstd, parameters, drop_mask, residual, out
    arguments = *tensors, extent, pitch, lines_per_drop, c, h, form
    config = configs.FOLDED
    if rstd is None:
        dots = configs.Dots(
            numerics.dtype, precision, parameters.value.weight.dtype, card.has_wgmma
        )
        kinds, in_place = (form, kinds_of(tensors)), out.data_ptr() == pair.data_ptr()
        config = configs.emit(emit_kernel, arguments, card, kinds, c, h, dots, in_place)
    grid = persistent_grid(card, extent, config["TILING"].tile)
    emit_kernel[grid](*arguments, **config, launch_pdl=True)
