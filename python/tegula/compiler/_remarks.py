"""The compiler's decisions as data, and as the lines of `explain()`."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import SourceLocation
from ._diagnostics import Diagnostic

_OWN_FILES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")


class Remark(NamedTuple):
    """One decision of the compiler. docs/explain.md lists each `id` with its `fields`."""

    id: str
    fields: dict[str, str]
    message: str
    locations: tuple[SourceLocation, ...]  # The kernel's own line first, the innermost call last.


def _supersedes(later: Remark, planned: Remark) -> bool:
    """Whether the final code has another width than was planned for an access."""
    if planned.id == "access-width" and later.id == "ragged-copy":
        return True
    if planned.id != "access-width" or later.fields.get("access") != planned.fields["access"]:
        return False
    if later.id == "access-narrowed":
        return int(later.fields["bytes"]) < int(planned.fields["bytes"])
    return later.id == "tma"


def collect(diagnostics: Iterable[Diagnostic]) -> list[Remark]:
    """Returns the remarks that describe the final code, in the order of the source."""
    by_op: dict[tuple[tuple[str, int, int], ...], list[Remark]] = {}
    for _, message, stack, id, fields in diagnostics:
        remark = Remark(id, fields, message, tuple(SourceLocation(*place) for place in stack))
        kept = by_op.setdefault(tuple(stack), [])
        kept[:] = [*(each for each in kept if not _supersedes(remark, each)), remark]
    return [remark for stack in sorted(by_op) for remark in by_op[stack]]


def by_line(remarks: Iterable[Remark]) -> Iterator[str]:
    """Yields each source line that has remarks, followed by them, each once."""
    lines: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for remark in remarks:
        # What happens inside tl.sort and its like is reported where the user called it.
        calls = tuple(each[:2] for each in remark.locations if not each[0].startswith(_OWN_FILES))
        lines.setdefault(calls, []).append(remark.message)
    for calls in sorted(lines):
        if calls:
            place = " > ".join(f"{os.path.basename(file)}:{line}" for file, line in calls)
            yield f"{place}: {linecache.getline(*calls[-1]).strip()}".rstrip()
        yield from (f"    {text}" for text in dict.fromkeys(lines[calls]))
