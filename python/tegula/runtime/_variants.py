"""The compiled forms of one kernel, and the reason for each."""

from __future__ import annotations

import collections
import threading
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .. import _frontend
from ..compiler import _diagnostics, _settings
from ._compiled import CompiledKernel
from ._devices import Destination
from ._signature import constant_key

_TOO_MANY_VALUES = 16

# Translating holds the GIL anyway. A constexpr function may launch a kernel, hence reentrant.
_translating = threading.RLock()


class _Variant(NamedTuple):
    kernel: CompiledKernel
    inputs: Sequence[tuple[str, Any]]  # Arguments and options, by name.


def _show(value: Any) -> str:
    if isinstance(value, _frontend.Constant):
        return repr(value.value)
    if isinstance(value, _frontend.Aggregate):
        return f"({', '.join(map(_show, value.items))})"
    if isinstance(value, _frontend.Scalar):
        facts = {
            "equal to 1": value.equals_one,
            "divisible by 16": value.divisible,
            "not negative": value.nonnegative and not value.equals_one,
        }
        known = ", ".join(fact for fact, holds in facts.items() if holds)
        return value.dtype.signature + (f" ({known})" if known else "")
    return repr(value)


class Variants:
    """Keeps a compiled kernel for each combination of arguments, options and destination."""

    def __init__(self) -> None:
        self._variants: dict[tuple[Hashable, ...], _Variant] = {}
        self._values_seen: dict[str, set[Hashable]] = collections.defaultdict(set)
        self._has_warned = False

    def find(
        self,
        fn: _frontend.JitCallable,
        arguments: Sequence[_frontend.Argument],
        options: _frontend.Options,
        destination: Destination,
        tuning: bool = False,
    ) -> CompiledKernel:
        """Returns the kernel, translated but not necessarily built."""
        inputs = [
            *zip((parameter.name for parameter in fn.source.parameters), arguments, strict=True),
            *options._asdict().items(),
            ("device", "simulator" if destination.simulated else destination.architecture),
        ]
        key = tuple(constant_key(value) for _, value in inputs)
        with _translating:
            known = self._variants.get(key)
            reason = known.kernel._translation.reads.changed() if known else None
            if known and reason is None:
                return known.kernel
            if _settings.logs("compiles"):
                reason = reason or self._difference(key, inputs)
                _diagnostics.log(f"compiling {fn.source.name} for {options.target}: {reason}")
            translation = _frontend.translate(fn, arguments, options)
            kernel = CompiledKernel(fn, translation, options, destination)
            self._variants[key] = _Variant(kernel, inputs)
            if not tuning:
                self._count_values(fn.source.name, key, inputs)
            return kernel

    def _difference(self, key: Sequence[Hashable], inputs: Sequence[tuple[str, Any]]) -> str:
        """Compares with the most similar variant, and among those with the latest."""
        differences = [
            [
                f"{name} changed from {_show(old)} to {_show(new)}"
                for (name, new), (_, old), a, b in zip(
                    inputs, variant.inputs, key, other, strict=False
                )
                if a != b
            ]
            for other, variant in reversed(self._variants.items())
        ]
        closest: list[str] = min(differences, key=len, default=["first use"])
        return "; ".join(closest)

    def _count_values(
        self, kernel: str, key: Sequence[Hashable], inputs: Sequence[tuple[str, Any]]
    ) -> None:
        for (name, value), identity in zip(inputs, key, strict=True):
            if isinstance(value, _frontend.Constant) and not self._has_warned:
                self._values_seen[name].add(identity)
                if len(self._values_seen[name]) >= _TOO_MANY_VALUES:
                    self._has_warned = True
                    _diagnostics.warn(
                        f"{kernel} has compiled for {_TOO_MANY_VALUES} values of the constexpr "
                        f"'{name}'. Unless it sets a tile's shape, make it a run-time argument."
                    )
