"""The report of `CompiledKernel.explain`."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from ._architectures import ARCHITECTURES

_Line = tuple[str, int]
_Frame = tuple[str, int, int]  # File, line and column.

_OWN_FILES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_WIDTH = re.compile(r"(\w+): (\d+)-byte accesses")
# Lowering says this of an access that it made narrower than an earlier remark had planned.
_NARROWED = ("limited by the layout", "limited by the instruction")

_SCHEDULERS = 4  # Each has a quarter of the registers.
_REGISTER_UNIT = 256  # For each warp.
_SHARED_UNIT = 128


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def occupancy(architecture: str, threads: int, registers: int, shared_bytes: int) -> str:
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
    count = min(limits.values())
    text = f"{count} program{'s' * (count != 1)} per SM ({count * warps} of {most_warps} warps)"
    if count * warps == most_warps:
        return text
    reasons = " and ".join(name for name, limit in limits.items() if limit == count)
    return f"{text}, limited by {reasons}"


def _without_superseded(remarks: Iterable[str]) -> list[str]:
    """Drops the planned widths of an access that the final code does not reach."""
    kept: list[str] = []
    for text in remarks:
        if text.endswith(" uses TMA"):
            kept = [each for each in kept if not _WIDTH.match(each)]
        elif text.endswith(_NARROWED) and (final := _WIDTH.match(text)):
            kept = [
                each
                for each in kept
                if not (planned := _WIDTH.match(each))
                or planned[1] != final[1]
                or int(planned[2]) <= int(final[2])
            ]
        kept.append(text)
    return kept


def by_line(remarks: Iterable[tuple[str, Sequence[_Frame]]]) -> Iterator[str]:
    """Yields each source line that has remarks, followed by them, each once."""
    by_op: dict[tuple[_Frame, ...], list[str]] = {}
    for text, stack in remarks:
        by_op.setdefault(tuple(stack), []).append(text)
    lines: dict[tuple[_Line, ...], list[str]] = {}
    for stack in sorted(by_op):
        # What happens inside tl.sort and its like is reported where the user called it.
        calls = tuple((file, line) for file, line, _ in stack if not file.startswith(_OWN_FILES))
        lines.setdefault(calls, []).extend(_without_superseded(by_op[stack]))
    for calls in sorted(lines):
        if calls:
            place = " > ".join(f"{os.path.basename(file)}:{line}" for file, line in calls)
            yield f"{place}: {linecache.getline(*calls[-1]).strip()}".rstrip()
        yield from (f"    {text}" for text in dict.fromkeys(lines[calls]))
