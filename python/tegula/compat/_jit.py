"""The attributes of a jit function that only code written for Triton asks for."""

from __future__ import annotations

from typing import Any

from .._threads import cached_property
from ..runtime import CompiledKernel, JITFunction


class _Attributes(JITFunction[Any]):
    @property
    def __globals__(self) -> dict[str, Any]:
        return self.source.function.__globals__

    def get_capture_scope(self) -> dict[str, Any]:
        """Returns the globals and closure variables that the function can name."""
        cells = {name: cell.cell_contents for name, cell in self.source.cells.items()}
        return self.__globals__ | cells if cells else self.__globals__

    def repr(self, specialization: Any) -> str:
        """Returns what the `repr` option gives, or else the function's name."""
        return self._repr(specialization) if self._repr else self.source.name

    def is_gluon(self) -> bool:
        return False

    def preload(self, specialization_data: str) -> CompiledKernel:
        """Compiles the variant that a hook was told of, perhaps in another process."""
        from ._preloading import preload

        return preload(self, specialization_data)

    @property
    def device_caches(self) -> Any:
        from ._hooks import DeviceCaches

        return DeviceCaches(self)

    # Libraries that generate kernels copy the rest from one to another, so it can be assigned.

    @cached_property
    def module(self) -> str:
        return self.fn.__module__

    @cached_property
    def file_name(self) -> str:
        return self.source.filename

    @cached_property
    def raw_src(self) -> list[str]:
        last = (self.source.tree.end_lineno or 0) + self.source.line_offset
        return [f"{self.source.line(n)}\n" for n in range(self.source.line_offset + 2, last + 1)]

    @cached_property
    def starting_line_number(self) -> int:
        return self.source.line_offset + 2

    @cached_property
    def def_file_line_number(self) -> int:
        return self.source.tree.lineno + self.source.line_offset

    @cached_property
    def def_file_col_number(self) -> int:
        return self.source.tree.col_offset + 1


def install() -> None:
    for name, member in vars(_Attributes).items():
        if name == "__globals__" or not name.startswith("_"):
            setattr(JITFunction, name, member)
