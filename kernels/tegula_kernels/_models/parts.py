"""Where a module keeps the parameters of a kernel.

Each part names layers by their paths. Its `bind` returns the kernel with the module's parameters,
or else says in a string why the kernel cannot stand in for them. That is asked again at every call,
for layers may be replaced or hooked at any time.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._attention import reference as attention_reference
from .._attention.api import triangle_attention_update
from .._attention.arguments import is_supported as is_supported_attention
from .._common.checks import autocast_dtype
from .._common.derivatives import needs_backward
from .._common.modules import is_hooked, update_parameters
from .._layer_norm import LayerNorm
from .._pair_bias.api import MAX_HEADS, pair_bias
from .._pair_bias.reference import reference_pair_bias
from .._transition.api import transition
from .._transition.reference import reference_transition
from .._trimul import reference as trimul_reference
from .._trimul.api import triangle_multiplicative_update
from .._trimul.arguments import MAX_WIDTH, is_supported_width

Kernel = Callable[..., Tensor]

HOOKED = "one of its layers has a hook"
"""A hook must see its layer's input and output, which the kernels never store."""
# Wider layers belong to the single track, which has too few positions to fill a card.
_WIDEST_TRANSITION = 256
TOO_WIDE = f"the kernel is made for widths up to {_WIDEST_TRANSITION}"
PROBE = "_is_tegula_probe"
PART = "_tegula_part"

# The models' own layers, which differ from PyTorch's only in the types that they compute in.
_PACKAGES = ("boltz", "openfold3", "protenix", "transformers")
_LINEARS = ("Linear", "OpenfoldLinear")
_NORMS = ("EsmFold2LayerNorm", "FusedLayerNorm", "LayerNorm", "OpenFoldLayerNorm")
_OPENFOLD_PROJECTIONS = tuple(f"mha.linear_{name}" for name in "qkvgo")


def is_probe(module: nn.Module) -> bool:
    """Whether the module is a copy made by `probe`, which runs plain PyTorch for each kernel."""
    return PROBE in module.__dict__


def models_own_class(layer: nn.Module, names: tuple[str, ...] = _LINEARS + _NORMS) -> Any:
    """Returns the model's class of one of these names whose `forward` the layer has, or None."""
    for base in type(layer).__mro__:
        if base.__name__ in names and base.__module__.partition(".")[0] in _PACKAGES:
            return base if type(layer).forward is base.forward else None  # type: ignore[attr-defined]
    return None


def is_plain_linear(layer: Any) -> bool:
    if not isinstance(layer, nn.Linear):
        return False
    if type(layer).forward is nn.Linear.forward:
        return True
    return (
        models_own_class(layer, _LINEARS) is not None and getattr(layer, "precision", None) is None
    )


def is_plain_norm(layer: Any) -> bool:
    if not isinstance(layer, nn.Module):
        return False
    forward = type(layer).forward
    if forward is nn.LayerNorm.forward or forward is LayerNorm.forward:
        return True
    return models_own_class(layer, _NORMS) is not None


def _find(module: Any, path: str) -> Any:
    for name in path.split("."):
        module = None if module is None else module._modules.get(name)
    return module


def _has_hooked_layers(module: nn.Module) -> bool:
    for layer in module._modules.values():
        if layer is not None and (is_hooked(layer) or _has_hooked_layers(layer)):
            return True
    return False


def _layers(
    module: nn.Module, norms: Sequence[str], linears: Sequence[str], has_biases: bool = False
) -> list[Any] | str:
    layers = [_find(module, path) for path in (*norms, *linears)]
    for path, layer in zip(norms, layers, strict=False):
        if not is_plain_norm(layer):
            return f"{path} is not a plain LayerNorm"
    for path, layer in zip(linears, layers[len(norms) :], strict=True):
        if not is_plain_linear(layer):
            return f"{path} is not a plain Linear"
        if not has_biases and layer.bias is not None:
            return f"{path} has a bias"
    return layers


def _width_problem(*widths: int) -> str | None:
    if all(is_supported_width(width) for width in widths):
        return None
    return f"a width is not a multiple of 8 up to {MAX_WIDTH}"


