"""`triangle_attention_update`, forward and backward, on checked tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._common.checks import all_dense, dense
from .._common.derivatives import Tensors
from .._common.device import ceil_div
from .._common.linear import Linear
from .._common.norm import Norm
from .._common.norm_gradients import gradients_from_products
from .._common.operation import Operation, new_gradients
from .._common.sums import sum_rows, sum_to_shape
from .attend import Statistics, attend
from .attend_backward import Operands, Softmax, key_gradients, query_gradient
from .bias_gradient import bias_gradient_shares, sum_shares
from .emit import Output, emit, emit_backward
from .heads import Mask, Sizes, in_memory, new_statistic, sizes_of
from .input_gradient import input_gradient
from .pairs import as_pair
from .prepare import new_bias, new_mask, prepare
from .project import Input, project
from .weights import rounded, weight_products

WEIGHT_NAMES = ("q_weight", "k_weight", "v_weight", "gate_weight", "bias_weight", "out_weight")
TENSOR_NAMES = ("z", "mask", "residual", "drop_mask", "norm_weight", "norm_bias", *WEIGHT_NAMES)
"""The first four have one batch axis, and are in the caller's frame.

A residual that is `z` counts as absent, so that one kernel can sum its two gradients.
"""


class Plan(NamedTuple):
    ending: bool
    transpose_bias: bool
    adds_input: bool
    dtype: torch.dtype
    """The type of the operands of dots."""
    precision: str
    eps: float


class Rows:
    """The steps that mix rows, for a process that has them all. `parallel` has the other kind."""

    own = slice(None)

    def new_bias(self, like: Tensor, sizes: Sizes, dtype: torch.dtype) -> Tensor:
        return new_bias(like, sizes, dtype)

    def complete_bias(self, bias: Tensor) -> None:
        """Fills in what the rows held elsewhere give."""

    def complete_shares(self, shares: Tensor) -> Tensor:
        """Adds what the rows held elsewhere give to the shares of the bias's gradient."""
        return shares


_ALL_ROWS = Rows()


class Call(NamedTuple):
    """A call's tensors in the attention's frame, and its weights as the dots take them."""

    z: Tensor
    mask: Tensor | None
    residual: Tensor | None
    drop_mask: Tensor | None
    projections: tuple[Tensor, ...]
    bias_weight: Tensor
    output: Output
    plan: Plan

    @property
    def sizes(self) -> Sizes:
        batch, rows, length, _ = self.z.shape
        return Sizes(batch, rows, len(self.bias_weight), length, length)

    def heads(self, pair: Tensor) -> Tensor:
        return _heads(pair, len(self.bias_weight))

    def project(self, bias: Tensor | None, only_bias: bool = False) -> tuple[Tensor, ...]:
        """Returns q, k and v, and fills `bias`, which is from `by_position`."""
        weights, (norm, eps, *_) = () if only_bias else self.projections, self.output
        layers = Input(norm, eps, weights, self.bias_weight)
        return project(self.z, self.mask, layers, bias, self.plan.precision)

    def attend(self, qkv: Sequence[Tensor], bias: Tensor, keep: bool) -> list[Any]:
        """Returns the attention's result as a pair tensor, its log-sum-exp and its mask."""
        attended, (q, k, v) = torch.empty_like(qkv[0]), map(self.heads, qkv)
        log2_sum = new_statistic(q) if keep else None
        if q.numel() == 0:
            return [attended, log2_sum, *new_mask(q, self.sizes)]
        mask, _ = prepare(q, self.sizes, self.mask)
        attend(
            q, k, v, bias, mask, q.shape[4] ** -0.5, self.plan.precision, self.heads(attended),
            Statistics(log2_sum),
        )  # fmt: skip
        return [attended, log2_sum, *mask]

    def emit(self, attended: Tensor, out: Tensor) -> None:
        if out.numel():
            z, mask, residual, drop_mask, _, _, output, plan = self
            emit(z, mask, attended, output, drop_mask, residual, plan.precision, out)


