"""Making a binary ready to run on a GPU or in the simulator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import _core
from ..compiler import Binary, _diagnostics
from ..errors import KernelError
from . import _devices
from ._arguments import Leaf
from ._guards import Guards

Grid = tuple[int, int, int]

_ALL_MEMORY = (0, 2**63 - 1)
_has_warned_of_simulation = False


class Code(NamedTuple):
    """All that the native launcher needs to repeat a kind of launch."""

    kernel: Binary
    simulate: Callable[[Grid, Sequence[Leaf]], None]
    function: int  # The address of a `tegula_function`, on a GPU.
    checks_bounds: bool  # Whether the bounds of each pointer follow the kernel's own parameters.
    guards: Guards


def prepare(binary: Binary, leaves: Sequence[Leaf], device: int, guards: Guards) -> Code:
    for leaf, written in zip(leaves, binary._written, strict=True):
        if written and leaf.view and leaf.view.is_read_only:
            raise ValueError(f"{binary.name}(): argument '{leaf.name}' is written, but read-only")
    if device == _core.HOST:
        _warn_of_simulation()
    function = 0 if device == _core.HOST else binary._load(device)
    checks_bounds = binary._program.options.check_bounds
    return Code(binary, lambda *launch: simulate(binary, *launch), function, checks_bounds, guards)


def _warn_of_simulation() -> None:
    global _has_warned_of_simulation
    if not _has_warned_of_simulation and _devices.seems_available():
        _has_warned_of_simulation = True
        _diagnostics.warn(
            "a kernel was given CPU tensors, so it runs in the simulator, which is slow. "
            "Move the tensors to the GPU."
        )


def simulate(binary: Binary, grid: Grid, leaves: Sequence[Leaf]) -> None:
    values = [leaf.bits for leaf in leaves]
    storages = [(begin, end - begin) for begin, end in (leaf.bounds or (0, 0) for leaf in leaves)]
    if binary._program.options.check_bounds:
        # The simulator's own check says more, so the compiled one must let all pass.
        bounds = _ALL_MEMORY * sum(leaf.is_pointer for leaf in leaves)
        values += bounds
        storages += [(0, 0)] * len(bounds)
    run = functools.partial(binary._build().simulate, grid, values, storages)
    try:
        if probes := binary._program.probes:
            from ._debugger import simulate_with_probes  # It imports NumPy.

            simulate_with_probes(run, probes, grid, leaves)
        else:
            run()
    except KernelError as error:
        if 0 <= error._parameter < len(leaves):
            error.argument = leaves[error._parameter].name
        raise
