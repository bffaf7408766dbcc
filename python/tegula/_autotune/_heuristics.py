"""`@tegula.heuristics`: arguments computed from the other arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._threads import cached_property
from ..runtime import _interface
from ..runtime._interface import KernelInterface, Prepared

_Values = dict[str, Callable[[dict[str, Any]], Any]]


class Heuristics(KernelInterface[Any]):
    """A kernel with `heuristics`."""

    def __init__(self, fn: Any, arg_names: Sequence[str], values: _Values) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, grid: Any, warmup: Any = False, **kwargs: Any) -> Any:
        if not warmup and _interface.must_record(self, Heuristics):
            return self[grid](*args, **kwargs)
        if not warmup and _interface.is_overridden():
            return _interface.call_override(self, grid, args, kwargs)
        return self.fn.run(*args, grid=grid, warmup=warmup, **self._complete(args, kwargs))

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> Any:
        """Adds a hook to the jit function below."""
        return self.fn.add_pre_run_hook(hook)

    @property
    def pre_run_hooks(self) -> Any:
        return self.fn.pre_run_hooks

    def _complete(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        kwargs = dict(kwargs)
        for name, compute in self.values.items():
            kwargs[name] = arguments[name] = compute(arguments)
        return kwargs

    @cached_property
    def _launcher(self) -> _core.Launcher | None:
        inner = getattr(self.fn, "_launcher", None)
        if inner is None or type(self).run is not Heuristics.run:
            return None
        return _core.heuristics_launcher(inner, self.values, self._bind)

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Prepared | None:
        if self._launcher is None:
            return None
        prepared: Prepared | None = self.fn._prepare(args, self._complete(args, kwargs))
        return prepared


def heuristics(values: _Values) -> Callable[[Any], Heuristics]:
    """Computes some of a kernel's arguments or launch options on each launch.

    `values` maps a name to a function of the dict of arguments so far.
    """
    return lambda fn: Heuristics(fn, fn.arg_names, values)
