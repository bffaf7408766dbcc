"""The contraction over ranks that each hold a band of rows.

An all-to-all turns bands of every channel into whole planes of some channels, which a rank can
multiply alone, and a second one turns the results back. The channels go in rounds, so that the
next round's operands and the last round's results travel while this round is multiplied.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from .._common.ranks import sum_over_ranks
from .contract import contract, contract_backward
from .mixer import Mixer
from .operands import Plan, Tensors, rows_of_drop_mask

_ROUNDS = 8


def _shares(total: int, parts: int) -> list[int]:
    return [total // parts + (index < total % parts) for index in range(parts)]


class Bands(Mixer):
    """`rows` has the height of each rank's band, and `h` is the number of channels."""

    def __init__(self, group: distributed.ProcessGroup, rows: list[int], h: int) -> None:
        self.group, self.rows, self.rank = group, rows, distributed.get_rank(group)
        self.band = slice(sum(rows[: self.rank]), sum(rows[: self.rank + 1]))
        owned = _shares(h, len(rows))
        rounds = min(_ROUNDS, owned[0])
        # In each round, how many channels each rank takes.
        self.rounds = list(zip(*(_shares(count, rounds) for count in owned), strict=True))
        self.own = [counts[self.rank] for counts in self.rounds]

    def contract(self, planes: Tensor, plan: Plan, keep: bool) -> tuple[Tensor, Tensor | None]:
        """What it keeps are this rank's whole planes, so the backward need not send them again."""
        a, b = planes.chunk(2)
        product = torch.empty_like(a)
        kept = self._new_whole(2 * sum(self.own), planes) if keep else None

        def multiply(index: int, whole: Tensor) -> Tensor:
            return contract(whole, plan.outgoing, plan.numerics.precision)

        self._exchange((a, b), multiply, (product,), None if kept is None else self._parts(kept))
        return product, kept

    def contract_backward(self, d_product: Tensor, kept: Tensor, plan: Plan) -> Tensor:
        d_planes = d_product.new_empty((2 * len(d_product), *d_product.shape[1:]))
        parts = self._parts(kept)

        def multiply(index: int, whole: Tensor) -> Tensor:
            return contract_backward(whole, parts[index], plan.outgoing, plan.numerics.precision)

        self._exchange((d_product,), multiply, d_planes.chunk(2), None)
        return d_planes

    def contract_backward_by_halves(
        self, d_product: Tensor, kept: Tensor, plan: Plan
    ) -> Iterator[Tensor]:
        return iter(self.contract_backward(d_product, kept, plan).chunk(2))

    def own_rows(self, drop_mask: Tensor | None, pair: Tensor) -> Tensor | None:
        return rows_of_drop_mask(drop_mask, pair, self.band)

    def all_rows(self, d_own_rows: Tensor, drop_mask: Tensor) -> Tensor:
        if d_own_rows.numel() == drop_mask.numel():
            return d_own_rows.view(drop_mask.shape)
        d_drop_mask = torch.zeros_like(drop_mask)
        d_drop_mask[:, self.band] = d_own_rows
        return d_drop_mask

    def complete(self, gradients: Tensors) -> None:
        _, _, d_drop_mask, _, *d_parameters = gradients
        sum_over_ranks((d_drop_mask, *d_parameters), self.group)

    def _new_whole(self, channels: int, like: Tensor) -> Tensor:
        _, batch, _, pitch = like.shape
        return like.new_empty((channels, batch, sum(self.rows), pitch))

    def _parts(self, kept: Tensor) -> Sequence[Tensor]:
        return kept.split_with_sizes([2 * count for count in self.own])

    def _exchange(
        self,
        inputs: Sequence[Tensor],
        compute: Callable[[int, Tensor], Tensor],
        outputs: Sequence[Tensor],
        wholes: Sequence[Tensor] | None,
    ) -> None:
        """Fills the bands `outputs` with what `compute` makes of the whole planes of `inputs`.

        It takes and returns the planes of its round in one tensor. They are put together in
        `wholes`, if given.
        """
        starts = [0, *itertools.accumulate(map(sum, self.rounds))]
        channels = [slice(*ends) for ends in itertools.pairwise(starts)]
        arriving = [_Transfer(self, 0, band[channels[0]]).gather() for band in inputs]
        leaving: list[_Transfer] = []
        for index, own in enumerate(self.own):
            whole = wholes[index] if wholes else self._new_whole(own * len(inputs), inputs[0])
            for part in whole.tensor_split(len(inputs)):
                torch.cat(arriving.pop(0).wait(), dim=2, out=part)
            if (after := index + 1) < len(channels):
                arriving = [_Transfer(self, after, t[channels[after]]).gather() for t in inputs]
            results = compute(index, whole) if whole.numel() else None
            del whole, part
            while leaving:
                leaving.pop().wait()
            parts = [None] * len(outputs) if results is None else results.chunk(len(outputs))
            leaving = [
                _Transfer(self, index, band[channels[index]]).scatter(part)
                for band, part in zip(outputs, parts, strict=True)
            ]
            del results, parts
        while leaving:
            leaving.pop().wait()


class _Transfer:
    """An all-to-all between `band`, one round's channels, and every rank's band of our share."""

    def __init__(self, bands: Bands, index: int, band: Tensor) -> None:
        _, batch, rows, pitch = band.shape
        own = bands.own[index]
        self.bands, self.band = bands, band.flatten()
        self.band_sizes = [count * batch * rows * pitch for count in bands.rounds[index]]
        self.sizes = [own * batch * height * pitch for height in bands.rows]
        self.buffer = band.new_empty(sum(self.sizes))
        self.pieces = [
            piece.view(own, batch, height, pitch)
            for piece, height in zip(
                self.buffer.split_with_sizes(self.sizes), bands.rows, strict=True
            )
        ]
        self.work: Any = None

    def gather(self) -> "_Transfer":
        return self._start(self.buffer, self.band, self.sizes, self.band_sizes)

    def scatter(self, whole: Tensor | None) -> "_Transfer":
        if whole is not None:
            for piece, rows in zip(
                self.pieces, whole.split_with_sizes(self.bands.rows, dim=2), strict=True
            ):
                piece.copy_(rows)
        return self._start(self.band, self.buffer, self.band_sizes, self.sizes)

    def wait(self) -> list[Tensor]:
        """Returns the ranks' bands. With NCCL it is the stream that waits, and not the host."""
        self.work.wait()
        return self.pieces

    def _start(
        self, to: Tensor, source: Tensor, received: list[int], sent: list[int]
    ) -> "_Transfer":
        self.work = distributed.all_to_all_single(
            to, source, received, sent, self.bands.group, async_op=True
        )
        return self
