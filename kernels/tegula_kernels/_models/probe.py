"""Checks that an adapter's stand-in computes what the installed version of its class does.

Names and shapes do not say that: releases of OpenFold3 differ in whether a block transposes a bias.
So a copy of the module, with random parameters, takes a tiny input on the CPU. It runs once as it
is, and once switched, with plain PyTorch in place of each kernel.
"""

import warnings
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .adapter import Adapter
from .parts import PROBE, is_plain_linear, is_plain_norm, models_own_class
from .switching import is_switched, original_class, switch

_LENGTH = 5
_TOLERANCE = 1e-4
# A second call, in inference, gives these arguments the other value.
_FLAGS = ("inplace_safe", "_add_with_inplace", "_mask_trans", "transpose_bias")
_PLAIN_STATE = frozenset(vars(nn.Module())) | {"forward", "_forward_before_tegula"}


def kind_of(module: Any) -> Hashable:
    """Modules for which this is equal run the same code, so one probe serves them all."""
    if module is None:
        return None
    settings = [(n, v) for n, v in _settings(module) if isinstance(v, (int, float, str))]
    children = [(name, kind_of(child)) for name, child in module._modules.items()]
    return type(module), *settings, *children


def difference(module: nn.Module, adapter: Adapter) -> str | None:
    """Says how the stand-in fails to be the stock method, if it does."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.device("cpu"),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        try:
            stock, ours = (list(_results(module, adapter, switched)) for switched in (False, True))
        except Exception as error:  # This runs the model's code, which may raise anything.
            return f"trying it on a small input raised {type(error).__name__}: {error}"
    is_same = len(ours) == len(stock) and all(
        got.shape == want.shape and (got - want).norm() <= _TOLERANCE * want.norm()
        for got, want in zip(ours, stock, strict=True)
    )
    return None if is_same else "it does not compute what the kernels do"


def _results(module: nn.Module, adapter: Adapter, switched: bool) -> Iterator[Tensor]:
    torch.default_generator.manual_seed(0)
    twin = _twin(module, switched, adapter.stock_class(type(module)))
    if switched:
        switch(twin)
    for is_training in (True, False):
        arguments = _example(module, adapter, flip=not is_training)
        result = getattr(twin.train(is_training), adapter.method)(**arguments)
        results = result if isinstance(result, (list, tuple)) else [result]
        yield from (each for each in results if each is not None)


def _settings(module: nn.Module) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in vars(module).items() if name not in _PLAIN_STATE]


def _twin_of_layer(layer: Any) -> nn.Module:
    """The layer's parameters may be pruned, parametrized or sharded, so only its sizes count."""
    twin: nn.Module
    if isinstance(layer, nn.Linear):
        twin = nn.Linear(layer.in_features, layer.out_features, layer.bias is not None).float()
        twin.weight *= 2  # This gives results of unit scale, so that each update counts.
    else:
        shape = getattr(layer, "normalized_shape", None) or layer.c_in
        twin = nn.LayerNorm(shape, layer.eps).float()
        twin.bias.normal_()
    kind = models_own_class(layer)
    if kind is not None and kind.__name__ != "FusedLayerNorm":  # That one needs a GPU.
        twin.__class__ = kind
        vars(twin).update((n, v) for n, v in _settings(layer) if n not in ("weight", "bias"))
    return twin


def _twin(module: Any, switched: bool, kind: type | None = None) -> Any:
    """Returns a copy without hooks. With `switched`, its layers are switched as the module's."""
    if is_plain_linear(module) or is_plain_norm(module):
        return _twin_of_layer(module)
    twin: Any = object.__new__(kind or original_class(type(module)))
    nn.Module.__init__(twin)
    vars(twin).update(_settings(module), **{PROBE: True})
    for name, child in module._modules.items():
        twin._modules[name] = None if child is None else _twin(child, switched)
    for name, tensor in (module._parameters | module._buffers).items():
        twin._buffers[name] = None if tensor is None else _draw(*tensor.shape)
    if switched and kind is None and is_switched(module):
        switch(twin)
    return twin


def _draw(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float32)


def _example(module: Any, adapter: Adapter, flip: bool) -> dict[str, Any]:
    """Makes up the stock method's arguments from their names."""
    pair, *others = adapter.arguments
    names = {each.name for each in others}
    mask = (_draw(1, _LENGTH, _LENGTH) > -0.5).float().maximum(torch.eye(_LENGTH).float())
    values: dict[str, Any] = {name: mask for name in names if name.endswith(("mask", "visibility"))}
    values[pair.name] = _draw(1, _LENGTH, _LENGTH, adapter.part.width(module))
    if singles := sorted(names & {"s", "a", "q", "kv"}):
        width = _single_width(module)
        values |= {name: _draw(1, _LENGTH, width) if width else None for name in singles}
        values["mask"] = mask[:, 0]
    if flip:
        values |= {each.name: not each.default for each in others if each.name in _FLAGS}
    return {
        name: values.get(name)
        for name, is_required in adapter.stock_arguments(adapter.stock_class(type(module))).items()
        if is_required or name in values
    }


def _single_width(module: nn.Module) -> int:
    """The width of the single track, which the queries of the attention with pair bias have."""
    for name, layer in module.named_modules():
        if name.endswith(("proj_q", "linear_q")) and not name.startswith("tri_att"):
            return int(getattr(layer, "in_features", 0))
    return 0
