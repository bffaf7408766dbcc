"""A call on several ranks, given as bands with a group or as DTensors."""

from typing import Any

from torch import Tensor

from .._common.agreement import Report
from .._common.checks import all_dense
from .._common.derivatives import is_transformed, needs_backward, refuse_transforms
from .._common.precision import Precision
from .._common.ranks import check_together, is_dtensor, local_arguments, placed_like
from .arguments import Eps, checked_call
from .bands import Bands
from .operands import TENSOR_NAMES, Plan, Tensors
from .update import NAME, update

_BANDED = ("x", "mask", "residual")


def update_in_parallel(
    given: Tensors,
    group: Any,
    direction: str,
    eps: Eps,
    precision: Precision,
    has_memory_options: bool,
) -> Tensor:
    x: Tensor = given[0]
    if is_dtensor(x):
        local, group = local_arguments(dict(zip(TENSOR_NAMES, given, strict=True)), _BANDED, group)
        band = update_in_parallel(local, group, direction, eps, precision, has_memory_options)
        return placed_like(x, band)

    def check() -> tuple[tuple[Tensors, Plan], Report]:
        if has_memory_options:
            raise ValueError("out and workspace_bytes cannot be used with a group or a DTensor")
        if is_transformed():
            refuse_transforms(NAME, given)
        call = checked_call(given, direction, eps, precision, is_band=True)
        return call, {"rows": x.shape[-3], "shared": _shared(x, *call)}

    (tensors, plan), reports = check_together(x, group, check)
    rows = [report["rows"] for report in reports]
    if sum(rows) != x.shape[-2]:
        raise ValueError(
            f"the ranks' bands of x must have L = {x.shape[-2]} rows in all, but have {rows}"
        )
    bands = Bands(group, rows, reports[0]["shared"]["h"])
    return update(all_dense(tensors), plan, bands).view(x.shape)


def _shared(x: Tensor, tensors: Tensors, plan: Plan) -> dict[str, Any]:
    named = zip(TENSOR_NAMES, tensors, strict=True)
    replicated = {name: t for name, t in named if t is not None and name not in _BANDED}
    return {
        "the operation": NAME,
        "direction": "outgoing" if plan.outgoing else "incoming",
        "the batch shape of x": list(x.shape[:-3]),
        "L, the number of columns of x": x.shape[-2],
        "c, the last dimension of x": x.shape[-1],
        "h": replicated["p_out_weight"].shape[1],
        "dtype": str(plan.numerics.dtype),
        "precision": plan.numerics.precision,
        "eps": [plan.numerics.norm_in_eps, plan.numerics.norm_out_eps],
        "the device type": x.device.type,
        "which parameters are given": list(replicated),
        "the shape of drop_mask": list(replicated["drop_mask"].shape)
        if "drop_mask" in replicated
        else None,
        "whether a gradient is needed": needs_backward(tensors),
        "which parameters need gradients": [
            n for n, t in replicated.items() if needs_backward([t])
        ],
    }
