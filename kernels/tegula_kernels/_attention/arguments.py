"""Checks the callers' arguments and puts them in the stages' form. The tensors may be fake."""

import math
import numbers
from typing import Any

import torch
from torch import Tensor

from .._common.checks import (
    FLOATS,
    MASK_DTYPES,
    autocast_dtype,
    broadcasts,
    check,
    check_input,
    check_kind,
    checked_eps,
    checked_mask,
)
from .._common.derivatives import Tensors
from .._common.positionwise import MAX_WIDTH, check_rows, count_positions
from .._common.precision import dot_precision
from . import core, update

MAX_HEAD_SIZE = 128
# Kernels number their tiles of queries in 32 bits, with room to step past the last.
_MAX_TILES, _TILE = 2**30, 32


def is_supported(c: int, heads: int, head_size: int) -> bool:
    """Whether `triangle_attention_update` takes these sizes."""
    fits = 0 < c <= MAX_WIDTH and 0 < head_size <= MAX_HEAD_SIZE
    return fits and 0 < heads * head_size <= MAX_WIDTH and c % 8 == 0 and head_size % 8 == 0


def _expanded(name: str, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    if tensor.ndim > 5 or not broadcasts(tensor.shape, shape):
        raise ValueError(f"{name} must broadcast to {list(shape)}, but has {list(tensor.shape)}")
    return tensor.expand(shape)


def checked_attention(
    given: Tensors, scale: float | None, return_aux: bool
) -> tuple[Tensors, core.Plan]:
    """`given` has q, k, v, bias, mask and kv_lengths."""
    q, k, v, bias, mask, lengths = given
    check_input("q", q)
    mixed, device = autocast_dtype(q), q.device
    for name, tensor in ("k", k), ("v", v):
        check_kind(name, tensor, FLOATS if mixed else (q.dtype,), device)
    check_kind("bias", bias, FLOATS, device)
    for name, tensor, length in ("q", q, "Q"), ("k", k, "K"), ("v", v, "K"):
        if not 2 <= tensor.ndim <= 5:
            raise ValueError(
                f"{name} must have shape [B, N, H, {length}, D], but has {list(tensor.shape)}"
            )
    q, k, v = (t if t.ndim == 5 else t[(None,) * (5 - t.ndim)] for t in (q, k, v))
    (batch, rows, heads, queries, d), keys = q.shape, k.shape[3]
    if not 0 < d <= MAX_HEAD_SIZE:
        raise ValueError(f"the last dimension of q must be 1 to {MAX_HEAD_SIZE}, but is {d}")
    for name, tensor in ("k", k), ("v", v):
        check(name, tensor, (batch, rows, heads, keys, d), FLOATS, device)
    _check_tiles("q", batch * rows * heads, queries + keys)

    bias = _expanded("bias", bias, (batch, 1, heads, queries, keys)).squeeze(1)
    if mask is not None and lengths is not None:
        raise ValueError("mask and kv_lengths cannot both be given")
    if mask is not None:
        check_kind("mask", mask, MASK_DTYPES, device)
        mask = _expanded("mask", mask.detach(), (batch, rows, 1, 1, keys)).squeeze((2, 3))
    elif lengths is not None:
        check_kind("kv_lengths", lengths, (torch.int32, torch.int64), device)
        mask = _expanded("kv_lengths", lengths, (batch, rows, 1, 1, 1)).squeeze((2, 3, 4))
    if not isinstance(scale, (float, type(None), numbers.Real, torch.SymFloat)):
        raise TypeError(f"scale must be a number or None, but is a {type(scale).__name__}")

    if mixed:
        q, k, v = q.to(mixed), k.to(mixed), v.to(mixed)
    if d % 8:  # Descriptors need rows of 16 bytes.
        q, k, v = (torch.nn.functional.pad(t, (0, -d % 8)) for t in (q, k, v))
    scale = int(d) ** -0.5 if scale is None else float(scale)
    heads_last = bool(q.stride(2) == d and q.stride(3) != d)
    plan = core.Plan(scale, dot_precision(None, q.dtype), heads_last, bool(return_aux))
    return (q, k, v, bias, mask), plan


def attention_results(q: Tensor, results: Tensors, return_aux: bool) -> Any:
    """Takes off the padding of what `core` returns."""
    out = results[0] if q.shape[-1] % 8 == 0 else results[0][..., : q.shape[-1]].contiguous()
    if not return_aux:
        return out
    return out, *(each[..., : q.shape[-2]].contiguous() for each in results[1:3])


def _check_tiles(name: str, heads: int, length: int) -> None:
    if heads * (length // _TILE + 1) > _MAX_TILES:
        raise ValueError(f"{name} has too many heads in all its rows: {heads} of length {length}")


def checked_update(
    given: Tensors, node: str, eps: float, transpose_bias: bool, is_band: bool = False
) -> tuple[Tensors, update.Plan]:
    """`given` is in the order of `update.TENSOR_NAMES`. A band may have any number of rows."""
    z, mask, residual, drop_mask, *parameters = given
    check_rows("z", z, ("rows" if is_band else "L", "L", "c"))
    shape, device = z.shape, z.device
    if not is_band and shape[-3] != shape[-2]:
        raise ValueError(f"z must have shape [..., L, L, c], but has {list(shape)}")
    if node not in ("starting", "ending"):
        raise ValueError(f"node must be 'starting' or 'ending', but is {node!r}")
    mixed = autocast_dtype(z)
    dtype, dtypes = mixed or z.dtype, FLOATS if mixed else (z.dtype,)
    heads = _check_parameters(parameters, shape[-1], dtypes, device)
    count_positions("z", z)
    flat = (math.prod(shape[:-3]), *shape[-3:])
    _check_tiles("z", flat[0] * flat[1] * heads, flat[2])

    if mask is not None:
        mask = checked_mask(mask, shape[:-1], device).detach().reshape(flat[:3])
    if drop_mask is not None:
        drop_mask = _checked_drop_mask(drop_mask, (*shape[:-3], shape[-2], *shape[-2:]), device)
    plan = update.Plan(
        node == "ending", bool(transpose_bias), residual is z,
        dtype, dot_precision(None, dtype), checked_eps(eps),
    )  # fmt: skip
    if residual is z:
        residual = None
    elif residual is not None:
        check("residual", residual, shape, dtypes, device)
    if len(shape) != 4:
        z, residual = z.reshape(flat), None if residual is None else residual.reshape(flat)
    return (z, mask, residual, drop_mask, *parameters), plan


def _checked_drop_mask(drop_mask: Tensor, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Returns it with one batch axis. Any of its four axes may have size 1."""
    check_kind("drop_mask", drop_mask, MASK_DTYPES, device)
    if not broadcasts(drop_mask.shape, shape):
        raise ValueError(
            f"drop_mask must broadcast to {list(shape)}, but has {list(drop_mask.shape)}"
        )
    drop_mask = drop_mask.reshape((*[1] * len(shape), *drop_mask.shape)[-len(shape) :])
    inner = drop_mask.shape[-3:]
    if math.prod(drop_mask.shape[:-3]) == 1:
        return drop_mask.reshape(1, *inner)
    return drop_mask.expand(*shape[:-3], *inner).reshape(math.prod(shape[:-3]), *inner)


def _check_parameters(
    parameters: Tensors, c: int, dtypes: tuple[torch.dtype, ...], device: torch.device
) -> int:
    """Returns the number of heads."""
    norm_weight, norm_bias, q_weight, *_, bias_weight, _ = parameters
    for name, vector in ("norm_weight", norm_weight), ("norm_bias", norm_bias):
        if vector is not None:
            check(name, vector, (c,), FLOATS, device)
    for name, weight, rows in ("q_weight", q_weight, "H * D"), ("bias_weight", bias_weight, "H"):
        check_kind(name, weight, dtypes, device)
        if weight.ndim != 2 or weight.shape[0] == 0:
            raise ValueError(f"{name} must have shape [{rows}, {c}], but has {list(weight.shape)}")
    width, heads = q_weight.shape[0], bias_weight.shape[0]
    if width % heads or not is_supported(c, heads, width // heads):
        raise ValueError(
            f"q_weight must have H * D rows, at most {MAX_WIDTH}, where D is a multiple of 8 up to "
            f"{MAX_HEAD_SIZE}, but has {width} for the H = {heads} rows of bias_weight"
        )
    shapes = (*[(width, c)] * 4, (heads, c), (c, width))
    for name, weight, shape in zip(update.WEIGHT_NAMES, parameters[2:], shapes, strict=True):
        check(name, weight, shape, (q_weight.dtype,), device)
    return int(heads)
