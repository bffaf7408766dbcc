"""The generator of well-typed kernels."""

import contextlib

from hypothesis import strategies as st

from . import arithmetic, control, memory, shapes
from .draft import Draft
from .values import any_type, value

__all__ = ["arithmetic", "kernels", "shapes"]  # Importing these registers their rules.


def _output(d):
    d.fuel = d.pick(1, 2, 3, 4, 6, 9)
    shape = d.shape(d.pick(2, 2, 2, 2, 2, 1, 1, 3, 3, 4, 0), per_thread=d.pick(32, 32, 64))
    if d.num_warps >= 4 and d.chance(4):
        shape = (d.pick(64, 64, 128), d.extent(64))  # The rows that wgmma takes.
    with contextlib.ExitStack() as around:
        if d.chance(4):
            around.enter_context(control.loop(d))
        if d.chance(12):
            around.enter_context(control.branch(d))
        memory.store(d, value(d, shape, any_type(d)))


@st.composite
def kernels(draw):
    """The text of a file that checks one kernel against its twin."""
    d = Draft(draw)
    for _ in range(d.pick(1, 1, 2)):
        d.grouped(_output)
    return d.source()
