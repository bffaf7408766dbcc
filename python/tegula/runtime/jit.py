"""`@tegula.jit`: a function that compiles when it is launched."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar, overload

from .. import _core, _frontend
from .._threads import cached_property
from ..compiler import _diagnostics, _footprint, _settings
from ..compiler._program import Destination
from . import _devices, _execution, _guards, _interface, _placement
from ._arguments import Arguments
from ._compiled import CompiledKernel
from ._fingerprint import fingerprint
from ._interface import KernelInterface, Prepared
from ._signature import KernelParam, Signature
from ._tensors import MockTensor, TensorWrapper, reinterpret
from ._variants import Variant, Variants

__all__ = ["JITFunction", "KernelInterface", "MockTensor", "TensorWrapper", "jit", "reinterpret"]

_T = TypeVar("_T", covariant=True)
_Function = TypeVar("_Function", bound=Callable[..., Any])
_P = ParamSpec("_P")
_Result = TypeVar("_Result")
_Hook = Callable[..., Any]


def _built(kernel: CompiledKernel) -> Any:
    kernel._build()
    return kernel


# What `warmup` does with the kernel that it has translated.
finish_warmup = contextvars.ContextVar("finish_warmup", default=_built)


class HookHandle:
    """Removes a hook, on `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: list[_Hook], hook: _Hook) -> None:
        self._hooks = hooks
        self._hook: _Hook | None = hook

    def remove(self) -> None:
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)
        self._hook = None

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class JITFunction(_frontend.JitCallable, KernelInterface[_T]):
    """A kernel, or a function that kernels call. `tegula.jit` documents the arguments."""

    _text: str | None = None  # What replaced the function's own text, if anything did.

    @_frontend.suggests_keywords
    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Iterable[str | int] | None = None,
        do_not_specialize_on_alignment: Iterable[str | int] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[..., str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(fn)
        self.version = version
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self._repr = repr
        self._hooks: list[_Hook] = []
        self._variants = Variants()
        self.do_not_specialize = self._checked("do_not_specialize", do_not_specialize)
        self.do_not_specialize_on_alignment = self._checked(
            "do_not_specialize_on_alignment", do_not_specialize_on_alignment
        )

    def _checked(self, option: str, entries: Iterable[str | int] | None) -> list[str | int]:
        listed: list[str | int] = [entries] if isinstance(entries, str) else list(entries or ())
        for entry in listed:
            if entry not in self.arg_names and entry not in range(len(self.arg_names)):
                message = f"{option} lists {entry!r}, but {self!r} has no such parameter"
                _diagnostics.warn(message + _frontend.did_you_mean(entry, self.arg_names))
        return listed

    def __repr__(self) -> str:
        return f"JITFunction({self.fn.__module__}:{self.fn.__qualname__})"

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        del state["_variants"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Version 0.1 stored its variants too, and the source in an older form.
        if "source" not in state or "_variants" in state:
            self.source = _frontend.KernelSource(self.fn, self._text)
        self._variants = Variants()

    def __call__(
        self: JITFunction[Callable[_P, _Result]], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> _Result:
        name = self.source.name
        raise RuntimeError(f"only a kernel can call {name}(...). Launch it with {name}[grid](...)")

    @property
    def signature(self) -> Any:
        return self.source.signature

    @cached_property
    def arg_names(self) -> list[str]:
        return [parameter.name for parameter in self.source.parameters]

    @cached_property
    def params(self) -> list[KernelParam]:
        return [
            KernelParam(
                *(index, each.name, each.default, each.is_constexpr, each.is_const, each.dtype),
                not {index, each.name}.isdisjoint(self.do_not_specialize),
                not {index, each.name}.isdisjoint(self.do_not_specialize_on_alignment),
            )
            for index, each in enumerate(self.source.parameters)
        ]

    @property
    def constexprs(self) -> list[int]:
        return [parameter.num for parameter in self.params if parameter.is_constexpr]

    @property
    def src(self) -> str:
        return self.source.text

    def _unsafe_update_src(self, text: str) -> None:
        """Replaces the function's text. Its parameters must stay the same."""
        self.source = _frontend.KernelSource(self.fn, text)
        self._text = text

    def _forget_variants(self) -> None:
        self._variants = Variants()
        for name in ("_native", "_launcher"):
            vars(self).pop(name, None)

    @property
    def cache_key(self) -> str:
        """A hash of the function's text, and of the functions and constants that it names."""
        return fingerprint(self)

    @property
    def pre_run_hooks(self) -> list[_Hook]:
        """The functions called before each launch and warmup, with its arguments."""
        return self._hooks

    @pre_run_hooks.setter
    def pre_run_hooks(self, hooks: Iterable[_Hook]) -> None:
        self._hooks[:] = hooks  # The native launcher watches this very list.

    def add_pre_run_hook(self, hook: _Hook) -> HookHandle:
        """Calls `hook(*args, **kwargs)` before each launch. If it raises, nothing is launched."""
        if not callable(hook):
            raise TypeError(f"a hook is a function, not {hook!r}")
        self._hooks.append(hook)
        return HookHandle(self._hooks, hook)

    def run(self, *args: Any, grid: Any, warmup: Any = False, **kwargs: Any) -> Any:
        if not warmup and _interface.must_record(self, JITFunction):
            return self[grid](*args, **kwargs)  # type: ignore[misc]
        if not warmup and _interface.is_overridden():
            return _interface.call_override(self, grid, args, kwargs)
        for hook in tuple(self._hooks):
            added = {"debug": bool(self.debug) or _settings.debug(), "instrumentation_mode": ""}
            hook(*args, **{**added, **kwargs})
        if not warmup:
            return self._native.direct(grid)(*args, **kwargs)
        target = warmup if isinstance(warmup, str) else None
        return finish_warmup.get()(self._translate(args, kwargs, target).kernel)

    def footprint(self, *args: Any, **kwargs: Any) -> _footprint.Footprint:
        """Tells the shared memory that these arguments need, even if that is too much.

        It takes what `warmup` takes, but makes no code and calls no hook.
        """
        target = self._take_target(kwargs)
        kernel = self._translate(args, kwargs, target, tuning=True).kernel
        return _footprint.measure(kernel._program)

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.source, self.params)

    @cached_property
    def _native(self) -> _core.Launcher:
        return self._signature.launcher(
            self._resolve, self._bind, (self._hooks, _interface.active_overrides)
        )

    @cached_property
    def _launcher(self) -> _core.Launcher | None:
        return self._native if type(self).run is JITFunction.run else None

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Prepared | None:
        return None if self._launcher is None else self._translate(args, kwargs, tuning=True)

    def _mocked(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Makes tensors of the dtypes that stand for them."""
        run_time = {parameter.name for parameter in self.params if not parameter.is_constexpr}

        def mocked(name: str, value: Any) -> Any:
            return MockTensor.wrap_dtype(value) if name in run_time else value

        args = (*map(mocked, self.arg_names, args), *args[len(self.arg_names) :])
        return args, {name: mocked(name, value) for name, value in kwargs.items()}

    def _translate(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        target: str | None = None,
        tuning: bool = False,
    ) -> Prepared:
        given = _core.specialize(self._native, *self._mocked(args, kwargs))
        if target:
            destination = _devices.destination_for(target)
        else:
            device = _placement.choose_device(self.source.name, given.leaves)
            destination = self._destination(given, device, launches=False)
        return Prepared(self._find(given, destination, tuning).kernel, given.leaves)

    def _destination(self, given: Arguments, device: int, launches: bool) -> Destination:
        """Minds the option `arch`. Only a warmup may name one whose code the device cannot run."""
        wanted = self._signature.read_architecture(given.options)
        destination = _devices.destination(device, wanted)
        if wanted is None or destination.target == _settings.get_architecture(wanted).target:
            return destination
        if launches:
            raise ValueError(
                f"{self.source.name}(): code for arch={given.options['arch']!r} does not run on "
                f"cuda:{device}, which is {destination.architecture}"
            )
        return _devices.destination_for(wanted)

    def _read_options(self, given: Mapping[str, Any], target: str) -> _frontend.Options:
        return self._signature.read_options({"debug": self.debug, **given}, target)

    def _find(self, given: Arguments, destination: Destination, tuning: bool = False) -> Variant:
        options = self._read_options(given.options, destination.target)
        arguments = self._signature.describe(given)
        return self._variants.find(self, given, arguments, options, destination, tuning)

    def _resolve(self, given: Arguments, device: int) -> _execution.Code:
        """Called by the native launcher for a launch that it has no current kernel for."""
        variant = self._find(given, self._destination(given, device, launches=True))
        guards = _guards.on_reads(variant.reads)
        return _execution.prepare(variant.kernel, given.leaves, device, guards)


@overload
def jit(fn: _Function, **options: Any) -> JITFunction[_Function]: ...


@overload
def jit(fn: None = None, **options: Any) -> Callable[[_Function], JITFunction[_Function]]: ...


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Makes `fn` a kernel, launched as `fn[grid](...)`, or a function that kernels can call.

    `do_not_specialize` lists parameters, by name or index, whose values must not select a binary:
    without it, there is one for integers that are 1 or negative, and for each divisibility, by 4,
    8 or 16, that changes the code. `do_not_specialize_on_alignment` gives up divisibility alone.
    `debug=True` compiles in the assertions. `noinline`, `repr`, `launch_metadata`
    and `version` are accepted as in Triton, and have no effect.
    """
    if fn is None:
        return functools.partial(JITFunction, **options)
    return JITFunction(fn, **options)
