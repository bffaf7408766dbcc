"""Argument checks. Each error names the argument, and is raised before any launch."""

import math
import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

FLOATS = (torch.bfloat16, torch.float16, torch.float32)
MASK_DTYPES = (*FLOATS, torch.bool, torch.float64, torch.uint8, torch.int32, torch.int64)
# A constant row, such as the zeros that fill a partial tile, must normalise to zeros at eps = 0.
SMALLEST_EPS = 1e-36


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


def check_kind(
    name: str, tensor: Tensor | None, dtypes: Collection[torch.dtype], device: torch.device
) -> None:
    """`check` for a tensor of any shape."""
    check(name, tensor, getattr(tensor, "shape", ()), dtypes, device)


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    """Whether `shape` broadcasts to `to`, but for further leading axes of size 1."""
    padded = (*[1] * (len(shape) - len(to)), *to)
    sizes = zip(shape, padded[len(padded) - len(shape) :], strict=True)
    return all(size == full or size == 1 for size, full in sizes)


def checked_mask(mask: Tensor, positions: Sequence[int], device: torch.device) -> Tensor:
    """Returns the mask with an entry for each position."""
    if isinstance(mask, Tensor) and mask.shape != positions and mask.ndim >= 2:
        # With an axis left out, a size of 1 suggests a mask of tokens, which is not one of pairs.
        is_of_pairs = mask.shape[-2:] == positions[-2:]
        if (is_of_pairs or mask.ndim >= len(positions)) and broadcasts(mask.shape, positions):
            mask = mask.reshape(mask.shape[-len(positions) :]).expand(positions)
        elif is_of_pairs and mask.numel() == math.prod(positions):
            mask = mask.reshape(positions)  # cuEquivariance flattens the batch axes of each.
    check("mask", mask, positions, MASK_DTYPES, device)
    return mask


def checked_eps(eps: float, name: str = "eps") -> float:
    if not isinstance(eps, (float, numbers.Real)):
        raise TypeError(f"{name} must be a number, but is a {type(eps).__name__}")
    if not eps >= 0:
        raise ValueError(f"{name} must not be negative, but is {eps}")
    return max(float(eps), SMALLEST_EPS)


def checked_budget(workspace_bytes: Any) -> Any:
    """Returns it as an integer, or None."""
    if workspace_bytes is None or isinstance(workspace_bytes, (int, torch.SymInt)):
        return workspace_bytes
    if not isinstance(workspace_bytes, (float, numbers.Real)) or workspace_bytes != workspace_bytes:
        raise TypeError(f"workspace_bytes must be a number, but is {workspace_bytes!r}")
    return int(max(0, min(float(workspace_bytes), 2.0**62)))


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """The dtype of matrix products on the tensor's device, if autocast is on there."""
    if not torch._C._is_any_autocast_enabled():
        return None
    kind = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def is_dense(tensor: Tensor) -> bool:
    """Whether the tensor's values lie in memory as descriptors need: contiguous and aligned.

    A ZeroTensor has no memory, and a lazily negated tensor has other values there.
    """
    address = tensor.data_ptr()
    return address % 16 == 0 and address != 0 and tensor.is_contiguous() and not tensor.is_neg()


def dense(tensor: Tensor) -> Tensor:
    return tensor if is_dense(tensor) else tensor.clone(memory_format=torch.contiguous_format)


def all_dense(tensors: Iterable[Tensor | None]) -> list[Any]:
    # This spells out `is_dense`, since calls for a dozen tensors show in a small update's time.
    return [
        t
        if t is None
        or ((at := t.data_ptr()) and at % 16 == 0 and t.is_contiguous() and not t.is_neg())
        else dense(t)
        for t in tensors
    ]


def check_out(out: Tensor, names: Sequence[str], tensors: Sequence[Tensor | None]) -> None:
    """`out` may be the first tensor or the residual, but must be clear of everything else."""
    if not is_dense(out):
        raise ValueError("out must be contiguous and aligned to 16 bytes")
    start, end = out.data_ptr(), out.data_ptr() + out.nbytes
    for name, tensor in zip(names, tensors, strict=True):
        if tensor is None or (first := tensor.data_ptr()) >= end:
            continue
        last = first + tensor.nbytes
        # The kernels read a copy of a tensor that is not dense.
        if start >= last or not is_dense(tensor):
            continue
        if (first, last) != (start, end) or name not in (names[0], "residual"):
            raise ValueError(
                f"out may be {names[0]} or residual, but must not otherwise overlap {name}"
            )


def _type_error(name: str, tensor: object, dtypes: Collection[torch.dtype]) -> TypeError:
    if not isinstance(tensor, Tensor):
        return TypeError(f"{name} must be a tensor, but is {type(tensor).__name__}")
    choices = " or ".join(map(str, dtypes))
    return TypeError(f"{name} must have dtype {choices}, but has {tensor.dtype}")
