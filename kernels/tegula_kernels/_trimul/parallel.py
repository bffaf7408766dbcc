"""A call on several ranks. They first compare their arguments, so that all go on or all raise."""

import json
import sys
from typing import Any

import torch
from torch import Tensor, distributed

from .._checks import all_dense
from .._library import needs_backward
from .arguments import Precision, checked_call
from .bands import Bands
from .operands import TENSOR_NAMES, Plan, Tensors
from .update import update

_BANDED = ("x", "mask", "residual")
_REPORT_BYTES = 2048


def is_dtensor(x: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # Importing it takes a second.
    return module is not None and isinstance(x, module.DTensor)


def update_in_parallel(
    given: Tensors,
    group: Any,
    direction: str,
    eps: float,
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
        tensors, plan = checked_call(given, direction, eps, precision, is_band=True)
    except (TypeError, ValueError) as error:
        _gather({"error": ascii(str(error))[1:-1][: _REPORT_BYTES // 4]}, given[0], group)
        raise
    x: Tensor = given[0]
    reports = _gather({"rows": x.shape[-3], "shared": _shared(x, tensors, plan)}, x, group)
    rows = _agreed_rows(reports, x.shape[-2])
    bands = Bands(group, rows, reports[0]["shared"]["h"])
    return update(all_dense(tensors), plan, bands).view(x.shape)


def _shared(x: Tensor, tensors: Tensors, plan: Plan) -> dict[str, Any]:
    """What must be the same on every rank, by the words that an error uses for it."""
    named = zip(TENSOR_NAMES, tensors, strict=True)
    replicated = {name: t for name, t in named if t is not None and name not in _BANDED}
    return {
        "direction": "outgoing" if plan.outgoing else "incoming",
        "the batch shape of x": list(x.shape[:-3]),
        "L, the number of columns of x": x.shape[-2],
        "c, the last dimension of x": x.shape[-1],
        "h": replicated["p_out_weight"].shape[1],
        "dtype": str(plan.numerics.dtype),
        "precision": plan.numerics.precision,
        "eps": plan.numerics.eps,
        "the device type": x.device.type,
        "which parameters are given": list(replicated),
        "whether a gradient is needed": needs_backward(tensors),
        "which parameters need gradients": [
            n for n, t in replicated.items() if needs_backward([t])
        ],
    }


def _gather(report: dict[str, Any], x: object, group: Any) -> list[dict[str, Any]]:
    """Returns every rank's report. They have one size, so one collective serves any outcome."""
    device = torch.device("cpu")
    if "cpu:" not in distributed.get_backend_config(group):
        device = x.device if isinstance(x, Tensor) and x.is_cuda else torch.device("cuda")
    text = bytearray(json.dumps(report).ljust(_REPORT_BYTES), "ascii")
    ours = torch.frombuffer(text, dtype=torch.uint8).to(device)
    every = ours.new_empty(distributed.get_world_size(group) * _REPORT_BYTES)
    distributed.all_gather_into_tensor(every, ours, group=group)
    return [json.loads(bytes(row)) for row in every.view(-1, _REPORT_BYTES).tolist()]


def _agreed_rows(reports: list[dict[str, Any]], length: int) -> list[int]:
    for rank, report in enumerate(reports):
        if "error" in report:
            raise ValueError(f"on rank {rank} of the group, {report['error']}")
    for what, first in reports[0]["shared"].items():
        for rank, report in enumerate(reports):
            if (other := report["shared"][what]) != first:
                raise ValueError(
                    f"the ranks disagree on {what}: rank 0 of the group has {first!r}, "
                    f"and rank {rank} has {other!r}"
                )
    rows = [report["rows"] for report in reports]
    if sum(rows) != length:
        raise ValueError(
            f"the ranks' bands of x must have L = {length} rows in all, but have {rows}"
        )
    return rows


def _update_dtensor(given: Tensors, group: Any, *options: Any) -> Tensor:
    from torch.distributed.tensor import DTensor, Shard

    x = given[0]
    mesh, placements = x.device_mesh, x.placements
    sharded = [axis for axis, placement in enumerate(placements) if not placement.is_replicate()]
    if x.ndim < 3 or [placements[axis] for axis in sharded] != [Shard(x.ndim - 3)]:
        raise ValueError(
            "x must be sharded on its rows along one dimension of its mesh, and replicated along "
            f"any other, but has shape {list(x.shape)} and placements {list(placements)}"
        )
    if group not in (None, own_group := mesh.get_group(sharded[0])):
        raise ValueError("group must be None when x is a DTensor, whose mesh has the group")
    band = x.to_local()

    def local(name: str, tensor: Any) -> Any:
        if not isinstance(tensor, DTensor):
            return tensor
        if name not in _BANDED:
            return tensor.full_tensor()
        return band if tensor is x else tensor.redistribute(mesh, placements).to_local()

    tensors = [local(name, tensor) for name, tensor in zip(TENSOR_NAMES, given, strict=True)]
    out = update_in_parallel(tensors, own_group, *options)
    stride = torch.empty(x.shape, device="meta").stride()
    return DTensor.from_local(out, mesh, placements, shape=x.shape, stride=stride)
