"""Keeping views and aliases intact through functionalization.

Once a graph is functional, torch treats a tensor as a value: it may compute only the elements of a
view, copy one alias and not the other, or give two equal tensors one buffer. A kernel would notice
each of these. So the operator takes the bases of the views, and makes the views itself.
"""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.fx.experimental.symbolic_shapes import guard_or_false

from ._layouts import BIAS

# The `storage` of an input of the graph. Which inputs overlap is known only when the graph runs.
_INPUT = -1
# The `rank` of a view that is its base.
_WHOLE = -1
# Copies keep an address modulo this, since kernels are specialized on alignment.
_ALIGNMENT = 256


class Bases(NamedTuple):
    """Some tensors, as views of bases."""

    tensors: list[Tensor]
    written: list[int]  # Places in `tensors`.
    # For each base, a number for its storage and its offset there. Then for each view: its base,
    # rank, offset from the base, shape and strides. Offsets are in bytes, and all have `BIAS`.
    geometry: list[Any]


def _start(tensor: Tensor) -> Any:
    return tensor.storage_offset() * tensor.element_size()


def _end(tensor: Tensor) -> Any:
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return _start(tensor) + (last + 1) * tensor.element_size()


def _is_plain(tensor: Tensor) -> bool:
    """Whether the tensor's values are the bytes in its storage."""
    return not tensor.is_neg() and not tensor.is_conj()


def _base_of(tensor: Any) -> Tensor:
    base = tensor._inference_mode_base if torch.is_inference_mode_enabled() else tensor._base
    found: Tensor = base if base is not None and _is_plain(base) and _is_plain(tensor) else tensor
    return found


def _share_storage(a: Tensor, b: Tensor) -> bool:
    return a is b or (a.untyped_storage() is b.untyped_storage() and _is_plain(a) and _is_plain(b))


def _contains(outer: Tensor, inner: Tensor) -> bool:
    """Whether each byte of `inner` is in an element of `outer`."""
    return outer is inner or (
        _share_storage(outer, inner)
        and guard_or_false(_end(outer) - _start(outer) == outer.numel() * outer.element_size())
        and guard_or_false(_start(outer) <= _start(inner))
        and guard_or_false(_end(inner) <= _end(outer))
    )


def _node_of(tensor: Any) -> Any:
    """Returns the node that computes a functional tensor, if a graph is being recorded."""
    mode = get_proxy_mode()
    slot = mode and get_proxy_slot(tensor.from_functional(), mode.tracer, None)
    return slot.proxy.node if slot else None


def _is_graph_input(tensor: Tensor) -> bool:
    node = _node_of(tensor)
    return node is not None and node.op == "placeholder"


def is_lazy_bitcast(tensor: Tensor) -> bool:
    """Whether it is a `view(dtype)` of a computed tensor, which Inductor may not have stored."""
    node, is_bitcast = _node_of(tensor), False
    while node is not None and getattr(node.target, "is_view", False):
        is_bitcast |= node.target is torch.ops.aten.view.dtype
        node = node.args[0]
    return is_bitcast and node.op != "placeholder" and node.target is not operator.getitem


def stored_copy(tensor: Tensor) -> Tensor:
    """Returns a copy that Inductor can write to: `as_strided` makes it store its operand."""
    copy = tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
    return copy.as_strided(tensor.shape, tensor.stride())


def split(views: Sequence[Tensor], written: Sequence[int]) -> Bases:
    """Describes functional tensors by their bases. Those at `written` are written."""
    # After `detach()` or `view(dtype)` torch knows no base, but another argument may serve as one.
    bases: list[Tensor] = []
    for base in map(_base_of, views):
        if not any(_contains(known, base) for known in bases):
            bases = [known for known in bases if not _contains(base, known)] + [base]

    geometry = []
    for base in bases:
        sharing = [index for index, other in enumerate(bases) if _share_storage(base, other)]
        if len(sharing) > 1:
            geometry += [sharing[0], _start(base)]
        else:
            geometry += [_INPUT if _is_graph_input(base) else sharing[0], 0]
    places = []
    for view in views:
        place = next(i for i, base in enumerate(bases) if _contains(base, _base_of(view)))
        places.append(place)
        if view is bases[place]:
            geometry += [place, _WHOLE]
        else:
            offset = _start(view) - _start(bases[place])
            geometry += [place, view.dim(), offset, *view.shape, *view.stride()]
    return Bases(bases, sorted({places[i] for i in written}), [each + BIAS for each in geometry])


