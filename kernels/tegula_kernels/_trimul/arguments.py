"""Checks the caller's arguments and puts them in the stages' form. The tensors may be fake."""

import math
from collections.abc import Sequence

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
from .._common.precision import Precision, dot_precision, precision_name
from .operands import PARAMETER_NAMES, Numerics, Plan, Tensors

MAX_WIDTH = 768

Eps = tuple[float, float | None]
"""The arguments `eps` and `norm_out_eps`."""


def checked_call(
    given: Tensors, direction: str, eps: Eps, precision: Precision, is_band: bool = False
) -> tuple[Tensors, Plan]:
    """`given` has the caller's shapes. A band may have any number of rows."""
    x, mask, drop_mask, residual = given[:4]
    parameters = given[4:]
    check_input("x", x)
    shape, device = x.shape, x.device
    if len(shape) < 3 or (not is_band and shape[-3] != shape[-2]):
        height = "rows" if is_band else "L"
        raise ValueError(f"x must have shape [..., {height}, L, c], but has {list(shape)}")
    if direction not in ("outgoing", "incoming"):
        raise ValueError(f"direction must be 'outgoing' or 'incoming', but is {direction!r}")
    length, c = shape[-2], shape[-1]
    if not is_supported_width(c):
        raise ValueError(
            f"the last dimension of x must be a multiple of 8 up to {MAX_WIDTH}, but is {c}"
        )

    name = None if precision is None else precision_name(precision)
    mixed = torch.bfloat16 if name == "bfloat16" else autocast_dtype(x)
    dtype = mixed or x.dtype
    dtypes = FLOATS if mixed else (dtype,)
    norm_in_eps = checked_eps(eps[0])
    norm_out_eps = norm_in_eps if eps[1] is None else checked_eps(eps[1], "norm_out_eps")
    numerics = Numerics(dtype, dot_precision(name, dtype), norm_in_eps, norm_out_eps)

    _check_parameters(parameters, c, dtypes, device)
    if mask is not None:
        mask = checked_mask(mask, shape[:-1], device)
    if drop_mask is not None:
        drop_mask = _checked_drop_mask(drop_mask, (*shape[:-3], length, length, c), device)
    if name == "bfloat16":
        x, mask, *parameters = (
            t.bfloat16() if t is not None and t.is_floating_point() else t
            for t in (x, mask, *parameters)
        )

    plan = Plan(direction == "outgoing", residual is x, numerics)
    if residual is x:
        residual = None
    elif residual is not None:
        check("residual", residual, shape, dtypes, device)
    if len(shape) != 4:
        flat = (math.prod(shape[:-3]), *shape[-3:])
        x, residual = x.reshape(flat), None if residual is None else residual.reshape(flat)
    return (x, mask, drop_mask, residual, *parameters), plan


def is_supported_width(width: int) -> bool:
    return width % 8 == 0 and 0 < width <= MAX_WIDTH


def _checked_drop_mask(drop_mask: Tensor, shape: Sequence[int], device: torch.device) -> Tensor:
    """Returns the drop mask in a form that `drop_mask_axes` takes. Only batch axes are expanded."""
    check_kind("drop_mask", drop_mask, MASK_DTYPES, device)
    *leading, _, length, c = shape
    batch, given = math.prod(leading), drop_mask.shape
    if given == (*leading, 1, length, c) or given == (batch * length, c):
        return drop_mask
    if not broadcasts(given, shape):
        raise ValueError(
            f"drop_mask must broadcast to {list(shape)} or have shape {[batch * length, c]}, "
            f"but has {list(given)}"
        )
    drop_mask = drop_mask.reshape((*[1] * len(shape), *given)[-len(shape) :])
    inner = drop_mask.shape[-3:]
    return drop_mask.expand(*leading, *inner).reshape(batch, *inner)


def _check_parameters(
    p: Tensors, c: int, dtypes: tuple[torch.dtype, ...], device: torch.device
) -> None:
    h = _hidden_width(p[2])
    own = (p[2].dtype,) if p[2].dtype in dtypes else dtypes
    for index, shape, is_weight in _shapes(c, h):
        t = p[index]
        if t is None and not is_weight:
            continue
        allowed = own if is_weight else FLOATS
        # This spells out `check`, since a call for each tensor shows in a small update's time.
        if not (
            isinstance(t, Tensor) and t.dtype in allowed and t.shape == shape and t.device == device
        ):
            check(PARAMETER_NAMES[index], t, shape, allowed, device)


def _shapes(c: int, h: int) -> tuple[tuple[int, tuple[int, ...], bool], ...]:
    """Each parameter's index and shape, and whether it is one of the four required weights."""
    inputs, pair, hidden, both = (2 * h, c), (c,), (h,), (2 * h,)
    return (
        (2, inputs, True), (4, inputs, True), (8, (c, h), True), (10, (c, c), True),
        (0, pair, False), (1, pair, False), (3, both, False), (5, both, False),
        (6, hidden, False), (7, hidden, False), (9, pair, False), (11, pair, False),
    )  # fmt: skip


def _hidden_width(weight: Tensor | None) -> int:
    if not isinstance(weight, Tensor):
        raise TypeError(f"p_in_weight must be a tensor, but is {type(weight).__name__}")
    shape = weight.shape
    if len(shape) != 2 or shape[0] % 2 != 0 or not is_supported_width(shape[0] // 2):
        raise ValueError(
            f"p_in_weight must have shape [2h, c], where h is a multiple of 8 up to {MAX_WIDTH}, "
            f"but has {list(shape)}"
        )
    return shape[0] // 2
