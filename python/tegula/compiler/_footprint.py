"""How much shared memory a kernel needs, found without making its code."""

from __future__ import annotations

import contextlib
import struct
from typing import NamedTuple

from . import _disk_cache
from ._architectures import ARCHITECTURES
from ._binary import _STAGES
from ._program import Program

_ENTRY = struct.Struct("<2q")


class Footprint(NamedTuple):
    """Bytes of shared memory for each program."""

    wanted: int  # With every buffer that the kernel asks for.
    shared: int  # After the compiler has given up buffers to meet the limit, as far as it can.
    limit: int  # The card's. A launch raises OutOfResources if `shared` is more.


def measure(program: Program) -> Footprint:
    limit = ARCHITECTURES[program.destination.architecture].max_shared_bytes
    if stored := _disk_cache.read(program.hash, "footprint"):
        with contextlib.suppress(struct.error):  # A damaged entry is measured again.
            wanted, shared = _ENTRY.unpack(stored)
            return Footprint(wanted, shared, limit)
    placed = program.compile(last_stage=_STAGES["gpu"]).info()
    shared = wanted = placed["shared_bytes"]
    for *_, id, fields in placed["diagnostics"]:
        if id == "frugal":
            wanted = int(fields["bytes"])
    _disk_cache.write(program.hash, "footprint", _ENTRY.pack(wanted, shared))
    return Footprint(wanted, shared, limit)
