"""The two entry points, which choose how a call runs."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._common.checks import all_dense, check, check_input, checked_budget
from .._common.derivatives import is_transformed, needs_backward, refuse_transforms
from .._common.library import is_traced, untraced
from .._common.precision import Precision, ambient_precision, precision_name
from .._common.ranks import is_dtensor
from .._common.replay import Replayed
from . import chunks, operators
from .arguments import Eps, checked_call
from .operands import Plan, Tensors, output_dtype
from .parallel import update_in_parallel
from .update import NAME, update

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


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
    out: Tensor | None = None,
    workspace_bytes: int | None = None,
    group: "ProcessGroup | None" = None,
    norm_out_eps: float | None = None,
) -> Tensor:
    """Computes AlphaFold's triangle multiplicative update, with cuEquivariance's signature.

        n    = norm_in(x)
        a, b = halves of p_in(n) * sigmoid(g_in(n)) * mask
        t_ij = sum over k of a_ik * b_jk ("outgoing") or of a_ki * b_kj ("incoming")
        out  = residual + drop_mask * p_out(norm_out(t)) * sigmoid(g_out(n))

    Args:
        x: [..., L, L, c], in bf16, fp16 or fp32. `c` and `h` are multiples of 8 up to 768.
        mask: [..., L, L], boolean or numeric. Its batch axes broadcast.
        p_in_weight, g_in_weight: [2h, c]. Required, like the next two, and in the dtype of `x`
            unless autocast is on. Norm parameters and biases are optional, in any float dtype.
        p_out_weight: [c, h].
        g_out_weight: [c, c].
        precision: "tf32", "tf32x3" or "ieee" for the products of an fp32 update, where None follows
            PyTorch's setting. "bfloat16" rounds `x`, `mask` and the parameters to bf16 first.
        residual: shaped like `x`, and often `x` itself.
        drop_mask: any shape that broadcasts to that of `x`, or [B * L, c] for [B, 1, L, c].
        out: where the result goes, which may be `x` or `residual`. For inference only.
        workspace_bytes: the most memory to hold besides the arguments and the result. For
            inference only. A budget that is too small raises an error that names the least.
        group: ranks that each pass a band of the rows of `x`, `mask` and `residual`, in the order
            of their ranks, and get that band of the result. The gradients of the parameters and
            of `drop_mask` come back summed over the ranks. A DTensor sharded on rows needs none.
        norm_out_eps: the second norm's eps, if it is not `eps`.
    """
    given = (
        x, mask, drop_mask, residual,
        norm_in_weight, norm_in_bias, p_in_weight, p_in_bias, g_in_weight, g_in_bias,
        norm_out_weight, norm_out_bias, p_out_weight, p_out_bias, g_out_weight, g_out_bias,
    )  # fmt: skip
    has_memory_options = out is not None or workspace_bytes is not None
    traced, both_eps = is_traced(x), (eps, norm_out_eps)
    result: Tensor
    if group is not None or (traced and is_dtensor(x)):
        # Shapes depend on what the other ranks say, which no graph can hold.
        run = untraced(update_in_parallel)
        band: Tensor = run(given, group, direction, both_eps, precision, has_memory_options)
        return band
    if is_transformed():
        untraced(refuse_transforms)(NAME, given)
    if has_memory_options:
        result = _update_into(
            x, *checked_call(given, direction, both_eps, precision), out, workspace_bytes
        )
    elif traced:
        result = operators.operator(
            x, direction, mask, *given[4:], eps, precision_name(precision),
            residual=residual, drop_mask=drop_mask, norm_out_eps=norm_out_eps,
        )  # fmt: skip
    else:
        is_training = torch.is_grad_enabled() and any(
            getattr(tensor, "requires_grad", False) for tensor in given
        )
        run = _eager if is_training else _replayed
        # A member of an enumeration counts by its name, but may equal a number that means another.
        name = None if precision is None else precision_name(precision)
        (result,) = run([*given], direction, both_eps, name, ambient_precision(x))
    return result


def _eager(
    given: list[Any], direction: str, eps: Eps, precision: Precision, ambient: Hashable
) -> tuple[Tensor]:
    """`ambient` only tells replays apart."""
    x = given[0]
    tensors, plan = checked_call(given, direction, eps, precision)
    result = update(all_dense(tensors), plan)
    return (result if x.ndim == 4 else result.view(x.shape),)


# A replay skips the checks too, which take as long as the kernels of a short protein.
_replayed: Callable[..., Any] = Replayed(_eager)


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


def _update_into(
    x: Tensor, tensors: Tensors, plan: Plan, out: Tensor | None, workspace_bytes: int | None
) -> Tensor:
    workspace_bytes = checked_budget(workspace_bytes)
    dtype = output_dtype(x if plan.residual_is_pair else tensors[3], plan.numerics)
    if out is not None:
        check("out", out, x.shape, (dtype,), x.device)
    if needs_backward((*tensors, out)):
        raise ValueError(
            "out and workspace_bytes are for inference, but an argument requires a gradient: "
            "make the call under torch.no_grad()"
        )
    out = x.new_empty(x.shape, dtype=dtype) if out is None else out
    into = operators.update_into if is_traced(x) or is_traced(out) else chunks.update_into
    into(tensors, plan, out, workspace_bytes)
    return out
