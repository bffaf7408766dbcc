"""A binary that can be launched by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _core, _frontend
from .._threads import cached_property
from ..compiler import Binary
from ..compiler._program import Program
from . import _execution, _guards, _signature
from ._arguments import Arguments


class CompiledKernel(Binary):
    """What a launch or `warmup` returns."""

    __iter__ = None  # Else `__getitem__` would make it an endless sequence.
    _fn: Any = None  # The jit function. A pickle leaves it behind.

    def __init__(self, program: Program, fn: Any = None) -> None:
        super().__init__(program)
        self._fn = fn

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
        """Launches its jit function with this kernel's options, given all of the arguments.

        Arguments that this binary was not specialized for get another, as in any launch.
        """
        if self._fn is None:
            raise TypeError(f"{self!r} has no jit function: call its launch(grid, *arguments)")
        options = self._program.options._asdict()
        del options["target"]

        def launch(*args: Any, **kwargs: Any) -> Any:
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
        return _core.jit_launcher(
            self.name,
            parameters,
            options=(),
            positional_limit=len(parameters),
            defaults={},
            identify=_signature.Constants(self.name).identify,
            resolve=self._resolve,
        )

    def _resolve(self, given: Arguments, device: int) -> _execution.Code:
        """Checks a launch of a new kind against what the compiler assumed."""
        program = self._program
        if program.destination.simulated != (device == _core.HOST):
            place = "the simulator" if program.destination.simulated else "a GPU"
            raise ValueError(f"{self.name}() runs on {place}, but its tensors are elsewhere")
        for (name, assumed), tree in zip(program.arguments.items(), given.trees, strict=True):
            actual = _signature.describe(tree)
            if not _signature.satisfies(actual, assumed):
                raise ValueError(
                    f"{self.name}(): argument '{name}' is {_signature.show(actual)}, but the "
                    f"kernel was compiled for {_signature.show(assumed)}"
                )
        for first, second in self._conflicts(given.storages) - self._conflicts(program.storages):
            raise ValueError(
                f"{self.name}(): '{first}' and '{second}' overlap, but the kernel was compiled "
                "for separate tensors"
            )
        return _execution.prepare(self, given.leaves, device, _guards.Guards([], []))
