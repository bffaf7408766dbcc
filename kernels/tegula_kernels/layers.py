"""Layers in the form of Hugging Face's `kernels` library, which grafts `forward` onto a module."""

from typing import Any

from torch import Tensor, nn

from ._models.switching import new_accelerated
from ._models.table import ESMFOLD2_TRIMUL

__all__ = ["ESMFold2TriangleMultiplication", "new_accelerated"]

new_accelerated.__module__ = __name__  # Pickles name it here.


class ESMFold2TriangleMultiplication(nn.Module):
    """The forward of transformers' `EsmFold2TriangleMultiplicativeUpdate`."""

    can_torch_compile = True
    has_backward = True

    def forward(self: Any, pair_grid: Tensor, visibility: Tensor | None = None) -> Tensor:
        kernel = ESMFOLD2_TRIMUL.bind(self, pair_grid)
        # The library puts this method into the instance, so the class still has the stock one.
        stock = ESMFOLD2_TRIMUL.stock_class(type(self)) or type(self)
        out: Tensor = (
            stock.forward(self, pair_grid, visibility)
            if kernel is None
            else kernel(pair_grid, visibility)
        )
        return out
