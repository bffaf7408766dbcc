"""The library's table of GPU architectures."""

from __future__ import annotations

from typing import NamedTuple

from .. import _core


class Architecture(NamedTuple):
    """The limits of a GPU architecture, and a well-known card that has it."""

    name: str
    major: int
    minor: int
    target: str  # The architecture whose instructions tegula selects for this one.
    has_tma: bool  # Whether tegula uses TMA here.
    has_wgmma: bool
    max_threads: int  # For one program.
    max_shared_bytes: int  # For one program.
    max_threads_per_multiprocessor: int
    max_programs_per_multiprocessor: int
    registers_per_multiprocessor: int
    shared_bytes_per_multiprocessor: int
    card: str  # The one that the simulator stands for. The remaining fields describe it.
    multiprocessors: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int


ARCHITECTURES = {row["name"]: Architecture(**row) for row in _core.architectures()}
