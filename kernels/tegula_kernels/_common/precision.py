"""The argument `precision`, which takes the names and numbers that cuEquivariance does."""

import enum
from collections.abc import Hashable

import torch

Precision = str | int | enum.Enum | None

# MXFP8 only allows less precision than the default has, so the default serves it.
_NAMES: dict[str | int | None, str | None] = {
    **dict.fromkeys((None, "none", -1, "default", 0, "mxfp8", 4)),
    **dict.fromkeys(("tf32", 1), "tf32"),
    **dict.fromkeys(("tf32x3", 2), "tf32x3"),
    **dict.fromkeys(("ieee", 3), "ieee"),
    **dict.fromkeys(("bfloat16", "bf16", 5), "bfloat16"),
}


def precision_name(precision: Precision) -> str | None:
    key = precision.name if isinstance(precision, enum.Enum) else precision
    try:
        return _NAMES[key.lower() if isinstance(key, str) else key]
    except (KeyError, TypeError):
        raise ValueError(
            "precision must be None, 'tf32', 'tf32x3', 'ieee', 'bfloat16' or 'mxfp8', "
            f"but is {precision!r}"
        ) from None


def dot_precision(name: str | None, dtype: torch.dtype) -> str:
    """The `input_precision` of fp32 dots in an operation of this dtype.

    It is empty if it follows PyTorch's setting and Dynamo, which cannot read that, is tracing.
    """
    if dtype != torch.float32:
        return "tf32"  # It has all the digits of a 16-bit type.
    return name or ("" if torch.compiler.is_dynamo_compiling() else torch_precision())


def torch_precision() -> str:
    """For full fp32, six bf16 products are as accurate as fp32's own, and several times faster."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "bf16x6"


def ambient_precision(x: object) -> Hashable:
    """All of PyTorch's state that selects the types of the products of an operation on `x`."""
    if not torch._C._is_any_autocast_enabled():
        return getattr(x, "dtype", None) is torch.float32 and torch_precision()
    enabled = filter(torch.is_autocast_enabled, ("cuda", "cpu"))
    return torch_precision(), *[(kind, torch.get_autocast_dtype(kind)) for kind in enabled]
