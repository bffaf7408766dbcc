"""`TEGULA_CHECK=nan`: follows each bad element from the op that made it to a store.

Beside a value goes an array of marks, one for each element, unless all are clean. A mark names the
op and the element at which the trouble began. Where several meet the least wins, which is an
unspecified value before a NaN, and then the earliest.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._frontend._dataflow import ABSORBING, PASSING, VIEWS, WRITES
from ..._frontend._probes import Slot, Step, Steps
from ...errors import KernelError
from ._findings import Origin, finding
from ._values import Array, Pointer

_ELEMENT_BITS = 20
_NOT_FINITE = 1 << 61  # Marks below this are those of masked loads.
_CLEAN = 1 << 62


def _rearranged(step: Step, array: Array, padding: Any) -> Array:
    shape = step.slots[0].shape
    if step.op == "tile.permute":
        return array.transpose(step.numbers)
    if step.op == "tile.reshape":
        return array.reshape(shape)
    if step.op != "tile.window":
        return np.broadcast_to(array, shape)
    for axis, (start, extent) in enumerate(zip(step.numbers, shape, strict=True)):
        taken = np.arange(start, start + extent).reshape(-1, *[1] * (len(shape) - axis - 1))
        inside = (taken >= 0) & (taken < array.shape[axis])
        array = np.where(inside, array.take(taken.ravel(), axis, mode="clip"), padding)
    return array


def _least(step: Step, arrays: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """For each element of a result, the least of the operands' elements that went into it."""
    if step.op == "tile.dot":
        a, b, sums = arrays
        arrays = [a.min(-1, keepdims=True), b.min(-2, keepdims=True), sums]
    elif step.op == "tile.reduce":
        arrays = [array.min(step.numbers[0]) for array in arrays]
    elif step.op == "tile.scan":
        axis, *is_reversed = step.numbers
        turned = axis if is_reversed else ()
        arrays = [np.flip(np.minimum.accumulate(np.flip(x, turned), axis), turned) for x in arrays]
    else:
        is_aligned = step.op != "tile.histogram"
        arrays = [x if is_aligned and x.shape == shape else x.min() for x in arrays]
    return np.broadcast_to(functools.reduce(np.minimum, arrays), shape)


