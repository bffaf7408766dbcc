"""Layers in the form of Hugging Face's `kernels` library, which grafts `forward` onto a module."""

from typing import Any

from torch import Tensor, nn

from ._trimul.api import triangle_multiplicative_update

__all__ = ["ESMFold2TriangleMultiplication"]


def _check_projections(module: Any, name: str) -> None:
    """The kernels read the weights, and would pass over an adapter or a quantized forward."""
    for part in ("proj_bundle", "proj_emit", "proj_gate"):
        layer = getattr(module, part)
        if type(layer).forward is not nn.Linear.forward or layer.bias is not None:
            raise ValueError(f"{name}.{part} must be a plain nn.Linear without a bias: {layer}")


class ESMFold2TriangleMultiplication(nn.Module):
    """The forward of transformers' `EsmFold2TriangleMultiplicativeUpdate`."""

    can_torch_compile = True
    has_backward = True

    def forward(self: Any, pair_grid: Tensor, visibility: Tensor | None = None) -> Tensor:
        _check_projections(self, "TriMul")
        if visibility is not None and visibility.shape != pair_grid.shape[:-1]:
            visibility = visibility.expand(pair_grid.shape[:-1])
        norm_in, norm_out = self.norm_start, self.norm_mix
        values, gates = self.proj_bundle.weight.chunk(2)
        return triangle_multiplicative_update(
            pair_grid,
            self.flow,
            visibility,
            norm_in_weight=norm_in.weight,
            norm_in_bias=norm_in.bias,
            p_in_weight=values,
            g_in_weight=gates,
            norm_out_weight=norm_out.weight,
            norm_out_bias=norm_out.bias,
            p_out_weight=self.proj_emit.weight,
            g_out_weight=self.proj_gate.weight,
            eps=norm_in.eps,
        )
