"""The compiled forms of one kernel, and the reason for each."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .. import _frontend
from ..compiler import _diagnostics, _program, _settings
from ._arguments import Arguments, Leaf
from ._compiled import CompiledKernel, translate, translating
from ._signature import constant_key, show

_TOO_MANY_VALUES = 16

_Inputs = Sequence[tuple[str, Any]]  # Arguments and options, by name.


class Variant(NamedTuple):
    kernel: CompiledKernel  # Translated, but not necessarily built.
    reads: _frontend.Reads
    inputs: _Inputs
    overlap: str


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
        # The variants under one key differ in which arguments overlap.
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
        ]
        key = tuple(constant_key(value) for _, value in inputs)
        storages = given.storages
        with translating:
            siblings = self._variants.get(key, [])
            known = next((each for each in siblings if each.kernel._is_made_for(storages)), None)
            reason = known.reads.changed() if known else None
            if known and reason is None:
                return known
            overlap = _show_overlap(given.leaves)
            if _settings.logs("compiles"):
                reason = reason or self._difference(key, inputs, overlap)
                _diagnostics.log(f"compiling {fn.source.name} for {options.target}: {reason}")
            kernel, reads = translate(fn, arguments, options, destination, storages)
            variant = Variant(kernel, reads, inputs, overlap)
            self._variants[key] = [variant, *(each for each in siblings if each is not known)]
            if not tuning:
                self._count_values(fn.source.name, key, inputs)
        for observe in observers:
            observe(fn, variant)
        return variant

    def kernels(self) -> dict[Hashable, CompiledKernel]:
        """Returns a snapshot of the kernels."""
        with translating:
            pairs = self._variants.items()
            return {(key, each.overlap): each.kernel for key, found in pairs for each in found}

    def _difference(self, key: Sequence[Hashable], inputs: _Inputs, overlap: str) -> str:
        """Compares with the most similar variant, and among those with the latest."""
        differences = []
        for other, variants in reversed(self._variants.items()):
            for variant in variants:
                pairs = zip(inputs, variant.inputs, key, other, strict=False)
                changes = [
                    f"{name} changed from {show(old)} to {show(new)}"
                    for (name, new), (_, old), a, b in pairs
                    if a != b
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
