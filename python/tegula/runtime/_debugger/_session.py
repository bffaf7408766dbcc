"""Acts on the probes of one launch."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence

from ..._frontend import _probes
from ...compiler import _settings
from ...errors import KernelError
from .._arguments import Leaf
from ._frames import Frames
from ._origins import Origins
from ._values import decode, render

ProgramId = tuple[int, int, int]
Callback = Callable[[int, ProgramId, list[bytes]], None]


class _Session:
    def __init__(
        self, probes: Sequence[_probes.Probe], grid: ProgramId, leaves: Sequence[Leaf]
    ) -> None:
        self._probes = probes
        self._leaves = leaves
        self._names_programs = math.prod(grid) > 1
        self._chosen = _settings.chosen_program()
        self._is_within_line = False
        self._origins: dict[ProgramId, Origins] = {}
        self.frames = Frames()

    def receive(self, number: int, program: ProgramId, data: list[bytes]) -> None:
        action, slots = self._probes[number]
        is_check = isinstance(action, (_probes.Steps, _probes.Failure, _probes.End))
        if not is_check and self._chosen not in (None, program):
            return
        values = [decode(*pair, self._leaves) for pair in zip(data, slots, strict=True)]
        if isinstance(action, _probes.Steps):
            if program not in self._origins:
                self._origins[program] = Origins(program)
            self._origins[program].follow(action, slots, values)
        elif isinstance(action, _probes.Print):
            self._print(render(action.parts, values), action, program)
        elif isinstance(action, _probes.Line):
            self.frames.reach(action, values, program)
        elif isinstance(action, _probes.Breakpoint):
            self.frames.run(functools.partial(breakpoint, *action.args, **action.kwargs))
        elif isinstance(action, _probes.Failure):
            message = f"assertion failed: {render(action.parts, values)} (program {program})"
            error = KernelError(message, action.locations)
            error.kind, error.program_id = "assertion", program
            raise error
        else:
            self._origins.pop(program, None)
            self.frames.finish(program)

    def _print(self, text: str, action: _probes.Print, program: ProgramId) -> None:
        if self._names_programs and text and not self._is_within_line:
            # On a line of its own it leaves the rows of a tile aligned.
            text = f"pid {program}" + ("\n" if "\n" in text[:-1] else " ") + text
        if text:
            self._is_within_line = not text.endswith("\n")
        file = getattr(sys, action.file) if isinstance(action.file, str) else action.file
        print(text, end="", file=file, flush=hasattr(file, "flush"))


def simulate_with_probes(
    simulate: Callable[[Callback], None],
    probes: Sequence[_probes.Probe],
    grid: ProgramId,
    leaves: Sequence[Leaf],
) -> None:
    """Calls `simulate` with the function that is to receive the probes."""
    session = _Session(probes, grid, leaves)
    if any(isinstance(probe.action, _probes.Breakpoint) for probe in probes):
        session.frames.mirror(functools.partial(simulate, session.receive))
    else:
        simulate(session.receive)