def _view(storage: Any, dtype: torch.dtype, start: int, shape: Any, strides: Any) -> Tensor:
    empty = torch.empty(0, dtype=dtype, device=storage.device)
    return empty.set_(storage, start // dtype.itemsize, shape, strides)


def _assign(target: Tensor, source: Tensor) -> None:
    """Copies also to an expanded tensor, and leaves the version that autograd checks."""
    storage, strides = target.untyped_storage(), target.stride()
    alias = _view(storage, target.dtype, _start(target), target.shape, strides)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    alias[distinct].copy_(source.detach()[distinct])


def _gather(tensors: Sequence[Tensor], starts: Sequence[int]) -> list[Tensor]:
    """Returns copies that lie in one new storage, as far apart as `starts`."""
    low = min(starts) // _ALIGNMENT * _ALIGNMENT
    size = max(start + _end(t) - _start(t) for t, start in zip(tensors, starts, strict=True)) - low
    storage = torch.UntypedStorage(max(size, 0), device=tensors[0].device)  # type: ignore[no-untyped-call]
    copies = []
    for tensor, start in zip(tensors, starts, strict=True):
        copies.append(_view(storage, tensor.dtype, start - low, tensor.shape, tensor.stride()))
        _assign(copies[-1], tensor)
    return copies


def _overlap(a: Tensor, b: Tensor) -> bool:
    return _share_storage(a, b) and _start(a) < _end(b) and _start(b) < _end(a)


def _fills_storage(tensor: Tensor) -> bool:
    return tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes()


class Views:
    """The inverse of `split`, for real tensors. Call `write_back` after the launch."""

    def __init__(self, bases: Bases, results: Sequence[Tensor], dtypes: Sequence[Any]) -> None:
        """`results` receive the writes. Each is a written base, or a copy of it."""
        numbers = iter([each - BIAS for each in bases.geometry])
        places = [(next(numbers), next(numbers)) for _ in bases.tensors]
        self._inputs = {index for index, place in enumerate(places) if place[0] == _INPUT}
        self._results = dict(zip(bases.written, results, strict=True))
        self._bases = [self._results.get(i, base) for i, base in enumerate(bases.tensors)]
        self._borrowed: list[int] = []

        are_apart = len({base.untyped_storage() for base in bases.tensors}) == len(places)
        for index in self._inputs & self._results.keys():
            original = bases.tensors[index]
            is_copied = self._results[index].data_ptr() != original.data_ptr()
            # Only the input itself has the neighbours that the kernel may reach.
            if is_copied and not (are_apart and _fills_storage(original)):
                self._bases[index] = original
                self._borrowed.append(index)
        if not are_apart or any(place[0] not in (i, _INPUT) for i, place in enumerate(places)):
            self._restore_overlap(places)
        self.tensors = [self._read_view(numbers, dtype) for dtype in dtypes]

    def write_back(self) -> None:
        # A borrowed input gets its old values back, since the graph may still read them.
        written = {index: self._bases[index].clone() for index in self._borrowed}
        for index in self._borrowed:
            _assign(self._bases[index], self._results[index])
        for index, result in self._results.items():
            if self._bases[index] is not result:
                _assign(result, written.get(index, self._bases[index]))

    def _read_view(self, numbers: Iterator[int], dtype: torch.dtype) -> Tensor:
        base, rank = self._bases[next(numbers)], next(numbers)
        if rank == _WHOLE:
            return base
        start = _start(base) + next(numbers)
        shape, strides = (list(itertools.islice(numbers, rank)) for _ in range(2))
        if dtype == base.dtype:
            return base.as_strided(shape, strides, start // dtype.itemsize)
        return _view(base.untyped_storage(), dtype, start, shape, strides)

    def _restore_overlap(self, places: list[tuple[int, int]]) -> None:
        """Makes the bases overlap exactly where they would in an eager launch."""
        groups: dict[int, dict[int, int]] = collections.defaultdict(dict)
        for index, (storage, start) in enumerate(places):
            groups[index if storage == _INPUT else storage][index] = start

        current = list(self._bases)
        for starts in groups.values():
            if self._results.keys().isdisjoint(starts):
                # Inductor drops the copy in `kernel(x.clone(), x)`, and still writes to x.
                is_wrong = any(
                    _overlap(current[read], current[written])
                    for read, written in itertools.product(starts, self._results)
                    if not {read, written} <= self._inputs
                )
            else:
                is_wrong = len({current[i].data_ptr() - start for i, start in starts.items()}) > 1
            if is_wrong:
                members = [current[index] for index in starts]
                shift = _start(members[0]) - next(iter(starts.values()))
                copies = _gather(members, [start + shift for start in starts.values()])
                for index, tensor in zip(starts, copies, strict=True):
                    self._bases[index] = tensor
