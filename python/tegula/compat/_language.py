"""The names of `triton.language.core` with which libraries extend the language.

A library's built-in function is Python that calls the language, and hands Triton's `_semantic`
argument on to each call. tegula's functions take none, so such calls are rewritten to drop it.
"""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _frontend, language
from .._frontend import _ir, _names
from .._frontend._broadcast import expand_together
from .._frontend._tensor import emit, to_tensor
from ._missing import NotProvided

_CONTEXT = ("_semantic", "_generator", "_builder")
_FORWARD = "_tegula_forward"


class _Semantic:
    """Stands for Triton's `_semantic`, of which only the harmless parts exist."""

    to_tensor = staticmethod(to_tensor)

    def __getattr__(self, name: str) -> Any:
        raise NotProvided(f"_semantic.{name}; call the functions of `tl`")


def _forward(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _names.is_ours(getattr(function, "__module__", None)):
        return function(*args, **{k: v for k, v in kwargs.items() if k not in _CONTEXT})
    if isinstance(function, types.FunctionType):
        function = _rewritten(function)
    return function(*args, **kwargs)


class _Forwarding(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if any(keyword.arg in _CONTEXT for keyword in node.keywords):
            node.args.insert(0, node.func)
            node.func = ast.copy_location(ast.Name(_FORWARD, ast.Load()), node)
        return node


@functools.lru_cache(maxsize=1024)
def _rewritten(function: types.FunctionType) -> types.FunctionType:
    """Returns a copy of `function` whose calls with `_semantic` go through `_forward`."""
    source = _frontend.KernelSource(function)
    tree = _Forwarding().visit(copy.deepcopy(source.tree))
    tree.decorator_list = []
    ast.increment_lineno(tree, source.line_offset)
    # Inside a function that has them as parameters, the names of the cells stay free variables.
    cells = {**source.cells, _FORWARD: types.CellType(_forward)}
    module: Any = ast.parse(f"def outer({', '.join(cells)}): global {tree.name}_")
    tree.name += "_"  # Its own name goes on meaning what it did.
    module.body[0].body.append(tree)
    code = compile(module, source.filename, "exec")
    for name in ("outer", tree.name):
        code = next(each for each in code.co_consts if getattr(each, "co_name", None) == name)
    closure = tuple(cells[name] for name in code.co_freevars)
    result = types.FunctionType(
        code, function.__globals__, source.name, function.__defaults__, closure
    )
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _context_of(function: Any) -> dict[str, Any]:
    return {
        name: _Semantic() for name in inspect.signature(function).parameters if name in _CONTEXT
    }


def _run_builtin(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _rewritten(function)(*args, **kwargs | _context_of(function))


def builtin(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Lets kernels call the Python function `fn`, which may call the language."""

    # What `fn` reads is found from this closure, and becomes part of the kernel's key.
    @_frontend.constexpr_function
    @functools.wraps(fn)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _run_builtin(fn, *args, **kwargs)

    return wrapper


def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Mapping[tuple[Any, ...], tuple[str, Any]],
    is_pure: bool,
) -> language.tensor:
    """Calls the function of libdevice that the table gives for the types of `args`."""
    operands = expand_together(*map(to_tensor, args))
    given = tuple(operand.dtype for operand in operands)
    if given not in arg_type_symbol_dict:
        raise TypeError(f"expected arguments of the types {[*arg_type_symbol_dict]}, not {given}")
    symbol, result = arg_type_symbol_dict[given]
    if not symbol.startswith("__nv_") or not operands:
        raise NotProvided(f"external functions other than libdevice's, such as {symbol!r}")
    return emit("tile.extern", operands, result, operands[0].shape, {"symbol": _ir.string(symbol)})


def aggregate(cls: type) -> type:
    """Like `tegula.aggregate`, but methods may take `_semantic`, and Gluon's stay Triton's."""
    parts = [*vars(cls).values(), *inspect.get_annotations(cls).values()]
    homes = (str(getattr(each, "__module__", "")) for part in parts for each in (part, type(part)))
    if any(home.startswith("triton.") for home in homes):
        return sys.modules["triton.language.core"]._aggregate(cls)  # type: ignore[no-any-return]
    for name, member in list(vars(cls).items()):
        if isinstance(member, types.FunctionType) and _context_of(member):
            setattr(cls, name, builtin(member))
    return _frontend.aggregate(cls)


def must_use_result(x: Any, s: Any = True) -> Any:
    """Makes it an error for a kernel to call `x` and drop the result. `s` may give the reason."""
    if isinstance(x, str):
        return functools.partial(must_use_result, s=x)
    x._must_use_result = s
    return x


def install() -> None:
    vars(language).update(
        _aggregate=aggregate,
        _unwrap_if_constexpr=_frontend.unwrap,
        builtin=builtin,
        extern=builtin,
        extern_elementwise=extern_elementwise,
        must_use_result=must_use_result,
    )
