"""Models for torch.compile, in bf16. `python -m benchmarks inductor` times their steps."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..harness.case import Machine


class Model(NamedTuple):
    function: Callable[..., Any]
    inputs: list[Tensor]
    trains: bool  # Whether a step has the backward too.
    reference: Callable[..., Tensor] | None = None  # If eager mode cannot run `function` well.


def block(machine: Machine) -> Model:
    """A decoder layer with rotary attention and SwiGLU."""
    batch, length = machine.size(8, 1), machine.size(1024, 8)
    heads, head = machine.size(16, 2), machine.size(64, 8)
    width = heads * head
    angles = torch.outer(torch.arange(length), 1e-4 ** torch.linspace(0, 1, head // 2)).repeat(1, 2)
    cos, sin = (each.to(machine.device, torch.bfloat16) for each in (angles.cos(), angles.sin()))

    def rotate(x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    def function(x: Tensor, *weights: Tensor) -> Tensor:
        norm, bias, second_norm, qkv, out, up, down = weights
        normed = F.layer_norm(x, (width,), 1 + norm, bias)
        q, k, v = F.linear(normed, qkv).view(batch, length, 3, heads, head).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + F.linear(mixed.transpose(1, 2).flatten(2), out)
        gate, value = F.linear(F.rms_norm(x, (width,), 1 + second_norm, 1e-5), up).chunk(2, -1)
        return x + F.linear(F.silu(gate) * value, down)

    shapes = [(3 * width, width), (width, width), (6 * width, width), (width, 3 * width)]
    inputs = [machine.draw(batch, length, width)]
    inputs += [machine.draw(width, scale=0.1) for _ in range(3)]
    inputs += [machine.draw(*shape, scale=shape[1] ** -0.5) for shape in shapes]
    return Model(function, inputs, trains=True)


def flex(head: int, trains: bool, machine: Machine) -> Model:
    """Causal attention within a window of 1,024 keys."""
    from torch.nn.attention import flex_attention

    def keeps(batch: Any, head: Any, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query - key < 1024)

    length = 4096
    blocks = flex_attention.create_block_mask(keeps, None, None, length, length, machine.device)
    places = torch.arange(length, device=machine.device)
    mask = keeps(0, 0, places[:, None], places)
    return Model(
        lambda q, k, v: flex_attention.flex_attention(q, k, v, block_mask=blocks),
        [machine.draw(4, 16, length, head) for _ in range(3)],
        trains,
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, mask),
    )


def small(machine: Machine) -> Model:
    """Narrow layers on eight rows, whose time is that of the launches."""

    def function(x: Tensor, *weights: Tensor) -> Tensor:
        for weight in weights:
            x = x + F.gelu(F.layer_norm(x, (64,)) @ weight).softmax(0)
        return x

    weights = [machine.draw(64, 64, scale=1 / 8) for _ in range(machine.size(12, 1))]
    return Model(function, [machine.draw(8, 64), *weights], trains=False)


MODELS: dict[str, Callable[[Machine], Model]] = {
    "small": small,
    "block": block,
    "flex-64-forward": functools.partial(flex, 64, False),
    "flex-128-forward": functools.partial(flex, 128, False),
    "flex-64": functools.partial(flex, 64, True),
    "flex-128": functools.partial(flex, 128, True),
}
