"""What all launchable objects share: `kernel[grid]`, `warmup`, and launch overrides."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

from .. import _core
from .._threads import cached_property, without_caches
from ..compiler import _settings
from . import _pickling
from ._arguments import Leaf
from ._compiled import CompiledKernel

if TYPE_CHECKING:
    from ._launch_type import Launch

_T = TypeVar("_T", covariant=True)  # The type of the kernel's function.
_P = ParamSpec("_P")

Override = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

# The overrides of all threads. While there is one, native launches check with Python.
active_overrides: list[Override] = []

# Every kernel by its `_token`, a string, which Dynamo can treat as a constant.
kernels: weakref.WeakValueDictionary[str, KernelInterface[Any]] = weakref.WeakValueDictionary()
_tokens = itertools.count()


# Two functions of torch, which `tegula._torch` fills in once Dynamo is imported. Asking
# `sys.modules` instead would make Dynamo read all of that for each graph.
is_dynamo_compiling: Callable[[], bool] | None = None
count_dispatch_modes: Callable[[], int] = int


def bind_traced(kernel: KernelInterface[Any], grid: Any) -> Callable[..., Any]:
    """Returns `kernel[grid]` while torch traces. `tegula._torch` installs its own version."""
    return kernel._bind(grid)


def torch_records_launches() -> bool:
    """Asked while Dynamo or a dispatch mode is active. `tegula._torch` installs its own version."""
    return False


def must_record(kernel: Any, cls: Any) -> bool:
    """Whether torch traces a call of `cls.run`, which is then the same as `kernel[grid]`."""
    if is_dynamo_compiling is None or type(kernel).run is not cls.run:
        return False
    return bool(is_dynamo_compiling() or count_dispatch_modes()) and torch_records_launches()


class _ThreadState(threading.local):
    overrides: tuple[Override, ...] = ()


_thread = _ThreadState()


@contextlib.contextmanager
def _using(overrides: tuple[Override, ...]) -> Iterator[None]:
    outer, _thread.overrides = _thread.overrides, overrides
    try:
        yield
    finally:
        _thread.overrides = outer


@contextlib.contextmanager
def override_launches(override: Override) -> Iterator[None]:
    """Calls `override(kernel, grid, args, kwargs)` in place of each launch on this thread.

    Its result is the launch's. It does not see the launches that it makes itself, so it can let
    one go ahead with `kernel[grid](*args, **kwargs)`.
    """
    active_overrides.append(override)
    try:
        with _using((*_thread.overrides, override)):
            yield
    finally:
        active_overrides.remove(override)


def is_overridden() -> bool:
    return bool(_thread.overrides)


def call_override(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    *outer, innermost = _thread.overrides
    with _using(tuple(outer)):
        return innermost(kernel, grid, args, kwargs)


class Prepared(NamedTuple):
    """The kernel that some arguments select, not necessarily built, and its parameters."""

    kernel: CompiledKernel
    leaves: list[Leaf]


class KernelInterface(Generic[_T]):
    """Something that can be launched. Subclasses implement `run`."""

    _token: str

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        kernel = super().__new__(cls)
        kernel._register()
        return kernel

    def _register(self) -> None:
        self._token = str(next(_tokens))
        kernels[self._token] = self

    def run(self, *args: Any, grid: Any, warmup: Any, **kwargs: Any) -> Any:
        """Launches the kernel, or with `warmup` only compiles it."""
        raise NotImplementedError(f"{type(self).__name__} must implement run()")

    def __getitem__(self: KernelInterface[Callable[_P, Any]], grid: Any) -> Launch[_P]:
        """Returns a function that launches the kernel on `grid`."""
        if is_dynamo_compiling is not None and (is_dynamo_compiling() or count_dispatch_modes()):
            return bind_traced(self, grid)
        launcher = self._launcher
        return self._bind(grid) if launcher is None else launcher[grid]

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compiles the kernel for these arguments without running it.

        A dtype may stand for a tensor. `target="sm_80"` compiles for that GPU, present or not.
        """
        target = self._take_target(kwargs)
        return self.run(*args, grid=grid, warmup=target or True, **kwargs)

    def _take_target(self, kwargs: dict[str, Any]) -> str | None:
        """Removes `target` and returns it, unless it is meant for a parameter of that name."""
        target = kwargs.get("target")
        names_gpu = isinstance(target, str) and target.startswith("sm_")
        if names_gpu or "target" not in getattr(self, "arg_names", ()):
            kwargs.pop("target", None)
            return _settings.check_target(str(target), "target") if target else None
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self, sys._getframe(1))

    def __getstate__(self) -> dict[str, Any]:
        state = without_caches(self)
        del state["_token"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def __copy__(self) -> KernelInterface[_T]:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> KernelInterface[_T]:
        """A kernel is code, so copies of a model share it, as they do functions."""
        return self

    @cached_property
    def _launcher(self) -> _core.Launcher | None:
        """The native equivalent of `run`, if there is one."""
        return None

    def _bind(self, grid: Any) -> Callable[..., Any]:
        """Like `self[grid]`, by way of Python."""

        def launch(*args: Any, **kwargs: Any) -> Any:
            if is_overridden():
                return call_override(self, grid, args, kwargs)
            return self.run(*args, grid=grid, warmup=False, **kwargs)

        return launch

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Prepared | None:
        """Translates what `run` would launch, without hooks. None if only `run` can tell."""
        return None
