"""Repeats an earlier call's allocations and launches, without the Python that led to them.

On short proteins that Python takes longer than the kernels. The second call of each kind is watched
and becomes a program, whose steps read and write numbered slots. Later calls run that. It is Python
source, made of nothing but the patterns in this file and the slots' names.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

import tegula

from .device import card_of

_MOST_KINDS = 256
_ALLOCATIONS = {torch.empty, torch.empty_like, Tensor.new_empty, Tensor.new_empty_strided}
# These count only where they make no copy.
_VIEWS = {
    Tensor.__getitem__, Tensor.contiguous, Tensor.detach, Tensor.expand, Tensor.permute,
    Tensor.reshape, Tensor.transpose, Tensor.view, torch.unflatten,
}  # fmt: skip
# Inductor's allocator, which takes half the time of the public one.
_empty_on_current_gpu: Any = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]

Results = Sequence[Tensor | None]


class _Step(NamedTuple):
    pattern: str
    """An expression, with a pair of braces for each source."""
    sources: tuple[int, ...]
    target: int


class _Place(NamedTuple):
    """Where a tensor lies: in the memory of a slot's tensor, this many elements past its start."""

    slot: int
    offset: int = 0
    is_view: bool = False


class Replayed:
    def __init__(self, run: Callable[..., Results]) -> None:
        """Wraps `run(tensors, *settings)`, which may empty the list to free its tensors early.

        What it does must follow from the settings, the card, and what `_kind_of` says of the
        tensors. A call that does more than allocate, take views and launch, such as one that copies
        a tensor, is never replayed. Nor is one that raises, so `run` may check its arguments.
        """
        self._run = run
        self.programs: dict[Hashable, Callable[..., Results]] = {}

    def __call__(self, tensors: list[Any], *settings: Hashable) -> Results:
        if torch._C._len_torch_function_stack() and _is_watched():
            return self._run(tensors, *settings)
        try:
            kind = settings, *_kind_of(tensors)
            program = self.programs.get(kind)
        except (AttributeError, RuntimeError, TypeError):  # `run` can say better what is wrong.
            return self._run(tensors, *settings)
        if program is None:
            if len(self.programs) >= _MOST_KINDS:
                self.programs.clear()
            # Watching is slow, so a kind that never comes again is spared it.
            self.programs[kind], program = functools.partial(self._watch, kind), self._run
        return program(tensors, *settings)

    def _watch(self, kind: Hashable, tensors: list[Any], *settings: Hashable) -> Results:
        with _Watcher(tensors) as watcher, tegula.override_launches(watcher.launch):
            results = self._run(tensors, *settings)
        self.programs[kind] = watcher.program(results) or self._run
        return results


def _is_watched() -> bool:
    """Whether this call is part of another that is being watched, and must show its steps."""
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return any(isinstance(mode, _Watcher) for mode in modes)


def _kind_of(tensors: list[Any]) -> tuple[Hashable, ...]:
    """The card, which tensors are the same object, and all about each but its values and place."""
    identities = [*map(id, tensors)]
    # A tensor without memory has the address 0, and counts as misaligned.
    described = [
        t if t is None
        else (t.shape, t.stride(), t.dtype, t.device, (t.data_ptr() or -1) & 15, t.is_neg())
        for t in tensors
    ]  # fmt: skip
    return card_of(tensors[0]), *map(identities.index, identities), *described