def _read(layers: Sequence[Any], x: Tensor) -> list[Tensor]:
    """Returns the layers' weights. The models' layers round theirs to the type of a bf16 input."""
    for layer in layers:
        update_parameters(layer)
    weights = [layer.weight for layer in layers]
    if x.dtype == torch.bfloat16 and autocast_dtype(x) is None:
        return [weight.to(x.dtype) for weight in weights]
    return weights


def _read_norm(norm: Any) -> tuple[Tensor | None, Tensor | None]:
    update_parameters(norm)
    return norm.weight, norm.bias


def _halves(tensors: list[Any]) -> Sequence[Any]:
    """Returns the two halves of the rows that one, two or four tensors have together."""
    if tensors[0] is None:
        return None, None
    if len(tensors) == 4:
        return torch.cat(tensors[:2]), torch.cat(tensors[2:])
    return tensors[0].chunk(2) if len(tensors) == 1 else tensors


def _call(
    module: nn.Module,
    kernel: Callable[..., Tensor],
    reference: Callable[..., Tensor],
    x: Tensor,
    mask: Tensor | None,
    arguments: dict[str, Any],
    add: bool = False,
    in_place: bool = False,
) -> Tensor:
    """With `add`, the result is `x` plus the update, and with `in_place` too it overwrites `x`."""
    if mask is not None:
        arguments["mask"] = mask.expand(x.shape[:-1]) if mask.ndim < x.ndim else mask
    if add:
        arguments["residual"] = x
    if is_probe(module):
        kernel = reference
    elif (
        in_place and x.is_contiguous() and x.dtype in (torch.float32, autocast_dtype(x) or x.dtype)
    ):
        if not needs_backward([t for t in (x, *arguments.values()) if isinstance(t, Tensor)]):
            return kernel(x, **arguments, out=x)
    if in_place:  # The backward needs the input as it was.
        arguments["residual"] = source = x.clone()
        return x.copy_(kernel(source, **arguments))
    return kernel(x, **arguments)


class TriMul(NamedTuple):
    norms: tuple[str, str]
    inputs: tuple[str, ...]
    """The layers whose outputs, in this order, are the values of a and b and then their gates."""
    output: str
    gate: str
    is_outgoing: Callable[[Any], bool]

    def width(self, module: nn.Module) -> int:
        return int(_find(module, self.gate).in_features)

    def bind(self, module: nn.Module) -> Kernel | str:
        layers = _layers(module, self.norms, (self.output, self.gate, *self.inputs), True)
        if isinstance(layers, str):
            return layers
        norm_in, norm_out, output, gate, *inputs = layers
        if len({layer.bias is None for layer in inputs}) > 1:
            return "only some of its input projections have biases"
        if problem := _width_problem(gate.in_features, output.in_features):
            return problem
        if _has_hooked_layers(module):
            return HOOKED

        def run(x: Tensor, mask: Any, drop_mask: Any = None, **options: bool) -> Tensor:
            p_out, g_out, *weights = _read(layers[2:], x)
            arguments: dict[str, Any] = {
                "direction": "outgoing" if self.is_outgoing(module) else "incoming",
                "p_out_weight": p_out, "p_out_bias": output.bias,
                "g_out_weight": g_out, "g_out_bias": gate.bias,
                "eps": norm_in.eps, "norm_out_eps": norm_out.eps, "drop_mask": drop_mask,
            }  # fmt: skip
            arguments["norm_in_weight"], arguments["norm_in_bias"] = _read_norm(norm_in)
            arguments["norm_out_weight"], arguments["norm_out_bias"] = _read_norm(norm_out)
            arguments["p_in_weight"], arguments["g_in_weight"] = _halves(weights)
            arguments["p_in_bias"], arguments["g_in_bias"] = _halves([i.bias for i in inputs])
            kernel, reference = triangle_multiplicative_update, trimul_reference.reference_update
            return _call(module, kernel, reference, x, mask, arguments, **options)

        return run


