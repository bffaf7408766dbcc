"""Functions of NVIDIA GPUs."""

from __future__ import annotations

import sys

from ..._frontend._builder import current
from ..._frontend._tensor import emit, tensor
from ..._frontend._types import int32, int64
from .._elementwise import inline_asm_elementwise
from . import libdevice

__all__ = [
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]

sys.modules[f"{__name__}.libdevice"] = libdevice  # Kernels import it by either name.


def globaltimer() -> tensor:
    """Returns the GPU's clock in nanoseconds, as an int64."""
    return emit("tile.timer", (), int64, ())


def smid() -> tensor:
    """Returns the number of the multiprocessor that runs this program. It is 0 in the simulator."""
    return inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), int32, False, 1)  # type: ignore[no-any-return]


def num_warps() -> int:
    """Returns the launch's `num_warps`, as a constant."""
    return current().options.num_warps


def num_threads() -> int:
    """Returns 32 times `num_warps()`."""
    return 32 * num_warps()


def gdc_wait() -> None:
    """Waits until the kernels ahead in the stream have ended, and their writes are visible.

    Only a kernel that is launched with `launch_pdl=True` can start sooner. A call inside a loop
    takes effect before the loop.
    """
    current().op("tile.grid_wait")


def gdc_launch_dependents() -> None:
    """Lets the next kernel start, once every program has called this or ended.

    That kernel must be launched with `launch_pdl=True`. It sees this one's writes only after its
    `gdc_wait`.
    """
    current().op("tile.launch_dependents")
