"""One config of a kernel that Inductor generated, with a binary for each kind of its launches.

Inductor states the types and what is divisible. It does not say which tensors overlap or which
integers are negative, so the first binary is made for the usual launch, in which none are. A launch
that differs gets another.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from typing import Any, Protocol, TypeVar

from .. import _core, _frontend
from ..compiler._architectures import ARCHITECTURES
from ..compiler._program import Destination
from ..runtime import CompiledKernel, _devices, _execution, _signature
from ..runtime._arguments import Arguments, Leaf, Node
from ..runtime._compile import Request

_INTEGER = re.compile(r"[iu](8|16|32|64)")
_Path = tuple[int, ...]  # A parameter's index, and then the indices within its tuples.
_T = TypeVar("_T")


class Owner(Protocol):
    """What a kernel asks of Inductor's tuner, should a launch need another binary."""

    def function(self) -> Any:
        """Returns the jit function."""

    def rivals(self) -> list[Kernel]:
        """Returns the other configs that the tuner has yet to choose among."""


def side_by_side(jobs: Iterable[Callable[[], _T]]) -> list[futures.Future[_T]]:
    """Runs each job on a core of its own while the next is made, and waits for all."""
    pool = futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)), "tegula-compile")
    try:
        started = [pool.submit(job) for job in jobs]
        futures.wait(started)
        return started
    finally:
        pool.shutdown(cancel_futures=True)


def destination(device: Any, wanted: str | None) -> Destination:
    """Takes Inductor's description of a device, as a compile worker must not ask the driver."""
    if device.type == "cpu":
        return _devices.simulator(wanted)
    if device.type != "cuda":
        raise ValueError(f"tegula compiles for cuda and for its simulator, not for {device.type}")
    for card in ARCHITECTURES.values():
        if divmod(device.cc, 10) == (card.major, card.minor):
            return _devices.gpu(card.name, wanted)
    return _devices.destination(device.index or 0)


def _rebuilt(like: Any, items: list[Any]) -> Any:
    return like._make(items) if hasattr(like, "_make") else tuple(items)


def _usual(type: Any, path: _Path, meta: Mapping[str, Any]) -> Any:
    """Returns a signature's entry with Inductor's facts, and those of the usual launch."""
    if path in meta["constants"]:
        return _frontend.constexpr(meta["constants"][path])
    if isinstance(type, tuple):
        return _rebuilt(type, [_usual(each, (*path, i), meta) for i, each in enumerate(type)])
    facts = dict(meta["configs"][0].get(path, ()))
    divisible = ":16" if facts.get("tt.divisibility", 1) % 16 == 0 else ""
    if type.startswith("tensordesc"):
        return f"{type}:16:restrict"
    if type.startswith("*"):
        # Inductor promises no alignment on a CPU, but a simulation should run a GPU's code.
        return f"{type}{':16' if meta['device_type'] == 'cpu' else divisible}:restrict"
    return f"{type}{divisible}:+" if _INTEGER.fullmatch(type) else type


def _weakened(entry: Any, tree: Leaf | Node, storages: Sequence[int | None]) -> Any:
    """Returns `entry` without the promises that an argument breaks."""
    if isinstance(entry, tuple) and isinstance(tree, Node):
        pairs = zip(entry, tree.children, strict=True)
        return _rebuilt(entry, [_weakened(*pair, storages) for pair in pairs])
    leaf = tree if isinstance(tree, Leaf) else next(iter(tree.children), None)
    if not isinstance(entry, str) or not isinstance(leaf, Leaf):
        return entry
    is_alone = None not in storages and storages.count(leaf.storage) == 1
    is_divisible = getattr(_signature.describe(tree), "divisor", 1) == 16
    holds = {"16": is_divisible, "+": leaf.nonnegative, "restrict": is_alone}
    return ":".join(part for part in entry.split(":") if holds.get(part, True))


class Kernel:
    """Pickles with its binaries, so that a compile worker can send it back."""

    def __init__(
        self, fn: Any, meta: Mapping[str, Any], options: Mapping[str, Any], target: Destination
    ) -> None:
        """Translates `fn`, a jit function of Triton's. The back end waits until it is needed.

        `meta` is what Inductor would tell Triton of the function.
        """
        parameters = _frontend.adopt(fn).source.parameters
        known = meta["constants"]
        self._constants = {each.name: known[each.name] for each in parameters if each.name in known}
        self._signature = {
            # As in a launch, an annotation decides the type.
            each.name: _usual(each.dtype.signature if each.dtype else type, (index,), meta)
            for index, each in enumerate(parameters)
            if each.name not in known
            and (type := meta["signature"].get(each.name, "constexpr")) != "constexpr"
        }
        self._options, self._target = options, target
        self._binaries = [self._translate(fn, self._signature)]

    def _translate(self, fn: Any, signature: Mapping[str, Any]) -> CompiledKernel:
        request = Request(fn, signature, self._constants, self._options, self._target)
        return request.translate(request.signature.storages)

    @property
    def usual(self) -> CompiledKernel:
        return self._binaries[0]

    @property
    def argument_names(self) -> list[str]:
        return list(self.usual._program.arguments)

    def _find(self, given: Arguments) -> CompiledKernel | None:
        return next((each for each in self._binaries if not each._objection(given)), None)

    def _variant(self, fn: Any, given: Arguments) -> Callable[[], None]:
        """Translates the binary for a launch that has none, and returns the rest of the work."""
        trees = dict(zip(self.argument_names, given.trees, strict=True))
        storages = [leaf.storage for leaf in given.leaves if leaf.is_pointer]
        signature = {
            name: _weakened(entry, trees[name], storages) if name in trees else entry
            for name, entry in self._signature.items()
        }
        binary = self._translate(fn, signature)

        def build() -> None:
            binary._build()
            self._binaries.append(binary)

        return build

    def resolve(self, owner: Owner, given: Arguments, device: int) -> _execution.Code:
        """Loads the binary for a new kind of launch, and compiles it first if need be."""
        if self._find(given) is None:
            # The tuner is about to make the same launch with its other configs.
            rivals = [
                each
                for each in owner.rivals()
                if each.argument_names == self.argument_names and each._find(given) is None
            ]
            fn = owner.function()
            own, *_ = side_by_side(each._variant(fn, given) for each in (self, *rivals))
            own.result()  # A rival's failure is raised by its own launch.
        return (self._find(given) or self._binaries[-1])._resolve(given, device)

    def launcher(self, owner: Owner) -> _core.Launcher:
        # Inductor may pass a buffer of another type in place of a view, so pointers are fixed too.
        parameters = [
            _signature.native_parameter(name, getattr(argument, "dtype", None))
            for name, argument in self.usual._program.arguments.items()
        ]
        return self.usual._launcher(parameters, functools.partial(self.resolve, owner))
