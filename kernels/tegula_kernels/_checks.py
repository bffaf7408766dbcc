"""Argument checks. Each error names the argument, and is raised before any launch."""

import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

FLOATS = (torch.bfloat16, torch.float16, torch.float32)


def check_input(name: str, tensor: Tensor) -> None:
    """Checks the tensor from which the other arguments take their device and sizes."""
    if not isinstance(tensor, Tensor) or tensor.dtype not in FLOATS:
        raise _type_error(name, tensor, FLOATS)
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"{name} must be on a CUDA device or the CPU, but is on {tensor.device}")


def check(
    name: str,
    tensor: Tensor | None,
    shape: Sequence[int],
    dtypes: Collection[torch.dtype],
    device: torch.device,
) -> None:
    if not isinstance(tensor, Tensor) or tensor.dtype not in dtypes:
        raise _type_error(name, tensor, dtypes)
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, but has {list(tensor.shape)}")
    if tensor.device != device:
        raise ValueError(f"{name} must be on {device} like the input, but is on {tensor.device}")


def checked_eps(eps: float) -> float:
    if not isinstance(eps, (float, numbers.Real)):
        raise TypeError(f"eps must be a number, but is a {type(eps).__name__}")
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but is {eps}")
    # The rows of zeros that fill a partial tile must normalise to zeros, even for eps = 0.
    return max(float(eps), 1e-36)


def is_dense(tensor: Tensor) -> bool:
    """Descriptors need tensors that are contiguous and aligned to 16 bytes."""
    return tensor.is_contiguous() and tensor.data_ptr() % 16 == 0


def dense(tensor: Tensor) -> Tensor:
    return tensor if is_dense(tensor) else tensor.clone(memory_format=torch.contiguous_format)


def all_dense(tensors: Iterable[Tensor | None]) -> list[Any]:
    # This spells out `is_dense`, since calls for a dozen tensors show in a small update's time.
    return [
        t if t is None or (t.is_contiguous() and t.data_ptr() % 16 == 0) else dense(t)
        for t in tensors
    ]


def _type_error(name: str, tensor: object, dtypes: Collection[torch.dtype]) -> TypeError:
    if not isinstance(tensor, Tensor):
        return TypeError(f"{name} must be a tensor, but is {type(tensor).__name__}")
    choices = " or ".join(map(str, dtypes))
    return TypeError(f"{name} must have dtype {choices}, but has {tensor.dtype}")