class Attention(NamedTuple):
    bias: str
    norm: str = "layer_norm"
    projections: tuple[str, ...] = _OPENFOLD_PROJECTIONS

    def width(self, module: nn.Module) -> int:
        return int(_find(module, self.bias).in_features)

    def bind(self, module: Any) -> Kernel | str:
        layers = _layers(module, (self.norm,), (self.bias, *self.projections))
        if isinstance(layers, str):
            return layers
        norm, bias, query = layers[:3]
        c, heads = bias.in_features, bias.out_features
        if not is_supported_attention(c, heads, query.out_features // heads):
            return "the kernel does not take its width, heads or head size"
        if _has_hooked_layers(module):
            return HOOKED

        def run(
            z: Tensor,
            mask: Any,
            drop_mask: Any = None,
            *,
            transposed: bool = False,
            transpose_bias: bool = False,
            **options: bool,
        ) -> Tensor:
            """`transposed` stands for transposing the input and the mask, and the result back."""
            names = [f"{name}_weight" for name in ("bias", "q", "k", "v", "gate", "out")]
            arguments: dict[str, Any] = {
                **dict(zip(names, _read(layers[1:], z), strict=True)),
                "node": "ending" if bool(module.starting) == transposed else "starting",
                "eps": norm.eps, "transpose_bias": transpose_bias, "drop_mask": drop_mask,
            }  # fmt: skip
            arguments["norm_weight"], arguments["norm_bias"] = _read_norm(norm)
            kernel, reference = triangle_attention_update, attention_reference.reference_update
            return _call(module, kernel, reference, z, mask, arguments, **options)

        return run


class Transition(NamedTuple):
    norm: str
    inputs: tuple[str, ...]
    """The layers whose outputs, in this order, are the gates and then the values."""
    output: str

    def width(self, module: nn.Module) -> int:
        return int(_find(module, self.output).out_features)

    def bind(self, module: nn.Module) -> Kernel | str:
        layers = _layers(module, (self.norm,), (self.output, *self.inputs))
        if isinstance(layers, str):
            return layers
        norm, output, first = layers[:3]
        if first.in_features > _WIDEST_TRANSITION:
            return TOO_WIDE
        if output.out_features != first.in_features:
            return "its result is not as wide as its input"
        if problem := _width_problem(first.in_features):
            return problem
        if _has_hooked_layers(module):
            return HOOKED

        def run(x: Tensor, mask: Any = None, **options: bool) -> Tensor:
            down, *weights = _read(layers[1:], x)
            arguments: dict[str, Any] = {"out_weight": down, "eps": norm.eps}
            arguments["norm_weight"], arguments["norm_bias"] = _read_norm(norm)
            arguments["gate_weight"], arguments["value_weight"] = _halves(weights)
            return _call(module, transition, reference_transition, x, mask, arguments, **options)

        return run


class PairBias(NamedTuple):
    norm: str
    projection: str

    def width(self, module: nn.Module) -> int:
        return int(_find(module, self.projection).in_features)

    def bind(self, module: nn.Module) -> Kernel | str:
        layers = _layers(module, (self.norm,), (self.projection,))
        if isinstance(layers, str):
            return layers
        norm, projection = layers
        if problem := _width_problem(projection.in_features):
            return problem
        if projection.out_features > MAX_HEADS:
            return f"it has more than {MAX_HEADS} heads"
        if is_hooked(norm) or is_hooked(projection):
            return HOOKED

        def run(z: Tensor) -> Tensor:
            kernel: Kernel = reference_pair_bias if is_probe(module) else pair_bias
            return kernel(z, *_read_norm(norm), *_read([projection], z), norm.eps)

        return run


class Block(NamedTuple):
    """A module that adds the results of others to the pair tensor. It needs them all switched."""

    children: tuple[str, ...]

    def width(self, module: nn.Module) -> int:
        first = _find(module, self.children[0])
        return int(getattr(first, PART).width(first))

    def bind(self, module: nn.Module) -> list[Kernel] | str:
        kernels = []
        for name in self.children:
            child = _find(module, name)
            part = getattr(type(child), PART, None)
            if part is None:
                return f"its {name} is not switched"
            kernel = HOOKED if is_hooked(child) else part.bind(child)
            if isinstance(kernel, str):
                return kernel
            kernels.append(kernel)
        return kernels


Part = TriMul | Attention | Transition | PairBias | Block