class Origins:
    """The marks of one program."""

    def __init__(self, program: tuple[int, int, int]) -> None:
        self._program = program
        self._marks: dict[str, Array] = {}
        self._origins: list[Origin] = []
        self._values: dict[str, Any] = {}
        self._slots: dict[str, Slot] = {}

    def follow(self, stretch: Steps, slots: Sequence[Slot], values: Sequence[Any]) -> None:
        self._values = dict(zip(stretch.names, values, strict=True))
        self._slots = dict(zip(stretch.names, slots, strict=True))
        for view in stretch.views:
            source = self._values[view.operands[0]]
            self._values[view.results[0]] = _rearranged(view, source, source.dtype.type(0))
        for step in stretch.steps:
            given = [self._marks.get(name) for name in step.operands]
            if step.op in WRITES:
                self._check_store(step, given)
                continue
            pairs = zip(step.results, step.slots, strict=True)
            made = given if step.op == "copy" else [self._infer(step, given, *x) for x in pairs]
            for name, marks in zip(step.results, made, strict=True):
                if marks is None or marks.min() == _CLEAN:
                    self._marks.pop(name, None)
                else:
                    self._marks[name] = marks

    def _begin(self, origin: Origin, shape: tuple[int, ...], kind: int = 0) -> Array:
        """Returns the marks for trouble that begins at `origin`."""
        self._origins.append(origin)
        first = kind + (len(self._origins) - 1 << _ELEMENT_BITS)
        return first + np.arange(np.prod(shape, dtype=int), dtype=np.int64).reshape(shape)

    def _infer(self, step: Step, given: list[Any], result: str, slot: Slot) -> Array | None:
        """Returns the marks of a result. Those in `given` are None for clean operands."""
        is_clean = all(marks is None for marks in given)
        if step.op == "tile.load" and (not is_clean or len(given) == 2):
            return self._load(step, given, slot)
        if step.op not in PASSING and slot.dtype.is_floating():
            return self._arithmetic(step, given, self._values[result])
        if is_clean:
            return None
        if step.op in VIEWS:
            return _rearranged(step, given[0], _CLEAN)
        if step.op == "arith.bitcast":
            # An integer may carry the bits of a NaN.
            is_float = slot.dtype.is_floating()
            return _keep(given[0], ~np.isfinite(self._values[result]) if is_float else True)
        if step.op == "tile.dot":
            shapes = (*slot.shape[:-1], 1), (1, slot.shape[-1]), slot.shape
            return _least(step, [*map(_filled, given, shapes)], slot.shape)
        if step.op == "tile.gather":
            source, indices = given
            if source is not None:
                axis = step.numbers[0]
                taken = self._values[step.operands[1]].clip(0, source.shape[axis] - 1)
                source = np.take_along_axis(source, taken, axis)
            return np.minimum(_filled(source, slot.shape), _keep(indices, False))
        if step.op == "arith.select":
            test, first, second = (_filled(marks, slot.shape) for marks in given)
            return np.minimum(test, np.where(self._values[step.operands[0]], first, second))
        marks = _keep(_least(step, [x for x in given if x is not None], slot.shape), False)
        if step.op in ABSORBING:
            for name, own in zip(step.operands, given, strict=True):
                value = self._values[name]
                decides = value == np.array(ABSORBING[step.op]).astype(value.dtype)
                marks = np.where(decides & (_filled(own, ()) == _CLEAN), _CLEAN, marks)
        return marks

    def _load(self, step: Step, given: list[Any], slot: Slot) -> Array:
        address = _keep(given[0], False)
        if len(given) == 1:
            return address
        is_read = self._values[step.operands[1]]
        if len(given) == 2 and not is_read.all():
            other = self._begin(Origin(step, slot.shape), slot.shape)
        else:
            other = _filled(given[2] if len(given) > 2 else None, ())
        return np.minimum(np.where(is_read, address, other), _keep(given[1], False))

    def _arithmetic(self, step: Step, given: list[Any], result: Array) -> Array | None:
        is_bad = ~np.isfinite(result)
        if not is_bad.any() and all(marks is None for marks in given):
            return None
        if not given:  # Assembly may take nothing, and still give a NaN.
            return np.where(is_bad, self._made(step, [], result), _CLEAN)
        operands = [self._values[name] for name in step.operands]
        operands = [np.asarray(x.offsets) if isinstance(x, Pointer) else x for x in operands]
        marks = [_filled(own, x.shape) for own, x in zip(given, operands, strict=True)]
        inherited = _least(step, marks, result.shape)
        if not is_bad.any():
            return _keep(inherited, False)

        def is_given(test: Any) -> Array:
            """Whether a clean operand passes `test`, as one that the kernel wrote or loaded."""
            fails = [~test(x) | (own != _CLEAN) for x, own in zip(operands, marks, strict=True)]
            return ~_least(step, fails, result.shape)

        # What the operands already were is no news, nor is an infinity that changes its sign. But
        # the NaN of `-inf - -inf` is.
        for test in (np.isnan, np.isposinf, np.isneginf):
            is_bad &= ~(test(result) & is_given(test))
        is_new = is_bad & (inherited == _CLEAN) & ~(np.isinf(result) & is_given(np.isinf))
        inherited = _keep(inherited, is_bad)
        if not is_new.any():
            return inherited
        return np.where(is_new, self._made(step, operands, result), inherited)

    def _made(self, step: Step, operands: list[Array], result: Array) -> Array:
        return self._begin(Origin(step, result.shape, operands, result), result.shape, _NOT_FINITE)

    def _check_store(self, step: Step, given: list[Any]) -> None:
        if all(marks is None for marks in given):
            return
        pointer, value, *rest = (self._values[name] for name in step.operands)
        marks = functools.reduce(np.minimum, [_filled(own, value.shape) for own in given])
        if step.op == "tile.descriptor_store":
            pointer, is_written = _block_of(pointer, value.shape, rest)
        elif rest and step.op != "tile.atomic_cas":
            # Where the mask itself is unspecified, a GPU may store although the simulator does not.
            is_written = rest[0] | (_filled(given[2], ()) != _CLEAN)
        else:
            is_written = np.array(True)
        marks = np.where(is_written, marks, _CLEAN)
        if (mark := int(marks.min())) == _CLEAN:
            return
        raise self._error(mark, step, pointer, np.unravel_index(marks.argmin(), marks.shape))

    def _error(self, mark: int, store: Step, pointer: Pointer, place: Any) -> KernelError:
        number, element = divmod(mark % _NOT_FINITE, 1 << _ELEMENT_BITS)
        size = self._slots[store.operands[0]].dtype.element_ty.itemsize
        target = pointer[place] if place else pointer
        return finding(self._origins[number], element, store, target, size, self._program)


def _filled(marks: Array | None, shape: tuple[int, ...]) -> Array:
    if marks is None:
        return np.broadcast_to(np.int64(_CLEAN), shape)
    return marks if marks.ndim else np.broadcast_to(marks, shape)


def _keep(marks: Array | None, is_bad: Any) -> Array:
    """Drops the marks of NaNs and infinities where the result is not bad. Others always stay."""
    marks = _filled(marks, ())
    return np.where(is_bad | (marks < _NOT_FINITE), marks, _CLEAN)


def _block_of(base: Pointer, shape: tuple[int, ...], numbers: list[Any]) -> tuple[Pointer, Array]:
    """Returns the pointers of a descriptor's store, and which of them lie inside its array."""
    rank = len(shape)
    offsets, inside = np.full(shape, base.offsets), np.full(shape, True)
    for axis, steps in enumerate(np.indices(shape)):
        start, extent, stride = numbers[axis::rank]
        offsets += (start + steps) * stride
        inside &= (start + steps >= 0) & (start + steps < extent)
    return Pointer(base.argument, offsets), inside
