"""Calls on several ranks that each hold a band of rows, with a group or as DTensors.

Rows share only the bias. The ending node attends within columns, so the ranks first trade their
bands of rows for bands of columns, and trade the results back.
"""

from typing import Any

import torch
from torch import Tensor, distributed

from .._common.agreement import Report
from .._common.derivatives import (
    Tensors,
    first_derivative,
    is_transformed,
    needs_backward,
    refuse_transforms,
)
from .._common.ranks import check_together, is_dtensor, local_arguments, placed_like, sum_over_ranks
from . import core, update
from .arguments import attention_results, checked_attention, checked_update
from .bias_gradient import sum_shares
from .heads import Sizes

_ATTENTION_NAMES = ("q", "k", "v", "bias", "the mask", "kv_lengths")


class _Band(update.Rows):
    def __init__(self, group: Any, heights: list[int]) -> None:
        first = sum(heights[: (rank := distributed.get_rank(group))])
        self.group, self.heights, self.own = group, heights, slice(first, first + heights[rank])

    def new_bias(self, like: Tensor, sizes: Sizes, dtype: torch.dtype) -> Tensor:
        return super().new_bias(like, sizes, dtype).zero_()

    def complete_bias(self, bias: Tensor) -> None:
        distributed.all_reduce(bias, group=self.group)

    def complete_shares(self, shares: Tensor) -> Tensor:
        total = shares.new_empty(shares.shape[1:])
        if total.numel():
            sum_shares(shares, total)
        distributed.all_reduce(total, group=self.group)
        return total[None]

    def transposed(self, band: Tensor) -> Tensor:
        """Takes a band of [batch, L, L, ...], and returns the same band of its transpose."""
        sent = band.movedim(2, 0).contiguous()
        _, batch, rows, *inner = sent.shape
        sizes = [height * sent[:1].numel() for height in self.heights]
        received = sent.new_empty(sent.numel())
        distributed.all_to_all_single(received, sent.flatten(), sizes, sizes, self.group)
        del sent
        pieces = zip(received.split_with_sizes(sizes), self.heights, strict=True)
        return torch.cat([p.view(rows, batch, n, *inner).transpose(0, 1) for p, n in pieces], 2)


class _Transposed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, band: _Band, tensor: Tensor) -> Tensor:
        ctx.band = band
        return band.transposed(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _transposed(ctx.band, gradient)


class _Replicated(torch.autograd.Function):
    """Marks tensors that all ranks share, whose gradients are then summed over the ranks."""

    @staticmethod
    def forward(ctx: Any, name: str, group: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.name, ctx.group = name, group
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        def run() -> Tensors:
            sums = [gradient.clone() for gradient in gradients]
            sum_over_ranks(sums, ctx.group)
            return sums

        return None, None, *first_derivative(ctx.name, run, gradients[0], gradients[1:])


def _transposed(band: _Band, tensor: Tensor | None) -> Any:
    return None if tensor is None else _Transposed.apply(band, tensor)  # type: ignore[no-untyped-call]


def _replicated(name: str, group: Any, tensors: Tensors) -> list[Any]:
    if not (wanted := [tensor for tensor in tensors if needs_backward([tensor])]):
        return list(tensors)
    marked = iter(_Replicated.apply(name, group, *wanted))  # type: ignore[no-untyped-call]
    return [next(marked) if needs_backward([tensor]) else tensor for tensor in tensors]


def _shared(operation: Any, tensors: Tensors, first_replicated: int) -> dict[str, Any]:
    named = list(zip(operation.names, tensors, strict=True))
    return {
        "the operation": operation.name,
        "the device type": tensors[0].device.type,
        "which arguments need gradients": [name for name, t in named if needs_backward([t])],
        **{
            f"the shape of {name}": None if t is None else list(t.shape)
            for name, t in named[first_replicated:]
            if name != "mask"
        },
    }


def attention_in_parallel(given: Tensors, group: Any, scale: float | None, return_aux: bool) -> Any:
    q = given[0]
    if is_dtensor(q):
        named = dict(zip(_ATTENTION_NAMES, given, strict=True))
        # A mask that all rows share is not cut into bands.
        banded = [n for n, t in named.items() if is_dtensor(t) and t.shape[-4:-3] == q.shape[-4:-3]]
        given, group = local_arguments(named, set(banded) - {"bias"}, group, rows_axis=-4)

    def check() -> tuple[tuple[Tensors, core.Plan], Report]:
        if is_transformed():
            refuse_transforms(core.operation.name, given)
        tensors, plan = checked_attention(given, scale, return_aux)
        shared = {"dtype": str(tensors[0].dtype), "scale": plan.scale}
        return (tensors, plan), {"shared": _shared(core.operation, tensors, 3) | shared}

    ((*qkv, bias, mask), plan), _ = check_together(given[0], group, check)
    (bias,) = _replicated(core.operation.name, group, [bias])
    results = attention_results(given[0], core.operation.run((*qkv, bias, mask), plan), return_aux)
    if not is_dtensor(q):
        return results
    bands = results if return_aux else [results]
    placed = tuple(placed_like(q, band.contiguous(), 1, from_axis=-4) for band in bands)
    return placed if return_aux else placed[0]


def update_in_parallel(
    given: Tensors, group: Any, options: tuple[str, float, bool], has_memory_options: bool
) -> Tensor:
    whole, name = given[0], update.operation.name
    if is_dtensor(whole):
        named = dict(zip(update.TENSOR_NAMES, given, strict=True))
        given, group = local_arguments(named, update.TENSOR_NAMES[:3], group)

    def check() -> tuple[tuple[Tensors, update.Plan], Report]:
        if has_memory_options:
            raise ValueError("out and workspace_bytes cannot be used with a group or a DTensor")
        if is_transformed():
            refuse_transforms(name, given)
        tensors, plan = checked_update(given, *options, is_band=True)
        z, mask, residual = tensors[:3]
        shared = {
            "node": options[0],
            "the shape of z apart from its rows": [*given[0].shape[:-3], *z.shape[2:]],
            "the dtypes of z and residual": [
                t if t is None else str(t.dtype) for t in (z, residual)
            ],
            "whether there is a mask": mask is not None,
            "whether residual is z": plan.adds_input,
            **{
                key: str(getattr(plan, key))
                for key in ("transpose_bias", "dtype", "precision", "eps")
            },
        }
        shared = _shared(update.operation, tensors, 3) | shared
        return (tensors, plan), {"rows": z.shape[1], "shared": shared}

    (tensors, plan), reports = check_together(given[0], group, check)
    z, mask, residual = tensors[:3]
    band = _Band(group, [report["rows"] for report in reports])
    if sum(band.heights) != z.shape[2]:
        raise ValueError(
            f"the ranks' bands of z must have L = {z.shape[2]} rows in all, but have {band.heights}"
        )
    drop_mask, *parameters = _replicated(name, group, tensors[3:])
    if plan.ending:
        mask = None if mask is None else band.transposed((mask != 0).view(torch.uint8))
        z, residual = _transposed(band, z), _transposed(band, residual)
        drop_mask = update.in_frame(drop_mask, plan)
    if drop_mask is not None and drop_mask.shape[1] > 1:
        drop_mask = drop_mask[:, band.own]
    tensors = (z, mask, residual, drop_mask, *parameters)
    out: Tensor = update.operation.run(tensors, plan._replace(ending=False), band)[0]
    out = (_transposed(band, out) if plan.ending else out).view(given[0].shape)
    return placed_like(whole, out) if is_dtensor(whole) else out
