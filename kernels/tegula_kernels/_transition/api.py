"""The transition as a function, as a module and as an operator."""

import functools
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .._common.checks import (
    FLOATS,
    all_dense,
    autocast_dtype,
    check,
    check_out,
    checked_eps,
    checked_mask,
)
from .._common.derivatives import Tensors, is_transformed, needs_backward, refuse_transforms
from .._common.library import define, is_traced, untraced
from .._common.modules import own_parameters
from .._common.positionwise import Positionwise, Settings, check_rows
from .._common.precision import dot_precision
from .._common.ranks import is_dtensor
from .._common.replay import Replayed
from .backward import backward
from .forward import forward

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

MAX_HIDDEN_WIDTH = 2**16


def transition(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    gate_weight: Tensor,
    value_weight: Tensor,
    out_weight: Tensor,
    eps: float = 1e-5,
    *,
    mask: Tensor | None = None,
    residual: Tensor | None = None,
    out: Tensor | None = None,
    group: "ProcessGroup | None" = None,
) -> Tensor:
    """Computes AlphaFold3's transition, which is a LayerNorm and a SwiGLU layer.

        n   = norm(x)
        out = residual + mask * (silu(n @ gate_weight.T) * (n @ value_weight.T)) @ out_weight.T

    Args:
        x: [..., c], in bf16, fp16 or fp32. `c` is a multiple of 8 up to 512.
        norm_weight, norm_bias: [c] in any float dtype, or None.
        gate_weight, value_weight: [h, c], in the dtype of `x` unless autocast is on.
        out_weight: [c, h], likewise.
        mask: a factor for each position, boolean or numeric. Its batch axes broadcast.
        residual: shaped like `x`, and often `x` itself.
        out: where the result goes, which may be `x` or `residual`. For inference only.
        group: ranks that each pass a band of `x`, `mask` and `residual`. The gradients of the
            parameters come back summed over the ranks. A DTensor sharded on rows needs none.
    """
    given = (x, mask, residual, norm_weight, norm_bias, gate_weight, value_weight, out_weight)
    traced = is_traced(x)
    result: Tensor
    if group is not None or (traced and is_dtensor(x)):
        check_band = functools.partial(_checked_band, eps=eps, out=out)
        band: Tensor = untraced(_OPERATION.run_in_parallel)(given, group, check_band)
        return band
    if is_transformed():
        untraced(refuse_transforms)("transition", given)
    if out is not None:
        tensors, settings = _checked(given, eps)
        check("out", out, x.shape, (_result_dtype(tensors, settings),), x.device)
        if needs_backward((*tensors, out)):
            raise ValueError(
                "out is for inference, but an argument requires a gradient: "
                "make the call under torch.no_grad()"
            )
        (_into_operator if traced else _into)(out, *tensors, *settings)
        result = out
    elif traced:
        result = _operator(x, *given[3:], eps, mask=mask, residual=residual)
    else:
        result = _OPERATION.run(*_checked(given, eps))[0]
    return result


class Transition(nn.Module):
    """`transition` with its parameters, in the submodules `norm`, `gate`, `value` and `out`."""

    def __init__(
        self,
        dim: int,
        hidden_dim: int | None = None,
        *,
        eps: float = 1e-5,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        hidden_dim = 4 * dim if hidden_dim is None else hidden_dim
        self.norm = nn.LayerNorm(dim, eps, device=device, dtype=dtype)
        self.gate = nn.Linear(dim, hidden_dim, False, device, dtype)
        self.value = nn.Linear(dim, hidden_dim, False, device, dtype)
        self.out = nn.Linear(hidden_dim, dim, False, device, dtype)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        residual: Tensor | None = None,
        out: Tensor | None = None,
        group: "ProcessGroup | None" = None,
    ) -> Tensor:
        scale, shift, gate, value, down = own_parameters(self, "gate", "value", "out")
        return transition(
            x, scale, shift, gate, value, down, self.norm.eps,
            mask=mask, residual=residual, out=out, group=group,
        )  # fmt: skip


def _checked(given: Tensors, eps: float) -> tuple[Tensors, Settings]:
    x, mask, residual, norm_weight, norm_bias, gate, value, down = given
    check_rows("x", x, ["c"])
    c, device, mixed = x.shape[-1], x.device, autocast_dtype(x)
    dtype = mixed or x.dtype
    dtypes = FLOATS if mixed else (dtype,)
    for name, vector in ("norm_weight", norm_weight), ("norm_bias", norm_bias):
        if vector is not None:
            check(name, vector, (c,), FLOATS, device)
    if isinstance(gate, Tensor) and not (gate.ndim == 2 and 0 < gate.shape[0] <= MAX_HIDDEN_WIDTH):
        raise ValueError(
            f"gate_weight must have shape [h, {c}], where h is from 1 to {MAX_HIDDEN_WIDTH}, "
            f"but has {list(gate.shape)}"
        )
    h = gate.shape[0] if isinstance(gate, Tensor) else 0
    check("gate_weight", gate, (h, c), dtypes, device)
    check("value_weight", value, (h, c), dtypes, device)
    check("out_weight", down, (c, h), dtypes, device)
    if mask is not None:
        mask = checked_mask(mask, x.shape[:-1], device)
    if residual is not None:
        check("residual", residual, x.shape, dtypes, device)
    settings = Settings(dtype, dot_precision(None, dtype), checked_eps(eps), residual is x)
    return (x, mask, None if residual is x else residual, *given[3:]), settings


def _checked_band(given: Tensors, eps: float, out: Tensor | None) -> tuple[Tensors, Settings]:
    if out is not None:
        raise ValueError("out cannot be used with a group or a DTensor")
    return _checked(given, eps)


def _result_dtype(tensors: Tensors, settings: Settings) -> torch.dtype:
    """The update has the type of the dots, and adding the residual promotes it."""
    residual = tensors[0 if settings.adds_input else 2]
    return settings.dtype if residual is None or residual.dtype == settings.dtype else torch.float32


def _new_result(tensors: Tensors, settings: Settings) -> Tensor:
    x: Tensor = tensors[0]
    return x.new_empty(x.shape, dtype=_result_dtype(tensors, settings))


@Replayed
def _fill(tensors: Tensors, settings: Settings) -> Tensors:
    forward(all_dense(tensors[1:]), settings, tensors[0])
    return []


def _into(out: Tensor, *arguments: Any) -> None:
    tensors, settings = _OPERATION.split(arguments)
    if out.numel() != 0:
        check_out(out, _OPERATION.names, tensors)
        _fill([out, *tensors], settings)
        torch.autograd.graph.increment_version(out)


def _composite(
    x: Tensor, *rest: Any, mask: Tensor | None = None, residual: Tensor | None = None
) -> Any:
    # The dispatcher leaves out a trailing argument that has its default.
    tensors, settings = _checked((x, mask, residual, *rest[:5]), (*rest, 1e-5)[5])
    return _OPERATION.trace(tensors, settings)[0]


_OPERATION = Positionwise(
    "transition",
    ("x", "mask", "residual"),
    ("norm_weight", "norm_bias", "gate_weight", "value_weight", "out_weight"),
    _new_result,
    forward,
    backward,
)
_into_operator = define(
    f"_transition_into(Tensor(a!) result, {_OPERATION.schema}) -> ()", _into, lambda *_: None
)
_operator = define(
    "transition(Tensor x, Tensor? norm_weight, Tensor? norm_bias, Tensor gate_weight, "
    "Tensor value_weight, Tensor out_weight, float eps=1e-5, *, Tensor? mask=None, "
    "Tensor? residual=None) -> Tensor",
    _composite,
)
