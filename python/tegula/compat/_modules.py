"""The modules that a redirected package gets when it asks for Triton's."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from typing import Any

from ._missing import NotProvided, missing

# These packages have compilers or libraries of their own, and stay real Triton's.
_REAL = ("triton.experimental", "triton.profiler")
# Helpers on the host that only real Triton has. Their files run as redirected modules.
_BORROWED = ("triton._internal_testing", "triton.tools.mxfp")
# Without real Triton, these of the above can still be imported.
_EXPECTED = (
    *_REAL,
    *_BORROWED,
    "triton.experimental.gluon",
    "triton.experimental.gluon.language",
)
SUFFIX = " (tegula)"


class _View(types.ModuleType):
    """Shows one of tegula's modules under a name of Triton's, with more attributes."""

    def __init__(self, name: str, module: Any, extra: dict[str, Any], lacking: str) -> None:
        # Under Triton's own name, `from triton import x` would fall back on the real submodule.
        super().__init__(name + SUFFIX)
        self.__spec__ = importlib.machinery.ModuleSpec(name, None)
        vars(self).update(extra, _name=name, _module=module, _lacking=lacking.split())

    def __getattr__(self, name: str) -> Any:
        path = f"{self._name}.{name}"
        if path in _table() or path in _EXPECTED:
            return stand_in(path)
        if self._module is not None and hasattr(self._module, name):
            return getattr(self._module, name)
        if name in self._lacking or (self._lacking == ["*"] and not name.startswith("__")):
            return missing(path)
        raise NotProvided(path)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._module or self.__class__), *vars(self)})


def _table() -> dict[str, Any]:
    from ._names import MODULES  # Only a program that redirects should pay for these.

    return MODULES


@functools.cache
def _real_folder() -> str | None:
    """Finds real Triton without importing it."""
    spec = importlib.util.find_spec("triton")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _real_path(name: str) -> str | None:
    if (folder := _real_folder()) is None:
        return None
    path = os.path.join(folder, *name.split(".")[1:])
    return next(filter(os.path.exists, (path, f"{path}.py")), None)


def stays_real(name: str) -> bool:
    """Says whether a redirected package gets this module from real Triton."""
    package = ".".join(name.split(".")[:2])
    return package in _REAL and _real_path(package) is not None


def _borrow(name: str, path: str) -> types.ModuleType:
    spec: Any = importlib.util.spec_from_file_location(name + SUFFIX, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def stand_in(name: str) -> types.ModuleType:
    """Returns what takes the place of `triton`, or of its submodule `name`."""
    if (contents := _table().get(name)) is not None:
        return contents if isinstance(contents, types.ModuleType) else _View(name, *contents)
    if stays_real(name):
        return importlib.import_module(name)
    if name in _BORROWED and (path := _real_path(name)):
        return _borrow(name, path)
    if name in _EXPECTED:
        return _View(name, None, {}, "*")
    try:
        return importlib.import_module("tegula" + name.removeprefix("triton"))
    except ModuleNotFoundError:
        raise ModuleNotFoundError(f"tegula does not provide {name}", name=name) from None
