"""The two entry points, which check their arguments and put them in the stages' form."""

import enum
import math

import torch
from torch import Tensor

from .._checks import FLOATS, check_input, checked, checked_eps, checked_or_none, dense
from .operands import Linear, Norm, Numerics, Weights
from .update import update

_MAX_WIDTH = 512
_MASK_DTYPES = (*FLOATS, torch.bool, torch.float64, torch.uint8, torch.int32, torch.int64)
# The numbers and names are those of cuEquivariance's enumeration.
_PRECISIONS = {None: None, 0: None, 1: "tf32", 2: "tf32x3", 3: "ieee", "default": None}
_PRECISIONS |= {"none": None, "tf32": "tf32", "tf32x3": "tf32x3", "ieee": "ieee"}

Precision = str | int | enum.Enum | None


def triangle_multiplicative_update(
    x: Tensor,
    direction: str = "outgoing",
    mask: Tensor | None = None,
    norm_in_weight: Tensor | None = None,
    norm_in_bias: Tensor | None = None,
    p_in_weight: Tensor | None = None,
    p_in_bias: Tensor | None = None,
    g_in_weight: Tensor | None = None,
    g_in_bias: Tensor | None = None,
    norm_out_weight: Tensor | None = None,
    norm_out_bias: Tensor | None = None,
    p_out_weight: Tensor | None = None,
    p_out_bias: Tensor | None = None,
    g_out_weight: Tensor | None = None,
    g_out_bias: Tensor | None = None,
    eps: float = 1e-5,
    precision: Precision = None,
    *,
    residual: Tensor | None = None,
    drop_mask: Tensor | None = None,
) -> Tensor:
    """Computes AlphaFold's triangle multiplicative update, with cuEquivariance's signature.

        n    = norm_in(x)
        a, b = halves of p_in(n) * sigmoid(g_in(n)) * mask
        t_ij = sum over k of a_ik * b_jk ("outgoing") or of a_ki * b_kj ("incoming")
        out  = residual + drop_mask * p_out(norm_out(t)) * sigmoid(g_out(n))

    Args:
        x: [..., L, L, c], in bf16, fp16 or fp32. `c` and `h` are multiples of 8 up to 512.
        mask: [..., L, L], boolean or numeric.
        p_in_weight, g_in_weight: [2h, c]. Required, like the next two, and in the dtype of `x`
            unless autocast is on. Norm parameters and biases are optional, in any float dtype.
        p_out_weight: [c, h].
        g_out_weight: [c, c].
        precision: for fp32 only, "tf32", "tf32x3" or "ieee". None follows PyTorch's setting.
        residual: shaped like `x`, and often `x` itself.
        drop_mask: [..., 1, L, c] or [B * L, c], shared by all rows.
    """
    check_input("x", x)
    shape, device = x.shape, x.device
    if len(shape) < 3 or shape[-3] != shape[-2]:
        raise ValueError(f"x must have shape [..., L, L, c], but has {list(shape)}")
    if direction not in ("outgoing", "incoming"):
        raise ValueError(f"direction must be 'outgoing' or 'incoming', but is {direction!r}")
    batch, length, c = math.prod(shape[:-3]), shape[-2], shape[-1]
    _check_width("the last dimension of x", c)
    h = _hidden_width(p_in_weight)

    kind = "cuda" if x.is_cuda else "cpu"
    autocast = torch.is_autocast_enabled(kind)
    dtype = torch.get_autocast_dtype(kind) if autocast else x.dtype
    dtypes = FLOATS if autocast else (dtype,)
    numerics = Numerics(dtype, _dot_precision(precision, dtype), checked_eps(eps))

    value_in = _linear("p_in", p_in_weight, p_in_bias, 2 * h, c, dtypes, device)
    weight_dtypes = (value_in.weight.dtype,)
    weights = Weights(
        _norm("norm_in", norm_in_weight, norm_in_bias, c, device),
        value_in,
        _linear("g_in", g_in_weight, g_in_bias, 2 * h, c, weight_dtypes, device),
        _norm("norm_out", norm_out_weight, norm_out_bias, h, device),
        _linear("p_out", p_out_weight, p_out_bias, c, h, weight_dtypes, device),
        _linear("g_out", g_out_weight, g_out_bias, c, c, weight_dtypes, device),
    )
    mask = checked_or_none("mask", mask, shape[:-1], _MASK_DTYPES, device)
    if drop_mask is not None:
        is_flat = isinstance(drop_mask, Tensor) and drop_mask.ndim == 2
        drop_shape = (batch * length, c) if is_flat else (*shape[:-3], 1, length, c)
        drop_mask = checked("drop_mask", drop_mask, drop_shape, _MASK_DTYPES, device)

    pair = _with_one_batch(dense(x), batch)
    if residual is x:
        residual = pair
    elif residual is not None:
        residual = _with_one_batch(checked("residual", residual, shape, dtypes, device), batch)
    out = update(pair, mask, drop_mask, residual, weights, direction == "outgoing", numerics)
    return out if len(shape) == 4 else out.view(shape)


