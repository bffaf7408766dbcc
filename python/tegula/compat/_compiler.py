"""`triton.compile`, as a client of `tegula.compile`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._frontend import constexpr, dtype
from ..compiler._toolchain import digest
from ..runtime import CompiledKernel, _compile
from ._driver import GPUTarget, driver
from ._missing import NotProvided

_Path = tuple[int, ...]  # The index of a parameter, then those within its tuples.
_DOT_DEPTH_BITS = 256  # Of one tensor-core instruction.


class ASTSource:
    """A jit function, the types of its parameters by name, and the values of its constants.

    `constexprs` and `attrs` are keyed by a parameter's name, or by a path of indices.
    """

    def __init__(
        self,
        fn: Any,
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Any, Any] | None = None,
    ) -> None:
        self.fn, self.name, self.signature = fn, fn.__name__, signature
        for name in signature:
            if name not in fn.arg_names:
                raise TypeError(f"a signature's keys are parameters of {self.name}, not {name!r}")
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {self._path(key): value for key, value in (attrs or {}).items()}

    def _path(self, key: Any) -> _Path:
        if isinstance(key, str) and key in self.fn.arg_names:
            return (self.fn.arg_names.index(key),)
        if not isinstance(key, tuple) or not key or key[0] not in range(len(self.fn.arg_names)):
            raise ValueError(f"{self.name} has no parameter {key!r}")
        return key

    def hash(self) -> str:
        return digest(self.fn.cache_key, repr(self._entries()))

    def _entry(self, path: _Path, type: Any) -> Any:
        if path in self.constants:
            return constexpr(self.constants[path])
        if isinstance(type, (tuple, list)):
            items = [self._entry((*path, index), item) for index, item in enumerate(type)]
            return type._make(items) if hasattr(type, "_make") else tuple(items)
        facts = dict(self.attrs.get(path, ()))
        is_divisible = facts.get("tt.divisibility", 1) % 16 == 0
        return f"{type}:16" if is_divisible and str(type).startswith(("*", "i", "u")) else type

    def _entries(self) -> dict[str, Any]:
        return {
            name: self._entry((index,), self.signature.get(name, "constexpr"))
            for index, name in enumerate(self.fn.arg_names)
        }


def min_dot_size(target: GPUTarget) -> Callable[[dtype, dtype], tuple[int, int, int]]:
    """Helion takes its least M, N and K from this. A smaller K works here, but is padded."""
    return lambda lhs, rhs: (1, 1, _DOT_DEPTH_BITS // lhs.scalar.primitive_bitwidth)


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None
) -> CompiledKernel:
    """Compiles `src` for `target`, by default the current GPU or else the simulator."""
    if not isinstance(src, ASTSource):
        raise NotProvided("triton.compile for a file of IR; give it an ASTSource")
    if target is not None and target.backend != "cuda":
        raise NotProvided(f"the backend {target.backend!r}")
    is_current = target is None or target.arch == driver.active.get_current_target().arch
    architecture = None if is_current or target is None else f"sm_{target.arch}"
    return _compile.compile(src.fn, src._entries(), None, options, architecture)
