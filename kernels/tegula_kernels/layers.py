"""Layers in the form of Hugging Face's `kernels` library, which grafts `forward` onto a module."""

from typing import Any

from torch import Tensor, nn

from ._models import esmfold2
from ._models.accelerate import new_accelerated

__all__ = ["ESMFold2TriangleMultiplication", "new_accelerated"]

new_accelerated.__module__ = __name__  # Pickles name it here.


class ESMFold2TriangleMultiplication(nn.Module):
    """The forward of transformers' `EsmFold2TriangleMultiplicativeUpdate`."""

    can_torch_compile = True
    has_backward = True

    def forward(self: Any, pair_grid: Tensor, visibility: Tensor | None = None) -> Tensor:
        out: Tensor = esmfold2.TRIMUL.forward(self, pair_grid, visibility)
        return out