def triangle_multiplicative_update_with_residual(
    pair: Tensor,
    direction: str,
    residual: Tensor | None,
    drop_mask: Tensor | None,
    *,
    norm_in_weight: Tensor | None,
    norm_in_bias: Tensor | None,
    p_in_weight: Tensor,
    g_in_weight: Tensor,
    norm_out_weight: Tensor | None,
    norm_out_bias: Tensor | None,
    p_out_weight: Tensor,
    g_out_weight: Tensor,
    mask: Tensor | None = None,
    eps: float = 1e-5,
    precision: Precision = 0,
) -> Tensor:
    """`triangle_multiplicative_update` with the signature of the Hub kernel `esmfold2-trimul`."""
    check_input("pair", pair)
    return triangle_multiplicative_update(
        pair, direction, mask,
        norm_in_weight, norm_in_bias, p_in_weight, None, g_in_weight, None,
        norm_out_weight, norm_out_bias, p_out_weight, None, g_out_weight, None,
        eps, precision, residual=residual, drop_mask=drop_mask,
    )  # fmt: skip


def _with_one_batch(tensor: Tensor, batch: int) -> Tensor:
    return tensor if tensor.ndim == 4 else tensor.view(batch, *tensor.shape[-3:])


def _check_width(what: str, width: float) -> None:
    if width % 8 != 0 or not 0 < width <= _MAX_WIDTH:
        raise ValueError(f"{what} must be a multiple of 8 up to {_MAX_WIDTH}, but is {width:g}")


def _hidden_width(weight: Tensor | None) -> int:
    if not isinstance(weight, Tensor):
        raise TypeError(f"p_in_weight must be a tensor, but is {type(weight).__name__}")
    if weight.ndim != 2:
        raise ValueError(f"p_in_weight must have shape [2h, c], but has {list(weight.shape)}")
    rows = weight.shape[0]
    _check_width("h, which is half the rows of p_in_weight,", rows / 2)
    return rows // 2


def _norm(
    name: str, weight: Tensor | None, bias: Tensor | None, width: int, device: torch.device
) -> Norm:
    return Norm(
        checked_or_none(name + "_weight", weight, (width,), FLOATS, device),
        checked_or_none(name + "_bias", bias, (width,), FLOATS, device),
    )


def _linear(
    name: str,
    weight: Tensor | None,
    bias: Tensor | None,
    outputs: int,
    inputs: int,
    dtypes: tuple[torch.dtype, ...],
    device: torch.device,
) -> Linear:
    if weight is None:
        raise TypeError(f"{name}_weight is required")
    return Linear(
        checked(name + "_weight", weight, (outputs, inputs), dtypes, device),
        checked_or_none(name + "_bias", bias, (outputs,), FLOATS, device),
    )


def _dot_precision(precision: Precision, dtype: torch.dtype) -> str:
    key = precision.name if isinstance(precision, enum.Enum) else precision
    try:
        chosen = _PRECISIONS[key.lower() if isinstance(key, str) else key]
    except (KeyError, TypeError):
        raise ValueError(
            f"precision must be None, 'tf32', 'tf32x3' or 'ieee', but is {precision!r}"
        ) from None
    if dtype != torch.float32:
        return "ieee"
    return chosen or ("tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee")
