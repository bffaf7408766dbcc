"""What frameworks use to watch a kernel's compiling, and to run it ahead on threads."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from .. import _core, _frontend
from ..runtime import CompiledKernel, JITFunction, _signature, _variants
from ..runtime.jit import finish_warmup
from . import _preloading
from ._driver import driver
from ._missing import NotProvided, missing


class JitFunctionInfo(NamedTuple):
    module: str
    name: str
    jit_function: Any


def _type_of(argument: _frontend.Argument) -> Any:
    """Writes an argument's type as Triton's signatures do."""
    if isinstance(argument, _frontend.Aggregate):
        return tuple(map(_type_of, argument.items))
    if isinstance(argument, _frontend.Descriptor):
        return f"tensordesc<{argument.element.signature}{list(argument.block_shape)}>"
    return argument.dtype.signature if isinstance(argument, _frontend.Scalar) else "constexpr"


def watch_compiles(current_hooks: Callable[[], tuple[Any, Any]]) -> None:
    """Has Triton's two hooks told of each new variant of a kernel."""

    def observe(fn: Any, variant: _variants.Variant) -> None:
        before, after = current_hooks()
        if before is None and after is None:
            return
        arguments = dict(variant.inputs[: len(fn.arg_names)])
        options = variant.kernel.options
        details = {
            "key": repr(variant.inputs),
            "signature": {name: _type_of(each) for name, each in arguments.items()},
            "constants": {
                (index,): each.value
                for index, each in enumerate(arguments.values())
                if isinstance(each, _frontend.Constant)
            },
            "device": driver.active.get_current_device(),
            "specialization_data": _preloading.describe(fn, variant.kernel),
            **options,
        }
        shown = ", ".join(f"{name}: {_signature.show(each)}" for name, each in arguments.items())
        settings = ", ".join(f"{name}={value}" for name, value in options.items())
        event = {
            "key": details["key"],
            "repr": f"{fn.__qualname__}[{settings}]({shown})",
            "fn": JitFunctionInfo(fn.__module__, fn.__qualname__, fn),
            "compile": details,
            "is_manual_warmup": False,
            "already_compiled": False,
        }
        if before is not None and before(**event):
            raise NotProvided("a triton.knobs.runtime.jit_cache_hook that skips compiling")
        if after is not None:
            after(**event)

    _variants.observers.append(observe)


class _Kernels(Mapping[Hashable, CompiledKernel]):
    """The compiled variants of a jit function."""

    def __init__(self, fn: JITFunction[Any]) -> None:
        self._fn = fn

    def __getitem__(self, key: Hashable) -> CompiledKernel:
        return self._fn._variants.kernels()[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fn._variants.kernels())

    def __len__(self) -> int:
        return len(self._fn._variants.kernels())

    def clear(self) -> None:
        self._fn._forget_variants()


class DeviceCaches:
    """`kernel.device_caches`. All devices share one entry, as they share the variants."""

    def __init__(self, fn: JITFunction[Any]) -> None:
        self._fn = fn

    def __getitem__(self, device: Any) -> tuple[Any, ...]:
        target, backend = driver.active.get_current_target(), missing("a backend's object")
        return _Kernels(self._fn), {}, target, backend, self._bind

    def values(self) -> list[tuple[Any, ...]]:
        return [self[None]]

    def clear(self) -> None:
        self._fn._forget_variants()

    def _bind(self, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
        """Returns the arguments by name, what the compiler may know of each, and the options."""
        fn = self._fn
        given = _core.specialize(fn._native, *fn._mocked(args, kwargs))
        named = {name: value for name, value in kwargs.items() if name in fn.arg_names}
        bound = fn.signature.bind(*args, **named)
        bound.apply_defaults()
        return dict(bound.arguments), fn._signature.describe(given), dict(given.options)


def compute_cache_key(known: Any, specialization: Any, options: Mapping[str, Any]) -> Hashable:
    """Returns a key that is equal for launches of one kernel that need the same code."""
    return _signature.constant_key((tuple(specialization), sorted(options.items())))


class FutureKernel:
    """A kernel whose back end may still be running. It has the kernel's attributes."""

    def __init__(self, kernel: CompiledKernel, future: concurrent.futures.Future[Any]) -> None:
        self._kernel, self.future = kernel, future

    def result(self, ignore_errors: bool = False) -> CompiledKernel | None:
        if ignore_errors and self.future.exception():
            return None
        self.future.result()
        return self._kernel

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self._kernel[grid]


class AsyncCompileMode:
    """Inside it, `warmup` leaves the back end to the threads of `executor`. The exit waits."""

    def __init__(
        self, executor: concurrent.futures.Executor, *, ignore_errors: bool = False
    ) -> None:
        self.executor, self.ignore_errors = executor, ignore_errors
        self._started: dict[CompiledKernel, FutureKernel] = {}

    def _submit(self, kernel: CompiledKernel) -> FutureKernel:
        if kernel not in self._started:
            self._started[kernel] = FutureKernel(kernel, self.executor.submit(kernel._build))
        return self._started[kernel]

    def __enter__(self) -> AsyncCompileMode:
        self._token = finish_warmup.set(self._submit)
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        finish_warmup.reset(self._token)
        started, self._started = self._started, {}
        for kernel in started.values():
            kernel.result(self.ignore_errors or error is not None)
