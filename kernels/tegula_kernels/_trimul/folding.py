"""Moves `norm_in` into the last stage's gate, whose dot then takes the input as it is.

At 256 channels, registers hold two tiles beside the accumulators, and shared memory is taken by the
weights. But three are needed: both norms' results, and the residual. With V = W * gamma,

    norm(z) @ W.T = rstd * (z @ V.T) - rstd * mean * sum(V) + W @ beta

so the residual is the gate's operand too. V is rounded in place of norm(z), and sum(V) is taken
after that, so a large mean cancels. As in `gating`, all of it is halved for the tanh.
"""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.linear import Linear
from .._common.norm import Norm, load_norm, load_vector
from .operands import Weights

_ROWS = 4


class Terms(NamedTuple):
    """What each of the gate's outputs gains from the norm."""

    slope: Tensor
    """sum(V)"""
    shift: Tensor
    """W @ beta, and the gate's own bias."""


def can_fold(pair: Tensor, weights: Weights, dtype: torch.dtype) -> bool:
    """Narrower tiles fit in any case. Rows of one width let all loads share their buffers."""
    c, h = weights.value_out.weight.shape
    is_bf16 = pair.dtype == weights.value_out.weight.dtype == dtype == torch.bfloat16
    return is_bf16 and c == h and c in (192, 256) and card_of(pair).has_wgmma


def folded_bytes(c: int) -> list[int]:
    """The sizes of what `fold` allocates."""
    return [2 * c * c, 4 * c, 4 * c]


@tegula.jit
def fold_kernel(norm, layer, weight_ptr, terms, C: tl.constexpr, ROWS: tl.constexpr):
    outputs = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    offsets = outputs[:, None] * C + tl.arange(0, C)[None, :]
    norm, weight = load_norm(norm, C), 0.5 * tl.load(layer.weight + offsets).to(tl.float32)
    folded = (weight if norm.weight is None else weight * norm.weight).to(tl.bfloat16)
    shift = tl.zeros([ROWS], tl.float32) if norm.bias is None else tl.sum(weight * norm.bias, 1)
    if layer.bias is not None:
        shift += 0.5 * tl.load(layer.bias + outputs).to(tl.float32)
    tl.store(weight_ptr + offsets, folded)
    tl.store(terms.slope + outputs, tl.sum(folded.to(tl.float32), 1))
    tl.store(terms.shift + outputs, shift)


def fold(norm: Norm, layer: Linear) -> tuple[Terms, Linear]:
    weight, c = torch.empty_like(layer.weight), len(layer.weight)
    terms = Terms(*(weight.new_empty(c, dtype=torch.float32) for _ in range(2)))
    fold_kernel[(c // _ROWS,)](norm, layer, weight, terms, c, _ROWS, launch_pdl=True)
    return terms, Linear(weight, None)


@tegula.jit
def load_terms(terms, C: tl.constexpr, CHUNK: tl.constexpr):
    """Loads each chunk's terms ahead of the loop."""
    return [
        Terms(*[load_vector(ptr + first, CHUNK) for ptr in terms]) for first in range(0, C, CHUNK)
    ]


@tegula.jit
def row_factors(z, eps):
    """Returns rstd and -rstd * mean as columns, in one pass that keeps no row in fp32.

    Both are zero for a constant row, whose rstd would only magnify the rounding of its dot.
    """
    guess = tl.sum(z[:, :8].to(tl.float32), axis=1) * 0.125
    centered = z.to(tl.float32) - guess[:, None]
    error = tl.sum(centered, axis=1) * (1.0 / z.shape[1])
    variance = tl.sum(centered * centered, axis=1) * (1.0 / z.shape[1]) - error * error
    rstd = tl.where(variance == 0, 0.0, tl.rsqrt(variance + eps))
    return rstd[:, None], (-(guess + error) * rstd)[:, None]


@tegula.jit
def unfold(product, factors, terms):
    """Returns the gate's halved logits."""
    return product * factors[0] + (factors[1] * terms.slope + terms.shift)