class _Watcher(TorchFunctionMode):
    """It keeps no tensor alive, so that a watched call takes no more memory than another."""

    def __init__(self, tensors: Sequence[Tensor | None]) -> None:
        super().__init__()
        self._inputs, self._slots = len(tensors), list[Any]([None] * len(tensors))
        self._steps: list[_Step] = []
        self._places: dict[int, tuple[weakref.ref[Tensor], _Place]] = {}
        self._is_repeatable, self._is_launching = True, False
        for slot, tensor in enumerate(tensors):
            if tensor is not None:
                self._note(tensor, _Place(slot))

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if self._is_launching or not (result is None or isinstance(result, Tensor)):
            return result
        if result is None:
            self._is_repeatable = False
        elif function in _ALLOCATIONS:
            place = result.device, result.get_device()
            form = tuple(result.shape), result.stride(), result.dtype, *place
            self._note(result, _Place(self._call(functools.partial(_allocate, *form))))
        elif function in _VIEWS and _is_view(result, args[0]):
            if result is not args[0]:
                slot, offset, _ = self._place(args[0])
                offset += result.storage_offset() - args[0].storage_offset()
                self._note(result, _Place(slot, offset, is_view=True))
        else:
            self._is_repeatable = False
        return result

    def launch(self, kernel: Any, grid: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        self._is_launching = True
        try:
            self._is_repeatable &= not _has_tensor(tuple(kwargs.values()))
            sources = [self._slot(argument, is_pointer=True) for argument in args]
            called, options = (self._constant(kernel), self._constant(grid)), self._constant(kwargs)
            self._add("{}[{}](" + "{}, " * len(sources) + "**{})", *called, *sources, options)
            return kernel[grid](*args, **kwargs)
        finally:
            self._is_launching = False

    def program(self, results: Results) -> Callable[..., Results] | None:
        returned = self._add("(" + "{}, " * len(results) + ")", *map(self._slot, results))
        if not self._is_repeatable:
            return None
        # A slot is cleared after the last step that uses it, which frees its tensor.
        last = dict.fromkeys(range(self._inputs), 0)
        for index, (_, sources, target) in enumerate(self._steps):
            last |= {slot: index for slot in sources if slot in last} | {target: index}
        del last[returned]
        lines = [f"[{', '.join(_names(range(self._inputs)))}] = tensors", "tensors.clear()"]
        for index, (pattern, sources, target) in enumerate(self._steps):
            lines.append(f"s{target} = {pattern.format(*_names(sources))}")
            lines += [f"del s{slot}" for slot in last if last[slot] == index]
        scope = dict(zip(_names(range(len(self._slots))), self._slots, strict=True))
        scope["new"] = tuple.__new__  # A named tuple's own constructor takes twice as long.
        exec("\n ".join(["def replay(tensors, *settings):", *lines, f"return s{returned}"]), scope)
        return cast(Callable[..., Results], scope["replay"])

    def _note(self, tensor: Tensor, place: _Place) -> None:
        self._places[id(tensor)] = weakref.ref(tensor), place

    def _place(self, tensor: Tensor) -> _Place:
        known = self._places.get(id(tensor))
        if known is not None and known[0]() is tensor:
            return known[1]
        self._is_repeatable = False
        return _Place(0)

    def _constant(self, value: Any) -> int:
        self._slots.append(value)
        return len(self._slots) - 1

    def _add(self, pattern: str, *sources: int) -> int:
        self._steps.append(_Step(pattern, sources, self._constant(None)))
        return self._steps[-1].target

    def _call(self, function: Callable[..., Any], *sources: int) -> int:
        return self._add("{}(" + "{}, " * len(sources) + ")", self._constant(function), *sources)

    def _slot(self, value: Any, is_pointer: bool = False) -> int:
        """Returns a slot that will hold `value`. To a kernel, a view is only its first address."""
        if isinstance(value, Tensor):
            slot, offset, is_view = self._place(value)
            if not is_view or (is_pointer and offset == 0):
                return slot
            return self._call(functools.partial(_view, value.shape, value.stride(), offset), slot)
        if _has_tensor(value):
            kind, items = type(value), [self._slot(item, is_pointer) for item in value]
            return self._add("new({}, (" + "{}, " * len(items) + "))", self._constant(kind), *items)
        return self._constant(value)


def _has_tensor(value: Any) -> bool:
    return any(map(_has_tensor, value)) if isinstance(value, tuple) else isinstance(value, Tensor)


def _is_view(tensor: Tensor, of: Tensor) -> bool:
    return tensor.dtype == of.dtype and tensor.untyped_storage() is of.untyped_storage()


def _view(shape: Sequence[int], strides: Sequence[int], offset: int, base: Tensor) -> Tensor:
    return base.as_strided(shape, strides, base.storage_offset() + offset)


def _allocate(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, device: Any, index: int
) -> Tensor:
    if index >= 0 and index == torch._C._cuda_getDevice():
        return cast(Tensor, _empty_on_current_gpu(shape, strides, dtype))
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _names(slots: Iterable[int]) -> list[str]:
    return [f"s{slot}" for slot in slots]
