"""Pickles kernels as Python does functions: by name, if they have one.

cloudpickle and dill send the functions of a script with their code, since the process that loads
them cannot import the script. They get a script's kernels in the same way.
"""

from __future__ import annotations

import copyreg
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any


def _layers(kernel: Any) -> Iterator[Any]:
    """Yields a kernel, and then what each decorator wraps, down to the plain function."""
    while kernel is not None:
        yield kernel
        kernel = inspect.getattr_static(kernel, "fn", None)


def _find_name(kernel: Any) -> tuple[str, str] | None:
    """Returns a module, and a dotted path from it to the kernel."""
    *_, function = _layers(kernel)
    module = sys.modules.get(getattr(function, "__module__", ""))
    if module is None or not isinstance(function, types.FunctionType):
        return None
    definition: Any = module
    for name in function.__qualname__.split("."):
        definition = getattr(definition, name, None)
    # `tuned = autotune(...)(kernel)` makes a kernel under a name other than its function's.
    others = [item for item in vars(module).copy().items() if type(item[1]) is type(kernel)]
    for name, candidate in [(function.__qualname__, definition), *others]:
        for depth, layer in enumerate(_layers(candidate)):
            if layer is kernel:
                return module.__name__, name + ".fn" * depth
    return None


def _modules_sent_as_code(caller: types.FrameType) -> set[str]:
    """Python does not tell `__reduce__` which pickler is asking, but the calling frame does."""
    for cls in type(caller.f_locals.get("self")).__mro__:
        if {"cloudpickle", "dill"} & set(cls.__module__.split(".")):
            registered = getattr(sys.modules[cls.__module__], "list_registry_pickle_by_value", set)
            return {"__main__", *registered()}
    return set()


def reduce(kernel: Any, caller: types.FrameType) -> tuple[Any, ...]:
    import pkgutil

    as_code = _modules_sent_as_code(caller)
    if found := _find_name(kernel):
        module, path = found
        if not any(f"{module}.".startswith(f"{each}.") for each in as_code):
            return pkgutil.resolve_name, (f"{module}:{path}",)
    state = kernel.__getstate__()
    if not as_code:  # The function goes by name, so its text is read where it is loaded.
        state.pop("source", None)
    return copyreg.__newobj__, (type(kernel),), state  # type: ignore[attr-defined]
