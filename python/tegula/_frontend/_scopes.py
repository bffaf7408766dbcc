"""Which names a piece of a function binds, by Python's rules."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walks breadth first, past what lambdas, functions and comprehensions bind for themselves."""
    found = list(nodes)
    for node in found:  # The list grows with the children of its items.
        yield node
        if isinstance(node, ast.comprehension):
            found += [node.iter, *node.ifs]
        elif not isinstance(node, (ast.Lambda, ast.FunctionDef, ast.ClassDef)):
            found += ast.iter_child_nodes(node)


def local_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Returns the names that are local because `nodes` bind them, even in code that never runs."""
    names = set()
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    """Returns the variables that `nodes` assign, as a whole or in part."""
    return list(dict.fromkeys(name for node in nodes for name in _assigned_by(node)))


@functools.lru_cache(maxsize=1024)  # Each specialization of a kernel asks again.
def _assigned_by(statement: ast.AST) -> tuple[str, ...]:
    names = []
    for node in _in_scope([statement]):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, (ast.Subscript, ast.Attribute)):
                node = node.value
            if isinstance(node, ast.Name):
                names.append(node.id)
    return tuple(names)