def _heads(pair: Tensor, count: int) -> Tensor:
    return torch.unflatten(pair, 3, (count, pair.shape[3] // count)).transpose(2, 3)


def in_frame(tensor: Any, plan: Plan) -> Any:
    return tensor.transpose(1, 2) if plan.ending and tensor is not None else tensor


def by_position(bias: Tensor, plan: Plan) -> Tensor:
    """Views a bias, [batch, heads, queries, keys or more], like the pair tensor it comes from."""
    return bias[..., : bias.shape[2]].permute((0, 3, 2, 1) if plan.transpose_bias else (0, 2, 3, 1))


def open_call(tensors: Tensors, plan: Plan) -> Call:
    z, mask, residual, *rest = tensors
    drop_mask, norm_weight, norm_bias, *weights = all_dense(rest)
    *projections, gate, bias_weight, out = rounded(weights, plan.dtype, plan.precision)
    z = in_frame(as_pair(z), plan)
    residual = None if residual is None else in_frame(as_pair(residual), plan)
    return Call(
        z, in_frame(in_memory(mask), plan), z if plan.adds_input else residual,
        in_frame(drop_mask, plan), tuple(projections), bias_weight,
        Output(Norm(norm_weight, norm_bias), plan.eps, gate, out), plan,
    )  # fmt: skip


def result_dtype(tensors: Tensors, plan: Plan) -> torch.dtype:
    """The update has the dots' dtype, and adding the residual promotes it."""
    residual = tensors[0 if plan.adds_input else 2]
    return plan.dtype if residual is None or residual.dtype == plan.dtype else torch.float32


def _forward(tensors: Tensors, plan: Plan, keep: bool, rows: Rows = _ALL_ROWS) -> list[Tensor]:
    call = open_call(tensors, plan)
    bias = rows.new_bias(call.z, call.sizes, plan.dtype)
    qkv = call.project(by_position(bias, plan)[:, rows.own])
    rows.complete_bias(bias)
    attended = call.attend(qkv, bias, keep)
    kept = [*qkv, bias, *attended] if keep else []
    del qkv  # Unless they are kept, the result takes their memory.
    out = call.z.new_empty(tensors[0].shape, dtype=result_dtype(tensors, plan))
    call.emit(attended[0], in_frame(out, plan))
    return [out, *kept]


def _fake_forward(tensors: Tensors, plan: Plan, keep: bool) -> list[Tensor]:
    z, *_, bias_weight, out_weight = tensors
    out = z.new_empty(z.shape, dtype=result_dtype(tensors, plan))
    if not keep:
        return [out]
    *qkv, attended = (
        z.new_empty((*z.shape[:3], out_weight.shape[1]), dtype=plan.dtype) for _ in range(4)
    )
    q = _heads(attended, bias_weight.shape[0])
    sizes = sizes_of(q, q)
    return [
        out,
        *qkv,
        new_bias(z, sizes, plan.dtype),
        attended,
        new_statistic(q),
        *new_mask(z, sizes),
    ]


def _backward(
    d_out: Tensor,
    kept: list[Tensor],
    tensors: Tensors,
    plan: Plan,
    needs: Sequence[bool],
    rows: Rows = _ALL_ROWS,
) -> Tensors:
    """It empties `kept`, so that each `del` frees pair-sized tensors if nothing else holds them."""
    *qkv, bias, attended, log2_sum, words, bounds = kept
    kept.clear()
    if d_out.numel() == 0:
        # Other ranks may depend on this one.
        rows.complete_shares(
            bias.new_zeros((1, *bias.shape[:3], bias.shape[2]), dtype=torch.float32)
        )
        return [None if t is None else t.new_zeros(t.shape) for t in tensors]
    call, precision = open_call(tensors, plan), plan.precision
    z, mask, _, drop_mask, projections, bias_weight, output, _ = call
    d_out = in_frame(dense(d_out), plan)
    d_drop_mask = _drop_mask_gradient(call, attended, d_out, tensors[3]) if needs[3] else None
    d_attended, d_gate, d_update, gated, standard = emit_backward(
        d_out, z, mask, attended, output, drop_mask, precision
    )
    d_parameters: list[Tensor | None] = [None] * 8
    if needs[-1]:
        d_update = d_out if d_update is None else d_update
        products, _ = weight_products((d_update,), gated, precision, with_sums=False)
        (d_parameters[-1],) = sum_rows([products], [tensors[-1]])
    del d_update, gated

    operands = Operands(*map(call.heads, (*qkv, d_attended)))
    scale = operands.q.shape[4] ** -0.5
    softmax = Softmax(bias, Mask(words, bounds), log2_sum, torch.empty_like(log2_sum), scale)
    d_q = torch.empty_like(attended)
    query_gradient(operands, call.heads(attended), softmax, precision, call.heads(d_q))
    del attended
    d_k, d_v = torch.empty_like(d_q), torch.empty_like(d_q)
    key_gradients(operands, softmax, precision, call.heads(d_k), call.heads(d_v))
    shares = rows.complete_shares(bias_gradient_shares(operands, softmax, precision))
    del operands, qkv, d_attended
    gradients = (d_q, d_k, d_v, d_gate, _bias_gradient(shares, call, rows))

    if any(needs[4:-1]):
        products, sums = weight_products(gradients, standard, precision, with_sums=True)
        layers = [Linear(weight, None) for weight in all_dense(tensors[6:-1])]
        d_norm, d_layers = gradients_from_products(products, sums, output.norm, layers)
        d_parameters[:-1] = *d_norm, *(layer.weight for layer in d_layers)
    del standard
    d_z = z.new_empty(tensors[0].shape) if needs[0] else None
    if d_z is not None:
        input_gradient(
            z, mask, output.norm.weight, plan.eps, gradients,
            (*projections, output.gate_weight, bias_weight), d_out if plan.adds_input else None,
            precision, in_frame(d_z, plan),
        )  # fmt: skip
    return d_z, None, None, d_drop_mask, *d_parameters


def _bias_gradient(shares: Tensor, call: Call, rows: Rows) -> Tensor:
    """Returns it as a pair tensor, whose channels are padded with zeros to the depth of a dot."""
    batch, _, heads, length, _ = call.sizes
    channels = ceil_div(heads, 16) * 16
    pair = shares.new_empty((batch, length, length, channels), dtype=call.plan.dtype)
    as_bias = pair.permute((0, 3, 2, 1) if call.plan.transpose_bias else (0, 3, 1, 2))
    sum_shares(shares, as_bias, channels)
    return pair[:, rows.own].contiguous()[..., :heads]


def _drop_mask_gradient(call: Call, attended: Tensor, d_out: Tensor, drop_mask: Tensor) -> Tensor:
    """Each term is the update times the result's gradient, which serves as a drop mask."""
    terms = d_out.new_empty(in_frame(d_out, call.plan).shape, dtype=torch.float32)
    call._replace(drop_mask=d_out, residual=None).emit(attended, in_frame(terms, call.plan))
    return sum_to_shape(terms, drop_mask)


operation = Operation(
    "triangle_attention_update", TENSOR_NAMES, Plan,
    (_forward, _fake_forward), (_backward, new_gradients), keeps_result=False,
)  # fmt: skip
