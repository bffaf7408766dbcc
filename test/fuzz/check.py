"""Runs a kernel and its twin on the same memory, and compares all of it."""

from typing import NamedTuple

import numpy as np

import tegula
import tegula.language as tl

from . import twin
from .dtypes import BY_NAME, I32, decode, encode


class Array(NamedTuple):
    """A tensor argument of random whole numbers from `low` to `high`."""

    dtype: str
    size: int
    low: int = 0
    high: int = 1
    skip: int = 0  # The elements before the first, which make the pointer misaligned.

    def __repr__(self):
        return f"Array{tuple(self) if self.skip else tuple(self)[:-1]}"


class View(NamedTuple):
    """A tensor argument in the storage of the earlier `Array` named `of`."""

    of: str
    dtype: str
    start: int  # In its own elements. A kernel may reach the whole storage, backwards too.

    def __repr__(self):
        return f"View{tuple(self)}"


def _upload(data, device):
    if device == "cpu":
        return data
    import torch

    return torch.from_numpy(data).to(device)


def _tensor(data, start, type):
    return tegula.reinterpret(data[start * type.bytes :], getattr(tl, type.name))


def _compare(name, actual, expected):
    wrong = np.flatnonzero(actual != expected)
    if len(wrong):
        shown = wrong[:12]
        raise AssertionError(
            f"wrong result\n{len(wrong)} of {len(actual)} elements of {name} differ\n"
            f"at       {shown}\nactual   {actual[shown]}\nexpected {expected[shown]}"
        )


def check(kernel, arguments, programs=1, device="cpu", **options):
    """Raises unless `kernel` agrees with its twin. Returns the compiled kernel.

    `arguments` maps each parameter to an `Array`, a `View`, an integer, or the name of an earlier
    parameter whose tensor it shares.
    """
    real, mirrored, memories = dict(arguments), {}, {}
    for position, (name, argument) in enumerate(arguments.items()):
        if isinstance(argument, str):
            real[name], mirrored[name] = real[argument], mirrored[argument]
            continue
        if isinstance(argument, View):
            type, (_, actual, expected) = BY_NAME[argument.dtype], memories[argument.of]
            mirrored[name] = twin.Pointers(expected.view(type.numpy), type, argument.start)
            real[name] = _tensor(actual, argument.start, type)
            continue
        if not isinstance(argument, Array):
            mirrored[name] = twin.Tile(argument, I32)
            continue
        type, size = BY_NAME[argument.dtype], argument.skip + argument.size
        values = np.random.default_rng(position).integers(argument.low, argument.high + 1, size)
        expected = values.astype(type.numpy)
        actual = _upload(encode(expected, type), device)
        memories[name] = type, actual, expected
        mirrored[name] = twin.Pointers(expected[argument.skip :], type)
        real[name] = _tensor(actual, argument.skip, type)

    twin.run(kernel.fn, programs, mirrored)
    compiled = kernel[(programs,)](**real, **options)
    for name, (type, actual, expected) in memories.items():
        _compare(name, decode(actual if device == "cpu" else actual.cpu().numpy(), type), expected)
    return compiled
