"""`triangle_attention`, forward and backward, on checked tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._common.derivatives import Tensors
from .._common.operation import Operation
from .attend import Statistics, attend
from .attend_backward import Operands, Softmax, key_gradients, query_gradient
from .bias_gradient import bias_gradient_shares, sum_shares
from .heads import Mask, addressable, new_statistic, sizes_of
from .prepare import new_bias, new_mask, prepare

TENSOR_NAMES = ("q", "k", "v", "bias", "mask")
"""`bias` and `mask` are as `prepare` takes them."""


class Plan(NamedTuple):
    scale: float
    precision: str
    heads_last: bool
    """Whether the result and the gradients lie in memory as [batch, rows, length, heads, D]."""
    return_aux: bool


def _new_like(heads: Tensor, plan: Plan) -> Tensor:
    _, rows, count, length, d = heads.shape
    inner = (d, count * d) if plan.heads_last else (length * d, d)
    row = count * length * d
    return heads.new_empty_strided(heads.shape, (rows * row, row, *inner, 1))


def _new_results(q: Tensor, plan: Plan, keep: bool) -> tuple[Tensor, Statistics]:
    wanted = (keep, keep, plan.return_aux, plan.return_aux)
    return _new_like(q, plan), Statistics(*[new_statistic(q) if want else None for want in wanted])


def _listed(out: Tensor, statistics: Statistics, bias: Tensor, mask: Mask) -> list[Tensor]:
    """The result, the two of `return_aux`, and the five that the backward needs, if asked for."""
    log2_sum, factor, *aux = statistics
    kept: list[Any] = [] if log2_sum is None else [log2_sum, factor, bias, *mask]
    return [out, *[each for each in aux if each is not None], *kept]


def _fake_forward(tensors: Tensors, plan: Plan, keep: bool) -> list[Tensor]:
    q, k, _, bias, _ = tensors
    sizes = sizes_of(q, k)
    return _listed(*_new_results(q, plan, keep), new_bias(q, sizes, bias.dtype), new_mask(q, sizes))


def _forward(tensors: Tensors, plan: Plan, keep: bool) -> list[Tensor]:
    q, k, v, bias, mask = tensors
    if q.numel() == 0 or k.numel() == 0:
        return [tensor.zero_() for tensor in _fake_forward(tensors, plan, keep)]
    mask, bias = prepare(q, sizes_of(q, k), mask, bias)
    out, statistics = _new_results(q, plan, keep)
    q, k, v = addressable(q), addressable(k), addressable(v)
    attend(q, k, v, bias, mask, plan.scale, plan.precision, out, statistics)
    return _listed(out, statistics, bias, mask)


def _backward(
    d_out: Tensor, kept: list[Tensor], tensors: Tensors, plan: Plan, needs: Sequence[bool]
) -> Tensors:
    q, k, v, given_bias, _ = tensors
    if q.numel() == 0 or k.numel() == 0:
        return [t if t is None else t.zero_() for t in _fake_backward(tensors, plan)]
    out, *_, log2_sum, factor, bias, words, bounds = kept
    operands = Operands(*map(addressable, (q, k, v, d_out)))
    softmax = Softmax(bias, Mask(words, bounds), log2_sum, torch.empty_like(log2_sum), plan.scale)
    d_q, d_k, d_v, d_bias = _new_like(q, plan), None, None, None
    operands = query_gradient(operands, addressable(out), softmax, plan.precision, d_q, factor)
    if needs[1] or needs[2]:
        d_k, d_v = _new_like(k, plan), _new_like(v, plan)
        key_gradients(operands, softmax, plan.precision, d_k, d_v)
    if needs[3]:
        d_bias = given_bias.new_empty(given_bias.shape)
        sum_shares(bias_gradient_shares(operands, softmax, plan.precision), d_bias)
    return d_q, d_k, d_v, d_bias, None


def _fake_backward(tensors: Tensors, plan: Plan) -> Tensors:
    return *(_new_like(t, plan) for t in tensors[:3]), tensors[3].new_empty(tensors[3].shape), None


operation = Operation(
    "triangle_attention", TENSOR_NAMES, Plan,
    (_forward, _fake_forward), (_backward, _fake_backward), keeps_result=True,
)  # fmt: skip
