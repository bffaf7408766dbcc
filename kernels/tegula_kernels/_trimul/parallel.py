"""A call on several ranks, given as bands with a group or as DTensors."""

import sys
from typing import Any

import torch
from torch import Tensor, distributed

from .._common.agreement import agree_on_mesh, check_agreement, error_report, gather
from .._common.checks import all_dense
from .._common.derivatives import is_transformed, needs_backward, refuse_transforms
from .._common.precision import Precision
from .arguments import Eps, checked_call
from .bands import Bands
from .operands import TENSOR_NAMES, Plan, Tensors
from .update import NAME, update

_BANDED = ("x", "mask", "residual")
# The first entry of both kinds of report, for the others differ.
_KIND = "whether x is a DTensor"


def is_dtensor(x: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # Importing it takes a second.
    return module is not None and isinstance(x, module.DTensor)


def update_in_parallel(
    given: Tensors,
    group: Any,
    direction: str,
    eps: Eps,
    precision: Precision,
    has_memory_options: bool,
) -> Tensor:
    if is_dtensor(given[0]):
        return _update_dtensor(given, group, direction, eps, precision, has_memory_options)
    if not isinstance(group, distributed.ProcessGroup):
        raise TypeError(f"group must be a process group that has this rank, but is {group!r}")
    try:
        if has_memory_options:
            raise ValueError("out and workspace_bytes cannot be used with a group or a DTensor")
        if is_transformed():
            refuse_transforms(NAME, given)
        tensors, plan = checked_call(given, direction, eps, precision, is_band=True)
    except (NotImplementedError, TypeError, ValueError) as error:
        gather(error_report(error), given[0], group)
        raise
    x: Tensor = given[0]
    reports = gather({"rows": x.shape[-3], "shared": _shared(x, tensors, plan)}, x, group)
    check_agreement(reports)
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
        _KIND: False,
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


def _layout(tensor: Any) -> str:
    """What decides the collectives that move a DTensor and its gradient."""
    if not is_dtensor(tensor):
        return "no DTensor"
    gradient = " with a gradient" if needs_backward([tensor]) else ""
    return f"{tensor.dtype} {list(tensor.shape)} as {list(tensor.placements)}{gradient}"[:200]


def _group_of_rows(x: Any, given_group: Any) -> Any:
    from torch.distributed.tensor import Shard

    sharded = [axis for axis, placement in enumerate(x.placements) if not placement.is_replicate()]
    if x.ndim < 3 or [x.placements[axis] for axis in sharded] != [Shard(x.ndim - 3)]:
        raise ValueError(
            "x must be sharded on its rows along one dimension of its mesh, and replicated along "
            f"any other, but has shape {list(x.shape)} and placements {list(x.placements)}"
        )
    if given_group not in (None, group := x.device_mesh.get_group(sharded[0])):
        raise ValueError("group must be None when x is a DTensor, whose mesh has the group")
    return group


def _update_dtensor(given: Tensors, group: Any, *options: Any) -> Tensor:
    from torch.distributed.tensor import DTensor

    x = given[0]
    mesh, placements, error = x.device_mesh, x.placements, None
    try:
        group = _group_of_rows(x, group)
    except ValueError as found:
        error = found
    layouts = dict(zip(TENSOR_NAMES, map(_layout, given), strict=True))
    agree_on_mesh(mesh, {_KIND: True, **layouts}, error, x)
    band = x.to_local()

    def local(name: str, tensor: Any) -> Any:
        if not isinstance(tensor, DTensor):
            return tensor
        if name not in _BANDED:
            return tensor.full_tensor()
        if name == "mask" and tensor.shape != x.shape[:-1]:
            tensor = tensor.expand(x.shape[:-1])
        return band if tensor is x else tensor.redistribute(mesh, placements).to_local()

    tensors = [local(name, tensor) for name, tensor in zip(TENSOR_NAMES, given, strict=True)]
    out = update_in_parallel(tensors, group, *options)
    stride = torch.empty(x.shape, device="meta").stride()
    return DTensor.from_local(out, mesh, placements, shape=x.shape, stride=stride)
