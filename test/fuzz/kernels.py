"""The generator of well-typed kernels."""

import contextlib

from hypothesis import strategies as st

from . import arithmetic, control, memory, shapes
from .draft import Draft
from .values import any_type, convert, value

__all__ = ["arithmetic", "drafts", "kernels", "shapes"]  # Importing these registers their rules.

CHECK = "check.check(kernel, ARGUMENTS, {programs}, device, {options})"


def _output(d):
    d.fuel = d.pick(1, 2, 3, 4, 6, 9)
    shape = d.shape(d.pick(2, 2, 2, 2, 2, 1, 1, 3, 3, 4, 0), per_thread=d.pick(32, 32, 64))
    if d.num_warps >= 4 and (d.is_tuned or d.chance(8)):
        shape = (d.pick(64, 64, 128), d.extent(64))  # The rows that wgmma takes.
    with contextlib.ExitStack() as around:
        if d.chance(2 if d.is_tuned else 4):
            around.enter_context(control.loop(d))
        if d.chance(12):
            around.enter_context(control.branch(d))
        type = any_type(d)
        # Most kernels that need the pipeliner are a loop of dots with an epilogue.
        result = control.accumulation(d, shape, type) if d.chance(2 if d.is_tuned else 6) else None
        memory.store(d, convert(d, result, type) if result else value(d, shape, type))


@st.composite
def drafts(draw):
    d = Draft(draw)
    for _ in range(d.pick(1, 1, 2)):
        d.grouped(_output)
    return d


def kernels():
    """Files that each check one kernel against its twin."""
    return drafts().map(lambda draft: draft.file(CHECK))
