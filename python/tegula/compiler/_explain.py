"""The report of `CompiledKernel.explain`."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_Line = tuple[str, int]
_Frame = tuple[str, int, int]  # File, line and column.

_OWN_FILES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_WIDTH = re.compile(r"(\w+): (\d+)-byte accesses")
# Lowering says this of an access that it made narrower than an earlier remark had planned.
_NARROWED = ("limited by the layout", "limited by the instruction")

_KIB = 1024
_SCHEDULERS = 4
_REGISTERS_PER_SCHEDULER = 16 * _KIB
_REGISTER_UNIT = 256  # For each warp.
_SHARED_UNIT = 128
_SYSTEM_SHARED_BYTES = _KIB  # For each program.


class _Multiprocessor(NamedTuple):
    warps: int
    programs: int
    shared_bytes: int


_MULTIPROCESSORS = {
    "sm_80": _Multiprocessor(64, 32, 164 * _KIB),
    "sm_86": _Multiprocessor(48, 16, 100 * _KIB),
    "sm_87": _Multiprocessor(48, 16, 164 * _KIB),
    "sm_89": _Multiprocessor(48, 24, 100 * _KIB),
    "sm_90": _Multiprocessor(64, 32, 228 * _KIB),
    "sm_90a": _Multiprocessor(64, 32, 228 * _KIB),
}


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def occupancy(architecture: str, threads: int, registers: int, shared_bytes: int) -> str | None:
    """Says how many programs share a multiprocessor, if the architecture's limits are known."""
    if (most := _MULTIPROCESSORS.get(architecture)) is None:
        return None
    warps = threads // 32
    per_warp = _round_up(32 * max(registers, 1), _REGISTER_UNIT)
    per_program = _round_up(shared_bytes + _SYSTEM_SHARED_BYTES, _SHARED_UNIT)
    limits = {
        "threads": most.warps // warps,
        "the number of programs": most.programs,
        "registers": _REGISTERS_PER_SCHEDULER // per_warp * _SCHEDULERS // warps,
        "shared memory": most.shared_bytes // per_program,
    }
    count = min(limits.values())
    text = f"{count} program{'s' * (count != 1)} per SM ({count * warps} of {most.warps} warps)"
    if count * warps == most.warps:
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
