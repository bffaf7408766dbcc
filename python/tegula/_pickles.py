"""The names that pickles hold for tegula's objects.

New pickles use public names, so the code behind them is free to move. Version 0.1 wrote the names
of private modules, and `_MOVED` keeps those valid. test_pickles.py has a sample of each.
"""

from __future__ import annotations

import copyreg
import inspect
import sys
import types
from typing import Any

from . import _autotune, compiler, language
from .compat import _runtime
from .compiler import _toolchain

# Each module of version 0.1 that has lost a name, and what that name stands for now.
_MOVED: dict[str, dict[str, Any]] = {
    "tegula.language._dot": {"dot_scaled": language.dot_scaled},
    "tegula.runtime._compiled": {"Metadata": compiler.Metadata},
    "tegula.runtime._config": {"Config": _autotune.Config},
    "tegula.runtime._heuristics": {
        "Heuristics": _autotune.Heuristics,
        "heuristics": _autotune.heuristics,
    },
    "tegula.runtime._helpers": {"set_allocator": _runtime.set_allocator},
    "tegula.runtime._toolchain": {"compiler_key": _toolchain.compiler_key},
}

# An object that several of these export is named after the first.
_PUBLIC = (
    *("tegula", "tegula.language", "tegula.compiler", "tegula.compat"),
    *("tegula.runtime", "tegula.runtime.driver"),
)


def _publish(name: str) -> None:
    module = sys.modules[name]
    for member in module.__all__:
        value = getattr(module, member)
        is_code = inspect.isclass(value) or inspect.isfunction(value)
        if is_code and value.__qualname__ == member and "._" in value.__module__:
            value.__module__ = name


def _reduce_dtype(dtype: language.dtype) -> tuple[Any, ...]:
    return language.str_to_ty, (dtype.signature,)


def install() -> None:
    for name, members in _MOVED.items():
        vars(sys.modules.setdefault(name, types.ModuleType(name))).update(members)
    for name in _PUBLIC:
        _publish(name)
    copyreg.pickle(language.dtype, _reduce_dtype)
    copyreg.pickle(language.pointer_type, _reduce_dtype)
