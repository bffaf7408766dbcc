"""A hash of a jit function's text and of what it names, found without compiling it."""

from __future__ import annotations

import ast
import types
from collections.abc import Iterator
from typing import Any

from .. import _frontend
from ..compiler import _toolchain
from ._interface import KernelInterface


def fingerprint(fn: _frontend.JitCallable) -> str:
    return _toolchain.digest(*_contents(fn, set()))


def _named_values(source: _frontend.KernelSource) -> Iterator[tuple[str, Any]]:
    """Yields the globals, closure variables and module attributes that a function mentions."""

    def resolve(node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute):
            owner = resolve(node.value)
            return vars(owner).get(node.attr) if isinstance(owner, types.ModuleType) else None
        if not isinstance(node, ast.Name):
            return None
        if node.id not in source.cells:
            return source.function.__globals__.get(node.id)
        try:
            return source.cells[node.id].cell_contents
        except ValueError:
            return None

    for statement in source.tree.body:
        for node in ast.walk(statement):
            if (value := _frontend.unwrap(_frontend.adopt(resolve(node)))) is not None:
                yield ast.unparse(node), _frontend.adopt(value)


def _contents(fn: _frontend.JitCallable, seen: set[int]) -> Iterator[str]:
    seen.add(id(fn))
    yield fn.source.text
    for name, value in _named_values(fn.source):
        while isinstance(value, KernelInterface) and not isinstance(value, _frontend.JitCallable):
            value = getattr(value, "fn", None)
        if isinstance(value, _frontend.JitCallable):
            yield from () if id(value) in seen else _contents(value, seen)
        elif isinstance(value, int | float | str | tuple | _frontend.dtype):
            yield f"{name}={value!r}"
