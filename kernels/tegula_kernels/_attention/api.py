"""The two entry points, which choose how a call runs, and their public operators."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from .._common.checks import check, checked_budget
from .._common.derivatives import Tensors, is_transformed, needs_backward, refuse_transforms
from .._common.library import define, is_traced, untraced
from .._common.ranks import is_dtensor
from . import core, update
from .arguments import attention_results, checked_attention, checked_update
from .parallel import attention_in_parallel, update_in_parallel
from .workspace import update_into, update_into_operator

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


def triangle_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    return_aux: bool = False,
    *,
    kv_lengths: Tensor | None = None,
    group: "ProcessGroup | None" = None,
) -> Any:
    """Computes softmax(scale * q @ k.mT + bias) @ v in each row, with cuEquivariance's signature.

    Missing leading axes are added, and stay in the result.

    Args:
        q: [B, N, H, Q, D], in bf16, fp16 or fp32, with D up to 128. It may be a view of
            [B, N, Q, H, D], and the result then is one too.
        k, v: [B, N, H, K, D], in the dtype of `q` unless autocast is on.
        bias: [B, 1, H, Q, K], in any of the three dtypes. All N rows share it.
        mask: [B, N, 1, 1, K], true or nonzero for the keys to keep. A row that keeps no key gives
            the mean of its values.
        scale: by default 1 / sqrt(D).
        return_aux: whether to return the logits' log-sum-exp and maximum as well, as fp32
            [B, N, H, Q] without a gradient.
        kv_lengths: [B, N, 1, 1, 1], in place of a mask: how many of the first keys each row keeps.
        group: ranks that each pass some of the N rows, and the same `bias`, whose gradient comes
            back summed over the ranks. A DTensor sharded on N needs none.
    """
    given, traced = (q, k, v, bias, mask, kv_lengths), is_traced(q)
    if group is not None or (traced and is_dtensor(q)):
        # Shapes depend on what the other ranks say, which no graph can hold.
        return untraced(attention_in_parallel)(given, group, scale, return_aux)
    if is_transformed():
        untraced(refuse_transforms)(core.operation.name, given)
    if traced:
        operator = _attention_with_aux_operator if return_aux else _attention_operator
        return operator(q, k, v, bias, mask, scale, kv_lengths=kv_lengths)
    results = core.operation.run(*checked_attention(given, scale, return_aux))
    return attention_results(q, results, return_aux)


def triangle_attention_update(
    z: Tensor,
    node: str,
    mask: Tensor | None = None,
    *,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    q_weight: Tensor,
    k_weight: Tensor,
    v_weight: Tensor,
    gate_weight: Tensor,
    bias_weight: Tensor,
    out_weight: Tensor,
    eps: float = 1e-5,
    transpose_bias: bool = False,
    residual: Tensor | None = None,
    drop_mask: Tensor | None = None,
    out: Tensor | None = None,
    workspace_bytes: int | None = None,
    group: "ProcessGroup | None" = None,
) -> Tensor:
    """Computes AlphaFold's gated triangle attention around the starting or the ending node.

        q, k, v, gate, b = projections of norm(z)
        o_ij = sum over k of softmax(q_ij . k_ik / sqrt(D) + b_jk) * v_ik, where mask_ik  (starting)
        o_ij = sum over k of softmax(q_ij . k_kj / sqrt(D) + b_ki) * v_kj, where mask_kj  (ending)
        out  = residual + drop_mask * out_weight(sigmoid(gate) * o)

    Args:
        z: [..., L, L, c], in bf16, fp16 or fp32. `c` is a multiple of 8 up to 512.
        node: "starting" or "ending". All arguments are in the frame of `z` for both.
        mask: [..., L, L], true or nonzero for the positions to keep. Its batch axes broadcast.
        norm_weight, norm_bias: [c] in any float dtype, or None.
        q_weight, k_weight, v_weight, gate_weight: [H * D, c], with D a multiple of 8 up to 128 and
            H * D up to 512. All weights have the dtype of `z`, unless autocast is on.
        bias_weight: [H, c].
        out_weight: [c, H * D].
        transpose_bias: whether to swap the two indices of b, as OpenFold3's ending node does.
        residual: shaped like `z`, and often `z` itself.
        drop_mask: any shape that broadcasts to that of `z`.
        out: where the result goes, which may be `z` or `residual`. For inference only.
        workspace_bytes: the most memory to hold besides the arguments and the result. For
            inference only. A budget that is too small raises an error that names the least.
        group: ranks that each pass a band of the rows of `z`, `mask` and `residual`, in the order
            of their ranks, and get that band of the result. The gradients of the parameters and
            of `drop_mask` come back summed over the ranks. A DTensor sharded on rows needs none.
    """
    given = (
        z, mask, residual, drop_mask, norm_weight, norm_bias,
        q_weight, k_weight, v_weight, gate_weight, bias_weight, out_weight,
    )  # fmt: skip
    options, traced = (node, eps, transpose_bias), is_traced(z)
    has_memory_options = out is not None or workspace_bytes is not None
    result: Tensor
    if group is not None or (traced and is_dtensor(z)):
        result = untraced(update_in_parallel)(given, group, options, has_memory_options)
    else:
        if is_transformed():
            untraced(refuse_transforms)(update.operation.name, given)
        if has_memory_options:
            result = _update_into(z, *checked_update(given, *options), out, workspace_bytes)
        elif traced:
            result = _update_operator(z, node, mask, *given[4:], *options[1:], residual, drop_mask)
        else:
            result = update.operation.run(*checked_update(given, *options))[0]
            result = result if z.ndim == 4 else result.view(z.shape)
    return result


def _update_into(
    z: Tensor, tensors: Tensors, plan: update.Plan, out: Tensor | None, workspace_bytes: int | None
) -> Tensor:
    budget, dtype = checked_budget(workspace_bytes), update.result_dtype(tensors, plan)
    if out is not None:
        check("out", out, z.shape, (dtype,), z.device)
    if needs_backward((*tensors, out)):
        raise ValueError(
            "out and workspace_bytes are for inference, but an argument requires a gradient: "
            "make the call under torch.no_grad()"
        )
    out = z.new_empty(z.shape, dtype=dtype) if out is None else out
    (update_into_operator if is_traced(z) else update_into)(out, budget, *tensors, *plan)
    return out


def _define_attention(name: str, return_aux: bool) -> Any:
    def composite(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        bias: Tensor,
        mask: Tensor | None = None,
        scale: float | None = None,
        *,
        kv_lengths: Tensor | None = None,
    ) -> Any:
        call = checked_attention((q, k, v, bias, mask, kv_lengths), scale, return_aux)
        return attention_results(q, core.operation.trace(*call), return_aux)

    return define(
        f"{name}(Tensor q, Tensor k, Tensor v, Tensor bias, Tensor? mask=None, float? scale=None, "
        f"*, Tensor? kv_lengths=None) -> {'(Tensor, Tensor, Tensor)' if return_aux else 'Tensor'}",
        composite,
    )


def _update_composite(z: Tensor, node: str, mask: Tensor | None, *rest: Any) -> Tensor:
    # The dispatcher leaves out the trailing arguments that have their defaults.
    defaults: tuple[Any, ...] = (*[None] * 8, 1e-5, False, None, None)
    *parameters, eps, transpose_bias, residual, drop_mask = rest + defaults[len(rest) :]
    call = checked_update((z, mask, residual, drop_mask, *parameters), node, eps, transpose_bias)
    out: Tensor = update.operation.trace(*call)[0]
    return out if z.ndim == 4 else out.view(z.shape)


_attention_operator = _define_attention("triangle_attention", False)
_attention_with_aux_operator = _define_attention("triangle_attention_with_aux", True)
_update_operator = define(
    "triangle_attention_update(Tensor z, str node, Tensor? mask, Tensor? norm_weight, "
    + "Tensor? norm_bias, "
    + "".join(f"Tensor {name}, " for name in update.WEIGHT_NAMES)
    + "float eps=1e-5, bool transpose_bias=False, Tensor? residual=None, Tensor? drop_mask=None) "
    + "-> Tensor",
    _update_composite,
)
