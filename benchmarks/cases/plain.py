"""Plainly written kernels at awkward sizes, beside the best library call for the same work."""

import functools
import math
from typing import Any

from torch.nn import functional

from ..harness.case import KERNELS, Case, Machine, Outputs, Problem, configs, empty


def matmul(m: int, n: int, k: int, machine: Machine) -> Problem:
    m, n, k = machine.size(m, min(m, 130)), machine.size(n, 72), machine.size(k, 136)
    a, b = machine.draw(m, k), machine.draw(k, n)

    def run(kernels: Any, **config: int) -> Outputs:
        out, tiles = empty(a, m, n), math.ceil(m / config["BM"]) * math.ceil(n / config["BN"])
        kernels.matmul[(tiles,)](a, b, out, m, n, k, *a.stride(), *b.stride(), n, **config)
        return [out]

    return Problem(run, lambda: [a @ b])


def attention(batch: int, heads: int, n: int, d: int, biased: bool, machine: Machine) -> Problem:
    batch, heads, n = machine.size(batch, 2), machine.size(heads, 2), machine.size(n, 70)
    q, k, v = (machine.draw(batch, n, heads, d) for _ in range(3))
    pitch = math.ceil(n / 16) * 16
    bias = machine.draw(heads, n, pitch) if biased else None

    def run(kernels: Any, **config: int) -> Outputs:
        out, launch = empty(q), kernels.attend[math.ceil(n / config["BM"]), heads, batch]
        launch(q, k, v, bias, out, n, n * heads * d, d, heads * d, pitch, d, **config)
        return [out]

    def library() -> Outputs:
        query, key, value = (each.transpose(1, 2) for each in (q, k, v))
        mask = None if bias is None else bias[None, :, :, :n]
        return [functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2)]

    return Problem(run, library)


def transition(length: int, c: int, machine: Machine) -> Problem:
    length, c = machine.size(length, 9), machine.size(c, 32)
    z = machine.draw(length * length, c)
    up, down = machine.draw(8 * c, c, scale=c**-0.5), machine.draw(c, 4 * c, scale=c**-0.5)

    def run(kernels: Any, **config: int) -> Outputs:
        out, launch = empty(z), kernels.transition[(math.ceil(len(z) / config["BM"]),)]
        launch(z, up, down, out, len(z), c, **config)
        return [out]

    def library() -> Outputs:
        gate, value = functional.linear(functional.layer_norm(z, (c,)), up).chunk(2, -1)
        return [z + functional.linear(functional.silu(gate) * value, down)]

    return Problem(run, library)


def cases() -> list[Case]:
    tiles = "BM BN BK num_warps num_stages"
    wide = configs(
        tiles,
        (128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (128, 128, 64, 4, 3), (128, 128, 64, 8, 4)
    )  # fmt: skip
    narrow = configs(tiles, (16, 64, 128, 4, 4), (16, 32, 256, 4, 4), (16, 64, 256, 4, 3))
    attending = configs(
        "BM BN num_warps num_stages",
        (128, 128, 8, 3), (128, 64, 8, 3), (128, 64, 4, 3), (64, 64, 4, 3), (64, 32, 4, 3),
    )  # fmt: skip
    hidden = configs(
        "BM BH num_warps num_stages",
        (128, 64, 8, 2), (128, 64, 8, 3), (128, 32, 8, 3), (64, 64, 4, 2), (64, 32, 4, 3),
    )  # fmt: skip
    listed: dict[str, tuple[Any, ...]] = {
        "matmul-4096": (wide, matmul, 4096, 4096, 4096),
        "matmul-8192": (wide, matmul, 8192, 8192, 8192),
        "matmul-4104": (wide, matmul, 4104, 4104, 4104),
        "matmul-8192x50264x768": (wide, matmul, 8192, 50264, 768),
        "matmul-16x8192x8192": (narrow, matmul, 16, 8192, 8192),
        "attention-4x16x4096x128": (attending, attention, 4, 16, 4096, 128, False),
        "attention-4x32x4096x64": (attending, attention, 4, 32, 4096, 64, False),
        "attention-16x16x1000x128": (attending, attention, 16, 16, 1000, 128, False),
        "triangle-attention-384": (attending, attention, 384, 4, 384, 32, True),
        "triangle-attention-705": (attending, attention, 705, 4, 705, 32, True),
        "transition-705x128": (hidden, transition, 705, 128),
        "transition-705x256": (hidden, transition, 705, 256),
    }
    # The library rounds to bf16 between its steps, so the two sides differ by both their errors.
    return [
        Case(name, functools.partial(make, *sizes), choices, KERNELS / "plain.py", tolerance=1.5e-2)
        for name, (choices, make, *sizes) in listed.items()
    ]
