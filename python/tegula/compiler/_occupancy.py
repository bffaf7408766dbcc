"""How many programs of a kernel share a multiprocessor."""

from __future__ import annotations

import re

from ._architectures import ARCHITECTURES

_SCHEDULERS = 4  # Each has a quarter of the registers.
_REGISTER_UNIT = 256  # For each warp.
_SHARED_UNIT = 128


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def read_barriers(ptxas_log: str | None) -> int:
    """The named barriers that ptxas has reserved: all 16, if a register ever selects one."""
    used = re.search(r"used (\d+) barriers", ptxas_log or "")
    return int(used[1]) if used else 0


def occupancy(
    architecture: str, threads: int, registers: int, shared_bytes: int, barriers: int = 0
) -> str:
    """Says how many programs share a multiprocessor."""
    gpu = ARCHITECTURES[architecture]
    warps, most_warps = threads // 32, gpu.max_threads_per_multiprocessor // 32
    per_warp = _round_up(32 * max(registers, 1), _REGISTER_UNIT)
    per_scheduler = gpu.registers_per_multiprocessor // _SCHEDULERS
    reserved_bytes = gpu.shared_bytes_per_multiprocessor - gpu.max_shared_bytes
    per_program = _round_up(shared_bytes + reserved_bytes, _SHARED_UNIT)
    limits = {
        "threads": most_warps // warps,
        "the number of programs": gpu.max_programs_per_multiprocessor,
        "registers": per_scheduler // per_warp * _SCHEDULERS // warps,
        "shared memory": gpu.shared_bytes_per_multiprocessor // per_program,
    }
    if barriers and gpu.major >= 9:
        # NVIDIA's cuda_occupancy.h gives the large multiprocessors two for each program.
        most = gpu.max_programs_per_multiprocessor
        limits["barriers"] = (2 * most if most == 32 else most) // barriers
    count = min(limits.values())
    text = f"{count} program{'s' * (count != 1)} per SM ({count * warps} of {most_warps} warps)"
    if count * warps == most_warps:
        return text
    reasons = " and ".join(name for name, limit in limits.items() if limit == count)
    return f"{text}, limited by {reasons}"
