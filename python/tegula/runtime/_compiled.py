"""A binary that can be launched by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _core, _frontend
from .._threads import Lock, cached_property
from ..compiler import Binary, _program
from . import _execution, _guards, _signature
from ._arguments import Arguments

# Translating holds the GIL anyway, so one lock serves all kernels.
translating = Lock()


class CompiledKernel(Binary):
    """What `compile`, a launch and `warmup` return."""

    __iter__ = None  # Else `__getitem__` would make it an endless sequence.
    # Whether its divisors are those of the launch that came first, and no signature's promises.
    _is_shared = False
    _fn: Any = None  # The jit function. A pickle leaves it behind.

    def __init__(
        self,
        program: _program.Program,
        fn: Any = None,
        arguments: Sequence[_frontend.Argument] = (),
    ) -> None:
        super().__init__(program)
        self._fn, self._arguments = fn, arguments

    def launch(self, grid: Any, *args: Any, stream: Any = None) -> None:
        """Launches this very binary, given the arguments that were not constants.

        `stream` is a torch or CuPy stream, or a `CUstream` as an integer. Arguments that the binary
        was not compiled for raise ValueError.
        """
        if stream is None:
            self._native[grid](*args)
        elif isinstance(stream, int):
            self._native.on_stream(grid, stream)(*args)
        else:
            handle = stream.cuda_stream if hasattr(stream, "cuda_stream") else stream.ptr
            self._native.on_stream(grid, handle)(*args)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launches its jit function with this kernel's options.

        It takes all of the arguments, or all but the constexprs. Those that this binary was not
        specialized for get another, as in any launch.
        """
        if self._fn is None:
            raise TypeError(f"{self!r} has no jit function: call its launch(grid, *arguments)")
        options = {name: value for name, value in self.options.items() if value is not None}
        if "check_bounds" in self._fn.arg_names:  # It is then no option.
            del options["check_bounds"]
        parameters = self._fn.source.parameters
        run_time = [each.name for each in parameters if not each.is_constexpr]

        def launch(*args: Any, **kwargs: Any) -> Any:
            if not kwargs and len(args) == len(run_time):
                pairs: Any = zip(parameters, self._arguments, strict=True)
                named = {each.name: given.value for each, given in pairs if each.is_constexpr}
                return self._fn[grid](**(options | named | dict(zip(run_time, args, strict=True))))
            # All by name, since a parameter may also be an option, such as `num_stages`.
            named = self._fn.signature.bind_partial(*args, **kwargs).arguments
            return self._fn[grid](**(options | named))

        return launch

    def _init_handles(self) -> None:
        """Triton's tutorials call this before they read `n_regs`, which needs no such help."""

    @cached_property
    def _native(self) -> _core.Launcher:
        parameters = []
        for name, argument in self._program.arguments.items():
            is_number = isinstance(argument, _frontend.Scalar) and not argument.dtype.is_ptr()
            dtype = argument.dtype if is_number else None  # type: ignore[union-attr]
            parameters.append(_signature.native_parameter(name, dtype))
        return self._launcher(parameters, self._resolve)

    def _launcher(
        self, parameters: Sequence[_core.Parameter], resolve: _core.Resolve
    ) -> _core.Launcher:
        return _core.jit_launcher(
            self.name,
            parameters,
            options=(),
            positional_limit=len(parameters),
            defaults={},
            identify=_signature.Constants(self.name).identify,
            resolve=resolve,
        )

    def _objection(self, given: Arguments) -> str | None:
        """Says which of the compiler's assumptions the arguments break, if any."""
        program = self._program
        for (name, assumed), tree in zip(program.arguments.items(), given.trees, strict=True):
            actual = _signature.describe(tree)
            wanted = _signature.without_divisors(assumed) if self._is_shared else assumed
            if not _signature.satisfies(actual, wanted):
                return (
                    f"argument '{name}' is {_signature.show(actual)}, but the kernel was compiled "
                    f"for {_signature.show(assumed)}"
                )
        needs = zip(self.parameters, given.leaves, self._divisors.least, strict=True)
        for parameter, leaf, divisor in needs:
            if leaf.divisor < divisor:
                what = "address" if leaf.is_pointer else "value"
                return f"for '{parameter.name}', the kernel needs its {what} divisible by {divisor}"
        for a, b in self._conflicts(given.storages) - self._conflicts(program.storages):
            return f"'{a}' and '{b}' overlap, but the kernel was compiled for separate tensors"
        return None

    def _resolve(self, given: Arguments, device: int) -> _execution.Code:
        """Checks a launch of a new kind."""
        is_simulated = self._program.destination.simulated
        if is_simulated != (device == _core.HOST):
            place = "the simulator" if is_simulated else "a GPU"
            raise ValueError(f"{self.name}() runs on {place}, but its tensors are elsewhere")
        if objection := self._objection(given):
            raise ValueError(f"{self.name}(): {objection}")
        return _execution.prepare(self, given.leaves, device, _guards.Guards([], []))


def translate(
    fn: _frontend.JitCallable,
    arguments: Sequence[_frontend.Argument],
    options: _frontend.Options,
    destination: _program.Destination,
    storages: Sequence[int | None],
    assumes: bool = True,
) -> tuple[CompiledKernel, _frontend.Reads]:
    """Makes every kernel, for `compile` and for a launch. The back end runs when it is needed."""
    with translating:
        program, reads = _program.translate(fn, arguments, options, destination, storages, assumes)
    return CompiledKernel(program, fn, arguments), reads
