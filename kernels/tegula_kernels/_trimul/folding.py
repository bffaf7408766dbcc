"""Moves `norm_in` into the last stage's gate, whose dot then takes the input as it is.

At 256 channels, registers hold two tiles beside the accumulators, and shared memory is taken by the
weights. But three are needed: both norms' results, and the residual. Let V be W * gamma, less the
mean of each of its rows. Then the mean of z cancels, and

    norm(z) @ W.T = rstd * (z @ V.T) + W @ beta

so the residual is the gate's operand too. V is rounded in place of norm(z), and the first stage
leaves rstd behind. As in `gating`, all of it is halved for the tanh.
"""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.linear import Linear
from .._common.norm import Norm, load_norm, row_mean
from .._common.tiles import new_planes
from .operands import Plan, Tensors, unpack

_ROWS = 4


def can_fold(tensors: Tensors, plan: Plan) -> bool:
    """Narrower tiles fit in any case. Rows of one width let all loads share their buffers."""
    pair, _, drop_mask, residual, weights = unpack(tensors, plan)
    weight = weights.value_out.weight
    is_bf16 = pair.dtype == weight.dtype == plan.numerics.dtype == torch.bfloat16
    suits = is_bf16 and weight.shape in ((192, 192), (256, 256)) and card_of(pair).has_wgmma
    return suits and residual is pair and drop_mask is None


def new_rstd(tensors: Tensors, plan: Plan) -> Tensor | None:
    """Allocates the plane that `project` fills for `emit`, if the norm can be folded."""
    return new_planes(tensors[0], 1, torch.float32) if can_fold(tensors, plan) else None


def folded_bytes(c: int) -> list[int]:
    """The sizes of what `fold` allocates."""
    return [2 * c * c, 4 * c]


@tegula.jit
def store_rstd(ptr, line, j, pitch, rstd, eps):
    """A constant row gets zero, since its rstd would only magnify the rounding of its dot."""
    columns = j + tl.arange(0, rstd.shape[0])
    rstd = tl.where(rstd >= tl.rsqrt(eps), 0.0, rstd)
    tl.store(ptr + line.to(tl.int64) * pitch + columns, rstd, columns < pitch)


@tegula.jit
def _rounded(x):
    return x.to(tl.bfloat16).to(tl.float32)


@tegula.jit
def _round_to_zero_sum(x):
    """Rounds rows whose sum is zero so that it stays zero. A large mean of z would magnify it."""
    nearest = _rounded(x)
    excess = tl.sum(nearest, 1)[:, None]
    # Some of the elements that were rounded towards the excess take their other neighbour.
    other = _rounded(nearest - tl.where(excess > 0, 0.6, -0.6) * 2.0**-7 * tl.abs(nearest))
    other = tl.where((nearest - x) * excess > 0, other, nearest)
    x = tl.where(tl.cumsum(tl.abs(nearest - other), 1) <= tl.abs(excess), other, nearest)
    # The smallest element has the digits for what is left.
    is_smallest = tl.arange(0, x.shape[1]) == tl.argmin(tl.abs(x), 1)[:, None]
    return tl.where(is_smallest, x - tl.sum(x, 1)[:, None], x).to(tl.bfloat16)


@tegula.jit
def fold_kernel(norm, layer, folded, C: tl.constexpr, ROWS: tl.constexpr):
    outputs = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    offsets = outputs[:, None] * C + tl.arange(0, C)[None, :]
    norm, weight = load_norm(norm, C), 0.5 * tl.load(layer.weight + offsets).to(tl.float32)
    shift = tl.zeros([ROWS], tl.float32) if norm.bias is None else tl.sum(weight * norm.bias, 1)
    if layer.bias is not None:
        shift += 0.5 * tl.load(layer.bias + outputs).to(tl.float32)
    if norm.weight is not None:
        weight *= norm.weight
    tl.store(folded.weight + offsets, _round_to_zero_sum(weight - row_mean(weight)[:, None]))
    tl.store(folded.bias + outputs, shift)


def fold(norm: Norm, layer: Linear) -> Linear:
    """Returns V, and W @ beta with the gate's own bias."""
    weight, c = layer.weight, len(layer.weight)
    folded = Linear(torch.empty_like(weight), weight.new_empty(c, dtype=torch.float32))
    fold_kernel[(c // _ROWS,)](norm, layer, folded, c, _ROWS, launch_pdl=True)
    return folded
