"""How ranks compare their arguments, so that all go on or all raise.

A report holds either an "error", or under "shared" what must be the same on every rank, by the
words that an error uses for it.
"""

import json
from typing import Any

import torch
from torch import Tensor, distributed

Report = dict[str, Any]

_REPORT_BYTES = 4096


def error_report(error: Exception) -> Report:
    return {"error": ascii(str(error))[1:-1][: _REPORT_BYTES // 4]}


def gather(report: Report, x: object, group: Any) -> list[Report]:
    """Returns every rank's report. They have one size, so one collective serves any outcome."""
    device = torch.device("cpu")
    if "cpu:" not in distributed.get_backend_config(group):
        device = x.device if isinstance(x, Tensor) and x.is_cuda else torch.device("cuda")
    text = bytearray(json.dumps(report).ljust(_REPORT_BYTES), "ascii")
    ours = torch.frombuffer(text, dtype=torch.uint8).to(device)
    every = ours.new_empty(distributed.get_world_size(group) * _REPORT_BYTES)
    distributed.all_gather_into_tensor(every, ours, group=group)
    return [json.loads(bytes(row)) for row in every.view(-1, _REPORT_BYTES).tolist()]


def check_agreement(reports: list[Report]) -> None:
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


def agree_on_mesh(mesh: Any, shared: dict[str, Any], error: ValueError | None, x: Tensor) -> None:
    """Raises on every rank of the mesh, or on none. `error` is what this rank found wrong.

    A mesh has groups only along its dimensions, so an error spreads along one after the other.
    """
    for group in mesh.get_all_groups():
        reports = gather(error_report(error) if error else {"shared": shared}, x, group)
        try:
            check_agreement(reports)
        except ValueError as found:
            error = error or found
    if error:
        raise error
