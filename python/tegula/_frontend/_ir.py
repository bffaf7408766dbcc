"""A small IR of Python objects, and its printer to MLIR's generic form.

Types and attributes are held as the text that MLIR reads, so no op needs a binding.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import SourceLocation
from ._source import KernelSource

Attributes = Mapping[str, str | bool | None]  # True is a unit attribute; False and None omit it.


class Site(NamedTuple):
    """A place in a jit function, and the call through which it was reached."""

    source: KernelSource
    node: ast.expr | ast.stmt
    caller: Site | None

    def location(self) -> SourceLocation:
        number = self.node.lineno + self.source.line_offset
        text = self.source.line(number)
        # The parser counts columns in bytes.
        column = len(text.encode()[: self.node.col_offset].decode(errors="ignore")) + 1
        return SourceLocation(self.source.filename, number, column, self.source.name, text)

    def chain(self) -> list[SourceLocation]:
        """Returns the kernel's own line first, and this one last."""
        return [*(self.caller.chain() if self.caller else ()), self.location()]


class Value(NamedTuple):
    name: str
    type: str


class Op(NamedTuple):
    name: str
    operands: Sequence[Value]
    results: Sequence[Value]
    attributes: Attributes | None
    regions: Sequence[Block]
    site: Site


class Block:
    """The one block of a region."""

    def __init__(self, arguments: Iterable[Value] = ()) -> None:
        self.arguments = list(arguments)
        self.ops: list[Op] = []

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


_ESCAPES = {byte: f"\\{byte:02X}" for byte in (*range(32), *b'"\\', *range(127, 256))}


def string(text: str) -> str:
    return '"' + text.encode(errors="replace").decode("latin-1").translate(_ESCAPES) + '"'


def i32(number: int) -> str:
    return f"{number} : i32"


def array(element: str, numbers: Iterable[int]) -> str:
    listed = ", ".join(map(str, numbers))
    return f"array<{element}: {listed}>" if listed else f"array<{element}>"


def dictionary(attributes: Attributes) -> str:
    entries = (name if v is True else f"{name} = {v}" for name, v in attributes.items() if v)
    return "{" + ", ".join(entries) + "}"


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.aliases: dict[Site, str] = {}
        self.definitions: list[str] = []

    def alias(self, site: Site) -> str:
        name = self.aliases.get(site)
        if name is None:
            where = site.location()
            text = f"{string(where.file)}:{where.line}:{where.column}"
            if site.caller:
                text = f"callsite({text} at {self.alias(site.caller)})"
            name = self.aliases[site] = f"#loc{len(self.aliases)}"
            self.definitions.append(f"{name} = loc({text})")
        return name

    def op(self, op: Op) -> None:
        name, operands, results, attributes, regions, site = op
        text = f'"{name}"({", ".join([value.name for value in operands])})'
        if results:
            text = f"{', '.join([value.name for value in results])} = {text}"
        if regions:
            for index, block in enumerate(regions):
                arguments = ", ".join([f"{value.name}: {value.type}" for value in block.arguments])
                self.lines.append(("}, {" if index else text + " ({") + f" ^bb0({arguments}):")
                for nested in block.ops:
                    self.op(nested)
            text = "})"
        if attributes:
            text += " " + dictionary(attributes)
        takes = ", ".join([value.type for value in operands])
        gives = ", ".join([value.type for value in results])
        self.lines.append(f"{text} : ({takes}) -> ({gives}) loc({self.alias(site)})")


def print_module(module: Op) -> str:
    printer = _Printer()
    printer.op(module)
    return "\n".join([*printer.definitions, *printer.lines, ""])
