"""The modules that a redirected package gets when it asks for Triton's."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import sys
import types
from typing import Any

from .. import errors

TRITON_VERSION = "3.6.0"


class _View(types.ModuleType):
    """Shows one of tegula's modules under a name of Triton's, with `extra` attributes."""

    def __init__(self, name: str, module: types.ModuleType, **extra: Any) -> None:
        # Under Triton's own name, `from triton import x` would fall back on the real submodule.
        super().__init__(f"{name} (tegula)")
        self.__spec__ = importlib.machinery.ModuleSpec(name, None)
        vars(self).update(extra, _module=module)

    def __getattr__(self, name: str) -> Any:
        try:
            return getattr(self._module, name)
        except AttributeError:
            missing = f"{self.__name__.split()[0]}.{name}"
            raise AttributeError(f"tegula does not provide {missing}") from None

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._module), *vars(self)})


@functools.cache
def _views() -> dict[str, types.ModuleType]:
    tegula = sys.modules["tegula"]
    compiler = _View(
        "triton.compiler", errors, errors=errors, CompiledKernel=tegula.runtime.CompiledKernel
    )
    shown_errors = _View("triton.errors", errors, TritonError=errors.TegulaError)
    targets = _View("triton.backends.compiler", sys.modules["tegula.runtime.driver"])
    backends = _View("triton.backends", targets, compiler=targets)
    root = _View(
        "triton",
        tegula,
        __version__=TRITON_VERSION,
        backends=backends,
        compiler=compiler,
        errors=shown_errors,
        TritonError=errors.TegulaError,
    )
    return {
        "triton": root,
        "triton.backends": backends,
        "triton.backends.compiler": targets,
        "triton.compiler": compiler,
        "triton.compiler.compiler": compiler,
        "triton.compiler.errors": errors,
        "triton.errors": shown_errors,
    }


def stand_in(name: str) -> types.ModuleType:
    """Returns what takes the place of `triton`, or of its submodule `name`."""
    if name in _views():
        return _views()[name]
    try:
        return importlib.import_module("tegula" + name.removeprefix("triton"))
    except ModuleNotFoundError:
        raise ModuleNotFoundError(f"tegula does not provide {name}", name=name) from None
