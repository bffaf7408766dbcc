"""Questions about the GPU that a kernel is being compiled for."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._frontend._builder import ACTIVE
from ..runtime import _devices

__all__ = [
    "cuda_capability_geq",
    "current_target",
    "is_cuda",
    "is_hip",
    "is_hip_cdna3",
    "is_hip_cdna4",
    "is_hip_gfx1250",
]


class _Target(NamedTuple):
    backend: str
    arch: int
    warp_size: int


def current_target() -> Any:
    """Returns `backend`, `arch` and `warp_size`. Outside a kernel, those of the current device."""
    builder = ACTIVE.get()
    if builder is not None:
        return _Target("cuda", int(builder.options.target[3:].rstrip("af")), 32)
    gpu = _devices.describe()
    return _Target("cuda", 10 * gpu["major"] + gpu["minor"], 32)


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Says whether the target has at least this compute capability."""
    return bool(current_target().arch >= major * 10 + minor)


def is_cuda() -> bool:
    """Returns True: every target is an NVIDIA GPU."""
    return True


def is_hip() -> bool:
    """Returns False, as do `is_hip_cdna3`, `is_hip_cdna4` and `is_hip_gfx1250`."""
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip
