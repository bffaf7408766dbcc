"""The middle of the update, which alone needs more than one position."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .contract import contract, contract_backward, half_gradient
from .operands import Plan, Tensors


class Mixer:
    """The steps that mix rows, for a process that has them all. `bands` has the other kind."""

    def contract(self, planes: Tensor, plan: Plan, keep: bool) -> tuple[Tensor, Tensor | None]:
        """Returns the product and, if asked, what `contract_backward` needs of the planes."""
        if planes.numel() == 0:
            return torch.empty_like(planes[len(planes) // 2 :]), planes
        return contract(planes, plan.outgoing, plan.numerics.precision), planes if keep else None

    def contract_backward(self, d_product: Tensor, kept: Tensor, plan: Plan) -> Tensor:
        if kept.numel() == 0:
            return torch.empty_like(kept, dtype=d_product.dtype)
        return contract_backward(d_product, kept, plan.outgoing, plan.numerics.precision)

    def contract_backward_by_halves(
        self, d_product: Tensor, kept: Tensor, plan: Plan
    ) -> Iterator[Tensor]:
        """Yields the gradient of `a`, and then that of `b`, which may take the first's memory."""
        for half in range(2):
            yield half_gradient(d_product, kept, half, plan.outgoing, plan.numerics.precision)

    def own_rows(self, drop_mask: Tensor | None, pair: Tensor) -> Tensor | None:
        """Returns the part of the drop mask that applies to the rows of `pair`."""
        return drop_mask

    def all_rows(self, d_own_rows: Tensor, drop_mask: Tensor) -> Tensor:
        """The backward of `own_rows`."""
        return d_own_rows

    def complete(self, gradients: Tensors) -> None:
        """Adds the share of the rows held elsewhere to gradients that are sums over all rows."""
