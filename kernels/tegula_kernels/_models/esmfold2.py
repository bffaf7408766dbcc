"""The adapters for transformers' ESMFold2."""

from typing import Any

from torch import Tensor, nn

from .._common.modules import check_linear, has_global_hooks, is_hooked, update_parameters
from .._layer_norm import LayerNorm
from .._trimul.api import triangle_multiplicative_update
from .._trimul.arguments import MAX_WIDTH, is_supported_width
from .adapter import Adapter, stock_class

_TRIMUL_CLASS = "EsmFold2TriangleMultiplicativeUpdate"
_NORMS = ("norm_start", "norm_mix")
_PROJECTIONS = ("proj_bundle", "proj_emit", "proj_gate")


def _is_plain_norm(layer: nn.Module) -> bool:
    forward = type(layer).forward
    if forward is nn.LayerNorm.forward or forward is LayerNorm.forward:
        return True
    stock = stock_class(layer, "EsmFold2LayerNorm")
    return stock is not None and forward is stock.forward


def _check_trimul(module: Any, name: str) -> None:
    if not is_supported_width(module.dim):
        raise ValueError(
            f"the width of {name} must be a multiple of 8 up to {MAX_WIDTH}, but is {module.dim}"
        )
    for part in _PROJECTIONS:
        check_linear(name, part, getattr(module, part))
    for part in _NORMS:
        if not _is_plain_norm(layer := getattr(module, part)):
            raise ValueError(f"{name}.{part} must be a plain LayerNorm, but is {layer}")


def _trimul_forward(self: Any, pair_grid: Tensor, visibility: Tensor | None = None) -> Tensor:
    layers = [getattr(self, part) for part in _NORMS + _PROJECTIONS]
    if has_global_hooks() or any(is_hooked(layer) for layer in layers):
        # A hook must see its layer's input and output, which the kernels never store.
        out: Tensor = stock_class(self, _TRIMUL_CLASS).forward(self, pair_grid, visibility)
        return out
    _check_trimul(self, "TriMul")
    for layer in layers:
        update_parameters(layer)
    norm_in, norm_out, bundle, emit, gate = layers
    if visibility is not None and visibility.shape != pair_grid.shape[:-1]:
        visibility = visibility.expand(pair_grid.shape[:-1])
    values, gates = bundle.weight.chunk(2)
    value_bias, gate_bias = (None, None) if bundle.bias is None else bundle.bias.chunk(2)
    return triangle_multiplicative_update(
        pair_grid, self.flow, visibility,
        norm_in.weight, norm_in.bias, values, value_bias, gates, gate_bias,
        norm_out.weight, norm_out.bias, emit.weight, emit.bias, gate.weight, gate.bias,
        eps=norm_in.eps, norm_out_eps=norm_out.eps,
    )  # fmt: skip


TRIMUL = Adapter(_TRIMUL_CLASS, _trimul_forward, _check_trimul, "ESMFold2TriangleMultiplication")
