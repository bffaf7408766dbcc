"""`tegula.compile`: from a description of the arguments to a kernel that can be launched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core, _frontend
from ..compiler import _entries, _settings
from ..compiler._program import Destination
from . import _devices
from ._compiled import CompiledKernel, translate
from ._interface import KernelInterface
from .jit import JITFunction

_SIMULATOR = "simulator"
_Target = str | int | Destination | None


def _jit_function(fn: Any) -> JITFunction[Any]:
    """Looks through `autotune` and `heuristics`, whose values the caller gives."""
    kernel = _frontend.adopt(fn)
    if type(kernel) is _frontend.JitCallable:  # It is one of Triton's.
        source, kernel = kernel.source, JITFunction(kernel.fn)
        kernel.source = source
    while isinstance(kernel, KernelInterface) and not isinstance(kernel, JITFunction):
        kernel = getattr(kernel, "fn", None)
    if not isinstance(kernel, JITFunction):
        raise TypeError(f"compile takes a jit function, not {fn!r}")
    return kernel


def find_destination(target: _Target) -> Destination:
    if isinstance(target, Destination):
        return target
    if target is None:
        target = _devices.current_device() if _devices.is_available() else _SIMULATOR
    if target == _SIMULATOR:
        return _devices.destination(_core.HOST)
    if isinstance(target, int) and target >= 0:
        return _devices.destination(target)
    name = str(target).removeprefix(f"{_SIMULATOR}:")
    return _devices.destination_for(_settings.check_target(name, "target"), name != str(target))


class Request:
    """The arguments of `compile`, read and checked."""

    def __init__(
        self,
        fn: Any,
        signature: _entries.Entries,
        constants: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        target: _Target = None,
    ) -> None:
        self.fn = _jit_function(fn)
        self.signature = _entries.read(signature, constants or {}, self.fn.source)
        self.fn._signature.check_option_names(options or ())
        wanted = self.fn._signature.read_architecture(options or {})
        if wanted and target is not None:
            raise ValueError("give either a target or the option arch, not both")
        self.destination = find_destination(wanted or target)
        self.options = self.fn._read_options(options or {}, self.destination.target)

    def translate(self, storages: Sequence[int], assumes: bool = True) -> CompiledKernel:
        arguments = self.signature.arguments
        return translate(self.fn, arguments, self.options, self.destination, storages, assumes)[0]


def compile(
    fn: Any,
    signature: _entries.Entries,
    constants: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    target: _Target = None,
) -> CompiledKernel:
    """Compiles the jit function `fn` without launching it, and without any tensor.

    `signature` describes the run-time arguments, such as `{"x": "*fp16:16", "n": tl.int32}`. It
    may also be a sequence, or one text with commas. `constants` gives the constexprs by name, and
    may fix other parameters too. `options` are those of a launch.

    `target` is an architecture such as "sm_90a", the index of a GPU, "simulator" or
    "simulator:sm_80". The default is the current GPU, or the simulator if there is none.
    """
    request = Request(fn, signature, constants, options, target)
    kernel = request.translate(request.signature.storages)
    kernel._build()
    return kernel
