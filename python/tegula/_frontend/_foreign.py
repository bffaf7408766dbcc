"""What a kernel sees in place of the objects of real Triton.

Each is converted when a kernel reads it, so a jit function of Triton's is translated from its own
text over its own globals. Triton is never imported: whoever holds such an object has done that.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from . import _types
from ._constexpr import constexpr, unwrap
from ._reads import Reads
from ._source import JitCallable, KernelSource
from ._tensor import tensor

# The modules of Triton's language, and the ones here that hold the same names.
_MODULES = {
    "triton": "tegula",
    "triton.language": "tegula.language",
    "triton.language.core": "tegula.language",
    "triton.language.math": "tegula.language.math",
    "triton.language.random": "tegula.language.random",
    "triton.language.standard": "tegula.language.standard",
    "triton.language.target_info": "tegula.language.target_info",
    "triton.language.extra.libdevice": "tegula.language.extra.libdevice",
    "triton.language.extra.cuda.libdevice": "tegula.language.extra.libdevice",
    "triton.language.extra.cuda.gdc": "tegula.language.extra.cuda",
    "triton.language.extra.cuda.utils": "tegula.language.extra.cuda",
}


def is_tritons(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "triton"


@functools.lru_cache(maxsize=256)
def _triton_classes(kind: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__ if is_tritons(base.__module__))


def _counterpart(member: Any) -> Any:
    """Returns tegula's version of a function or a class of Triton's language, or None."""
    if (module := _MODULES.get(member.__module__)) is None:
        return None
    if member.__name__ == "_unwrap_if_constexpr":
        return unwrap
    return getattr(sys.modules[module], member.__name__, None)


def _twin(function: Any, reads: Reads | None) -> JitCallable:
    if function.is_gluon() if hasattr(function, "is_gluon") else False:
        raise TypeError(f"{function.__name__} is written in Gluon, which tegula does not compile")
    if reads:
        reads.item(vars(function), "_src")  # Libraries replace a function's text.
    text: str = function.src
    # They live on the plain function, because Inductor pickles the jit function without that.
    twins: dict[str, JitCallable] = vars(function.fn).setdefault("_tegula_twins", {})
    if text not in twins:
        twin = JitCallable(function.fn)
        # Triton's text lacks the decorators, whose lines count in an error's line number.
        decorators = "@triton.jit\n" * (len(function.raw_src) - len(text.splitlines()))
        twin.source = KernelSource(function.fn, decorators + text)
        twins[text] = twin
    return twins[text]


def _as_tritons(value: Any) -> Any:
    """Converts types back, for Python code that compares them with Triton's."""
    language = sys.modules["triton.language"]
    if isinstance(value, _types.block_type):
        return language.block_type(_as_tritons(value.element_ty), list(value.shape))
    if isinstance(value, _types.pointer_type):
        return language.pointer_type(_as_tritons(value.element_ty), const=value.const)
    if isinstance(value, _types.dtype):
        return language.dtype(value.name)
    return tuple(map(_as_tritons, value)) if type(value) is tuple else value


@dataclasses.dataclass(frozen=True)
class _NoBuilder:
    """Stands for Triton's IR builder, which the simplest built-in functions never use."""

    user: str

    def __getattr__(self, name: str) -> NoReturn:
        raise TypeError(
            f"{self.user} builds Triton's IR by itself, with {name}; write it as a jit function"
        )


@dataclasses.dataclass(frozen=True)
class _PythonFunction:
    """A library's `constexpr_function` or `builtin`, called as Triton would call it."""

    function: Callable[..., Any]
    is_builtin: bool
    _runs_at_compile_time = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        named = {name: self._argument(value) for name, value in kwargs.items()}
        if self.is_builtin:
            named["_semantic"] = _NoBuilder(self.function.__name__)
        return self.function(*map(self._argument, args), **named)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, tensor) and value._literal is None:
            return value
        value = _as_tritons(value._literal if isinstance(value, tensor) else value)
        return sys.modules["triton.language"].constexpr(value) if self.is_builtin else value


def _dtype(value: Any, classes: frozenset[str]) -> _types.dtype:
    if not classes & {"pointer_type", "block_type"}:
        return _types.dtype(value.name)
    element = adopt(value.element_ty)
    if "block_type" in classes:
        return _types.block_type(element, [int(extent) for extent in value.shape])
    return _types.pointer_type(element, const=value.const)


def adopt(value: Any, reads: Reads | None = None) -> Any:
    """Returns tegula's equivalent of an object of Triton's, and any other value unchanged."""
    if "triton.language" not in sys.modules:
        return value
    if isinstance(value, (types.FunctionType, type)):
        if is_tritons(value.__module__):
            if value.__name__ == "PROPAGATE_NAN":
                return sys.modules["tegula.language"].PropagateNan
            return _counterpart(value) or value
        is_builtin = hasattr(value, "__triton_builtin__")
        is_ours = hasattr(value, "_runs_at_compile_time")
        return _PythonFunction(value, True) if is_builtin and not is_ours else value
    if not (classes := _triton_classes(value.__class__)):
        return value
    if "constexpr" in classes:
        return constexpr(value.value)
    if "dtype" in classes:
        return _dtype(value, classes)
    if "tuple" in classes:
        return tuple(value)
    if "PROPAGATE_NAN" in classes:
        return getattr(sys.modules["tegula.language"].PropagateNan, value.name)
    if "ConstexprFunction" in classes:
        return _counterpart(value) or _PythonFunction(value.fn, False)
    if "JITFunction" in classes:
        return _counterpart(value) or _twin(value, reads)
    if classes & {"Autotuner", "Heuristics"}:
        return adopt(value.fn, reads)
    return value
