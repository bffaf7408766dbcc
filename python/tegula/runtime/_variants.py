"""The compiled forms of one kernel, and the reason for each."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _frontend
from ..compiler import _diagnostics, _program, _settings
from ..errors import TegulaError
from ._arguments import Arguments, Leaf
from ._compiled import CompiledKernel, translate, translating
from ._signature import constant_key, show, without_divisors

_TOO_MANY_VALUES = 16

_Inputs = Sequence[tuple[str, Any]]  # Arguments and options, by name.


class Variant(NamedTuple):
    kernel: CompiledKernel  # Translated, but not necessarily built.
    reads: _frontend.Reads
    inputs: _Inputs
    overlap: str
    divisors: tuple[int, ...]

    def serves(self, given: Arguments) -> bool:
        suits = self.divisors == given.divisors or self.kernel._suits(given.divisors)
        return suits and self.kernel._is_made_for(given.storages)


# Each is told of every new variant, once that is translated.
observers: list[Callable[[Any, Variant], None]] = []


def _show_overlap(leaves: Sequence[Leaf]) -> str:
    groups: dict[int | None, list[str]] = collections.defaultdict(list)
    for leaf in leaves:
        if leaf.is_pointer:
            groups[leaf.storage].append(leaf.name)
    unknown = [f"{name} with anything" for name in groups.pop(None, ())]
    shared = [" with ".join(names) for names in groups.values() if len(names) > 1]
    return ", ".join(shared + unknown) or "none"


class Variants:
    """Keeps a compiled kernel for each combination of arguments, options and destination."""

    def __init__(self) -> None:
        # The variants under one key differ in divisors, or in which arguments overlap.
        self._variants: dict[tuple[Hashable, ...], list[Variant]] = {}
        self._values_seen: dict[str, set[Hashable]] = collections.defaultdict(set)
        self._has_warned = False

    def find(
        self,
        fn: _frontend.JitCallable,
        given: Arguments,
        arguments: Sequence[_frontend.Argument],
        options: _frontend.Options,
        destination: _program.Destination,
        tuning: bool = False,
    ) -> Variant:
        inputs = [
            *zip((parameter.name for parameter in fn.source.parameters), arguments, strict=True),
            *options._asdict().items(),
            ("device", "simulator" if destination.simulated else destination.architecture),
            ("the NaN check", destination.checks_nan),
        ]
        key = tuple(constant_key(without_divisors(value)) for _, value in inputs)
        storages = given.storages
        with self._decided(key, given) as siblings:
            known = next((each for each in siblings if each.serves(given)), None)
            reason = known.reads.changed() if known else None
            if known and reason is None:
                return known
            overlap = _show_overlap(given.leaves)
            if _settings.logs("compiles"):
                reason = reason or self._difference(inputs, overlap)
                _diagnostics.log(f"compiling {fn.source.name} for {options.target}: {reason}")
            kernel, reads = translate(fn, arguments, options, destination, storages)
            kernel._is_shared = True
            variant = Variant(kernel, reads, inputs, overlap, given.divisors)
            self._variants[key] = [*(each for each in siblings if each is not known), variant]
            if not tuning:
                self._count_values(fn.source.name, key, inputs)
        for observe in observers:
            observe(fn, variant)
        return variant

    @contextlib.contextmanager
    def _decided(self, key: tuple[Hashable, ...], given: Arguments) -> Iterator[list[Variant]]:
        """Holds the lock, once the variants under `key` can tell which divisors they serve.

        Only its code says so, and another thread may still be compiling that.
        """
        tried: list[CompiledKernel] = []
        while True:
            with translating:
                siblings = self._variants.get(key, [])
                others = (each.kernel for each in siblings if each.divisors != given.divisors)
                pending = [each for each in others if each._code is None and each not in tried]
                if not pending or any(each.serves(given) for each in siblings):
                    yield siblings
                    return
            for kernel in pending:
                with contextlib.suppress(TegulaError):  # Its own launch reports that.
                    kernel._build()
            tried += pending

    def kernels(self) -> dict[Hashable, CompiledKernel]:
        """Returns a snapshot of the kernels."""
        with translating:
            pairs = self._variants.items()
            return {
                (key, each.overlap, each.divisors): each.kernel
                for key, found in pairs
                for each in found
            }

    def _difference(self, inputs: _Inputs, overlap: str) -> str:
        """Compares with the most similar variant, and among those with the latest."""
        differences = []
        for variants in reversed(self._variants.values()):
            for variant in reversed(variants):
                changes = [
                    f"{name} changed from {show(old)} to {show(new)}"
                    for (name, new), (_, old) in zip(inputs, variant.inputs, strict=False)
                    if constant_key(old) != constant_key(new)
                ]
                if variant.overlap != overlap or not changes:
                    changes.append(f"overlap changed from {variant.overlap} to {overlap}")
                differences.append(changes)
        closest: list[str] = min(differences, key=len, default=["first use"])
        return "; ".join(closest)

    def _count_values(self, kernel: str, key: Sequence[Hashable], inputs: _Inputs) -> None:
        for (name, value), identity in zip(inputs, key, strict=True):
            if isinstance(value, _frontend.Constant) and not self._has_warned:
                self._values_seen[name].add(identity)
                if len(self._values_seen[name]) >= _TOO_MANY_VALUES:
                    self._has_warned = True
                    _diagnostics.warn(
                        f"{kernel} has compiled for {_TOO_MANY_VALUES} values of the constexpr "
                        f"'{name}'. Unless it sets a tile's shape, make it a run-time argument."
                    )
