"""Checks the caller's arguments and puts them in the stages' form. The tensors may be fake."""

import enum
import math

import torch
from torch import Tensor

from .._checks import FLOATS, check, check_input, checked_eps
from .operands import PARAMETER_NAMES, Numerics, Plan, Tensors

MAX_WIDTH = 512
_MASK_DTYPES = (*FLOATS, torch.bool, torch.float64, torch.uint8, torch.int32, torch.int64)
# The numbers and names are those of cuEquivariance's enumeration.
_PRECISIONS = {None: None, 0: None, 1: "tf32", 2: "tf32x3", 3: "ieee", "default": None}
_PRECISIONS |= {"none": None, "tf32": "tf32", "tf32x3": "tf32x3", "ieee": "ieee"}

Precision = str | int | enum.Enum | None


def checked_call(
    given: Tensors, direction: str, eps: float, precision: Precision, is_band: bool = False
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

    kind = "cuda" if x.is_cuda else "cpu"
    autocast = torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(kind)
    dtype = torch.get_autocast_dtype(kind) if autocast else x.dtype
    dtypes = FLOATS if autocast else (dtype,)
    numerics = Numerics(dtype, _dot_precision(precision, dtype), checked_eps(eps))

    _check_parameters(parameters, c, dtypes, device)
    if mask is not None:
        check("mask", mask, shape[:-1], _MASK_DTYPES, device)
    if drop_mask is not None:
        leading = shape[:-3]
        is_flat = isinstance(drop_mask, Tensor) and drop_mask.ndim == 2
        drop_shape = (math.prod(leading) * length, c) if is_flat else (*leading, 1, length, c)
        check("drop_mask", drop_mask, drop_shape, _MASK_DTYPES, device)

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


def precision_name(precision: Precision) -> str | None:
    key = precision.name if isinstance(precision, enum.Enum) else precision
    try:
        return _PRECISIONS[key.lower() if isinstance(key, str) else key]
    except (KeyError, TypeError):
        raise ValueError(
            f"precision must be None, 'tf32', 'tf32x3' or 'ieee', but is {precision!r}"
        ) from None


def _dot_precision(precision: Precision, dtype: torch.dtype) -> str:
    chosen = None if precision is None else precision_name(precision)
    if dtype != torch.float32:
        return "ieee"
    # Dynamo cannot read the setting, so the operator does when it runs.
    return chosen or ("" if torch.compiler.is_dynamo_compiling() else torch_precision())


def torch_precision() -> str:
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


def _check_parameters(
    p: Tensors, c: int, dtypes: tuple[torch.dtype, ...], device: torch.device
) -> None:
    h = _hidden_width(p[2])
    check("p_in_weight", p[2], (2 * h, c), dtypes, device)
    dtypes = (p[2].dtype,)
    check("g_in_weight", p[4], (2 * h, c), dtypes, device)
    check("p_out_weight", p[8], (c, h), dtypes, device)
    check("g_out_weight", p[10], (c, c), dtypes, device)
    for index, width in (0, c), (1, c), (3, 2 * h), (5, 2 * h), (6, h), (7, h), (9, c), (11, c):
        if p[index] is not None:
            check(PARAMETER_NAMES[index], p[index], (width,), FLOATS, device)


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
