"""What every call on several ranks needs, whether it is given bands with a group or DTensors."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from .agreement import Report, agree_on_mesh, check_agreement, error_report, gather
from .derivatives import needs_backward

_Checked = TypeVar("_Checked")

# The first entry of both kinds of report, for the others differ.
_KIND = "whether x is a DTensor"


def is_dtensor(x: object) -> bool:
    if type(x) is Tensor:  # This spares Dynamo a walk through all of `sys.modules`.
        return False
    module = sys.modules.get("torch.distributed.tensor")  # Importing it takes a second.
    return module is not None and isinstance(x, module.DTensor)


def check_together(
    x: object, group: Any, check: Callable[[], tuple[_Checked, Report]]
) -> tuple[_Checked, list[Report]]:
    """Returns what `check` does, with every rank's report, or raises on every rank."""
    if not isinstance(group, distributed.ProcessGroup):
        raise TypeError(f"group must be a process group that has this rank, but is {group!r}")
    try:
        checked, report = check()
    except (NotImplementedError, TypeError, ValueError) as error:
        gather(error_report(error), x, group)
        raise
    reports = gather(report | {"shared": {_KIND: False, **report["shared"]}}, x, group)
    check_agreement(reports)
    return checked, reports


def sum_over_ranks(gradients: Iterable[Tensor | None], group: Any) -> None:
    """Sums gradients in place, in fp32 and with one collective."""
    if partial := [d for d in gradients if d is not None]:
        total = torch.cat([d.flatten().float() for d in partial])
        distributed.all_reduce(total, group=group)
        sums = total.split_with_sizes([d.numel() for d in partial])
        for d, summed in zip(partial, sums, strict=True):
            d.copy_(summed.view_as(d))


def local_arguments(
    given: Mapping[str, Any], banded: Collection[str], group: Any, rows_axis: int = -3
) -> tuple[list[Any], Any]:
    """Returns this rank's part of each argument, and the group that shares the rows.

    The first argument is a DTensor with rows on `rows_axis`. Any not in `banded` is made whole.
    """
    name, x = next(iter(given.items()))
    mesh, placements, error = x.device_mesh, x.placements, None
    try:
        group = _group_of_rows(name, x, group, rows_axis)
    except ValueError as found:
        error = found
    layouts = {name: _layout(tensor) for name, tensor in given.items()}
    agree_on_mesh(mesh, {_KIND: True, **layouts}, error, x)
    band = x.to_local()

    def local(name: str, tensor: Any) -> Any:
        if not is_dtensor(tensor):
            return tensor
        if name not in banded:
            return tensor.full_tensor()
        if name == "mask" and tensor.shape != x.shape[:-1]:
            tensor = tensor.expand(x.shape[:-1])
        return band if tensor is x else tensor.redistribute(mesh, placements).to_local()

    return [local(name, tensor) for name, tensor in given.items()], group


def placed_like(x: Any, band: Tensor, rows_axis: int = -3, from_axis: int = -3) -> Tensor:
    """Returns the DTensor of which this is a band, shared out as `x` is on `from_axis`."""
    from torch.distributed.tensor import DTensor, Shard

    shape = list(band.shape)
    shape[rows_axis] = x.shape[from_axis]
    placements = [p if p.is_replicate() else Shard(rows_axis % len(shape)) for p in x.placements]
    whole = torch.empty(shape, device="meta")
    return DTensor.from_local(
        band, x.device_mesh, placements, shape=whole.shape, stride=whole.stride()
    )


def _layout(tensor: Any) -> str:
    """What decides the collectives that move a DTensor and its gradient."""
    if not is_dtensor(tensor):
        return "no DTensor"
    gradient = " with a gradient" if needs_backward([tensor]) else ""
    return f"{tensor.dtype} {list(tensor.shape)} as {list(tensor.placements)}{gradient}"[:200]


def _group_of_rows(name: str, x: Any, given_group: Any, rows_axis: int) -> Any:
    from torch.distributed.tensor import Shard

    sharded = [axis for axis, placement in enumerate(x.placements) if not placement.is_replicate()]
    if x.ndim < -rows_axis or [x.placements[axis] for axis in sharded] != [
        Shard(x.ndim + rows_axis)
    ]:
        raise ValueError(
            f"{name} must be sharded on its rows along one dimension of its mesh, and replicated "
            f"along any other, but has shape {list(x.shape)} and placements {list(x.placements)}"
        )
    if given_group not in (None, group := x.device_mesh.get_group(sharded[0])):
        raise ValueError(f"group must be None when {name} is a DTensor, whose mesh has the group")
    return group
