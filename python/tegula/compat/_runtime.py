"""The names that Triton has in `triton.runtime`, and that tegula defines in other packages."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import errors, runtime
from .._autotune import Autotuner, Config, Heuristics, _autotuner, autotune, heuristics
from . import _cache, _driver, _jit, _language

_MODULES = {"autotuner": _autotuner, "cache": _cache, "driver": _driver, "errors": errors}
_MEMBERS = {
    "Autotuner": Autotuner,
    "Config": Config,
    "Heuristics": Heuristics,
    "OutOfResources": errors.OutOfResources,
    "autotune": autotune,
    "driver": _driver.driver,  # As in Triton, the object hides its module.
    "heuristics": heuristics,
}


def set_allocator(allocator: Callable[[int, int, int | None], Any]) -> None:
    """Accepted for Triton's sake. Kernels need no scratch memory, so `allocator` is not called."""
    if not callable(allocator):
        raise TypeError(f"an allocator is a function, not {allocator!r}")


def install() -> None:
    """Adds the names to `tegula.runtime`, so that code can move by changing only its imports."""
    sys.modules.update({f"{runtime.__name__}.{name}": each for name, each in _MODULES.items()})
    vars(runtime).update(_MODULES | _MEMBERS)
    runtime.__all__.extend(_MODULES | _MEMBERS)
    _jit.install()
    _language.install()
