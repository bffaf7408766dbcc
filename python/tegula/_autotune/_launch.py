"""The arguments of a launch on its way through a tuner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..errors import CompileTimeAssertionFailure, OutOfResources
from ..runtime import _arguments, _placement
from ..runtime._arguments import Leaf
from ..runtime._interface import Prepared
from ._config import Config


class Launch(NamedTuple):
    """A call of `kernel.run`, where `kernel` is what the tuner decorates."""

    name: str  # Of the jit function.
    kernel: Any
    arg_names: Sequence[str]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]  # Without `grid` and `warmup`.
    grid: Any
    warmup: Any = False

    @property
    def positional(self) -> dict[str, Any]:
        return dict(zip(self.arg_names, self.args, strict=False))

    @property
    def named(self) -> dict[str, Any]:
        return self.positional | self.kwargs

    @property
    def run_kwargs(self) -> dict[str, Any]:
        return {**self.kwargs, "grid": self.grid, "warmup": self.warmup}

    def tensors(self) -> list[Leaf]:
        return _arguments.find_tensors(self.named)

    def place(self) -> tuple[int, int]:
        """Returns the device and the stream. A timing function may switch streams at any time."""
        return _placement.place(self.name, self.tensors())

    def with_config(self, config: Config) -> Launch:
        return self._replace(kwargs=self.kwargs | config.all_kwargs())

    def map(self, change: Callable[[Any], Any]) -> Launch:
        kwargs = {name: change(value) for name, value in self.kwargs.items()}
        return self._replace(args=tuple(map(change, self.args)), kwargs=kwargs)

    def run(self) -> Any:
        try:
            return self.kernel.run(*self.args, **self.run_kwargs)
        except Exception as error:
            # Real Triton compiles a Gluon kernel. These errors of its own rule out a config too.
            if type(error).__module__.startswith("triton."):
                if type(error).__name__ == "OutOfResources":
                    need: Any = error
                    raise OutOfResources(need.required, need.limit, need.name, self.name) from error
                if type(error).__name__ == "CompileTimeAssertionFailure":
                    raise CompileTimeAssertionFailure(str(error)) from error
            raise

    def compile(self) -> Any:
        """Returns what a warmup does: a compiled kernel, or a list of them."""
        return self._replace(warmup=self.warmup or True).run()

    def prepare(self) -> Prepared | None:
        """Translates the kernel without building it. None if only its `run` can do that."""
        prepare = getattr(self.kernel, "_prepare", None)
        return prepare(self.args, self.kwargs) if prepare else None
