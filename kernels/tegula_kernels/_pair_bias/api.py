"""The pair bias as a function, as a module and as an operator."""

import functools
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .._common.checks import FLOATS, autocast_dtype, check, checked_eps
from .._common.derivatives import Tensors, is_transformed, refuse_transforms
from .._common.library import define, is_traced, untraced
from .._common.modules import own_parameters
from .._common.positionwise import Positionwise, Settings, check_rows
from .._common.precision import dot_precision
from .._common.ranks import is_dtensor
from .kernels import backward, forward

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

MAX_HEADS = 32


def pair_bias(
    z: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    weight: Tensor,
    eps: float = 1e-5,
    *,
    group: "ProcessGroup | None" = None,
) -> Tensor:
    """Returns `norm(z) @ weight.T` with the heads first, as a contiguous [..., H, rows, L].

    Args:
        z: [..., rows, L, c], in bf16, fp16 or fp32. `c` is a multiple of 8 up to 512.
        norm_weight, norm_bias: [c] in any float dtype, or None.
        weight: [H, c] for up to 32 heads, in the dtype of `z` unless autocast is on.
        group: ranks that each pass a band of the rows of `z`. The gradients of the parameters
            come back summed over the ranks. A DTensor sharded on rows needs none.
    """
    given, traced = (z, norm_weight, norm_bias, weight), is_traced(z)
    if group is not None or (traced and is_dtensor(z)):
        check_band = functools.partial(_checked, eps=eps)
        band: Tensor = untraced(_OPERATION.run_in_parallel)(given, group, check_band, rows_axis=-2)
        return band
    if is_transformed():
        untraced(refuse_transforms)("pair_bias", given)
    result: Tensor = _operator(*given, eps) if traced else _OPERATION.run(*_checked(given, eps))[0]
    return result


class PairBias(nn.Module):
    """`pair_bias` with its parameters, in the submodules `norm` and `projection`."""

    def __init__(
        self,
        dim: int,
        heads: int,
        *,
        eps: float = 1e-5,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim, eps, device=device, dtype=dtype)
        self.projection = nn.Linear(dim, heads, False, device, dtype)

    def forward(self, z: Tensor, *, group: "ProcessGroup | None" = None) -> Tensor:
        scale, shift, weight = own_parameters(self, "projection")
        return pair_bias(z, scale, shift, weight, self.norm.eps, group=group)


def _checked(given: Tensors, eps: float) -> tuple[Tensors, Settings]:
    z, norm_weight, norm_bias, weight = given
    check_rows("z", z, ["rows", "L", "c"])
    c, device, mixed = z.shape[-1], z.device, autocast_dtype(z)
    dtype = mixed or z.dtype
    for name, vector in ("norm_weight", norm_weight), ("norm_bias", norm_bias):
        if vector is not None:
            check(name, vector, (c,), FLOATS, device)
    if isinstance(weight, Tensor) and not (weight.ndim == 2 and 0 < weight.shape[0] <= MAX_HEADS):
        raise ValueError(
            f"weight must have shape [H, {c}], where H is from 1 to {MAX_HEADS}, "
            f"but has {list(weight.shape)}"
        )
    heads = weight.shape[0] if isinstance(weight, Tensor) else 0
    check("weight", weight, (heads, c), FLOATS if mixed else (dtype,), device)
    return given, Settings(dtype, dot_precision(None, dtype), checked_eps(eps))


def _new_result(tensors: Tensors, settings: Settings) -> Tensor:
    z: Tensor = tensors[0]
    return z.new_empty((*z.shape[:-3], tensors[3].shape[0], *z.shape[-3:-1]), dtype=settings.dtype)


def _composite(*arguments: Any) -> Any:
    # The dispatcher leaves out a trailing argument that has its default.
    tensors, settings = _checked(arguments[:4], (*arguments, 1e-5)[4])
    return _OPERATION.trace(tensors, settings)[0]


_OPERATION = Positionwise(
    "pair_bias", ("z",), ("norm_weight", "norm_bias", "weight"), _new_result, forward, backward
)
_operator = define(
    "pair_bias(Tensor z, Tensor? norm_weight, Tensor? norm_bias, Tensor weight, float eps=1e-5) "
    "-> Tensor",
    _composite,
)
