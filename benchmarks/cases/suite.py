"""The suite: one source under each compiler, beside PyTorch's own kernel for the same work."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..harness.case import KERNELS, Case, Machine, Problem, configs, empty


def add(machine: Machine) -> Problem:
    n = machine.size(1 << 27, 4800)
    x, y = machine.draw(n), machine.draw(n)

    def run(kernels: Any, **config: int) -> list[Tensor]:
        out = empty(x)
        kernels.add[(math.ceil(n / config["BLOCK"]),)](x, y, out, n, **config)
        return [out]

    return Problem(run, lambda: [x + y], 3 * x.nbytes)


def norm(rows: int, c: int, machine: Machine) -> Problem:
    rows, wide = machine.size(rows, 16), 1 << (c - 1).bit_length()
    x, w, b = machine.draw(rows, c), machine.draw(c), machine.draw(c)

    def run(kernels: Any, elements: int, **config: int) -> list[Tensor]:
        out, each = empty(x), max(1, elements // wide)
        kernels.norm[(math.ceil(rows / each),)](x, w, b, out, rows, c, wide, each, **config)
        return [out]

    return Problem(run, lambda: [functional.layer_norm(x, (c,), w, b)], 2 * x.nbytes)


def norm_backward(machine: Machine) -> Problem:
    rows, c = machine.size(1 << 19, 80), 256
    x, dy, w = machine.draw(rows, c), machine.draw(rows, c), machine.draw(c)

    def run(kernels: Any, waves: int, **config: int) -> list[Tensor]:
        programs = waves * machine.multiprocessors
        dx, sums = empty(x), empty(x, programs, 2, c, dtype=torch.float32)
        kernels.norm_backward[(programs,)](x, w, dy, dx, sums, rows, c, **config)
        return [dx, sums]

    @functools.cache
    def differentiator(dtype: torch.dtype) -> Callable[[], Sequence[Tensor]]:
        leaves = [leaf.to(dtype, copy=True).requires_grad_() for leaf in (x, w, w)]
        y = functional.layer_norm(leaves[0], (c,), leaves[1], leaves[2])
        return lambda: torch.autograd.grad(y, leaves, dy.to(dtype), retain_graph=True)

    return Problem(
        run,
        lambda: differentiator(x.dtype)(),
        3 * x.nbytes,
        lambda: differentiator(torch.float)(),
        complete=lambda outputs: [outputs[0], *outputs[1].sum(0)],
    )


def softmax(machine: Machine) -> Problem:
    x = machine.draw(machine.size(1 << 15, 3), 4096)

    def run(kernels: Any, **config: int) -> list[Tensor]:
        out = empty(x)
        kernels.softmax[(len(x),)](x, out, 4096, 4096, **config)
        return [out]

    return Problem(run, lambda: [x.softmax(1)], 2 * x.nbytes)


def transpose(machine: Machine) -> Problem:
    n = machine.size(8192, 256)
    x = machine.draw(n, n)

    def run(kernels: Any, **config: int) -> list[Tensor]:
        out = empty(x)
        kernels.transpose[n // config["BN"], n // config["BM"]](x, out, n, **config)
        return [out]

    return Problem(run, lambda: [x.T.contiguous()], 2 * x.nbytes)


def matmul(n: int, depth: int, machine: Machine, fp8: bool = False) -> Problem:
    m, n, depth = machine.size(n, 1024), machine.size(n, 256), machine.size(depth, min(depth, 384))
    a, b = machine.draw(m, depth), machine.draw(depth, n)
    if fp8:
        # The fp8 tensor cores read both operands along the depth.
        a, b = a.to(torch.float8_e4m3fn), machine.draw(n, depth).to(torch.float8_e4m3fn).T

    def run(kernels: Any, **config: int) -> list[Tensor]:
        out, tiles = empty(a, m, n), m * n // (config["BM"] * config["BN"])
        kernels.matmul[(tiles,)](a, b, out, n, depth, B_TRANSPOSED=fp8, **config)
        return [out]

    if not fp8:
        return Problem(run, lambda: [a @ b])
    one = torch.ones((), device=a.device)
    return Problem(
        run,
        lambda: [torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)],
        exact=lambda: [a.bfloat16() @ b.bfloat16()],
    )


def persistent_matmul(specialize: bool, machine: Machine) -> Problem:
    m, n = machine.size(4096, 1024), machine.size(4096, 256)
    a, b = machine.draw(m, n), machine.draw(n, n)

    def run(kernels: Any, **config: int) -> list[Tensor]:
        out, (bm, bn, bk) = empty(a), (config[name] for name in ("BM", "BN", "BK"))
        tiles = map(kernels.describe, (a, b, out), ([bm, bk], [bn, bk], [bm, bn]))
        launch = kernels.persistent_matmul[(machine.multiprocessors,)]
        launch(*((a, b, out) if specialize else tiles), m, n, SPECIALIZE=specialize, **config)
        return [out]

    return Problem(run, lambda: [a @ b.T])


def attention(kernel: str, machine: Machine) -> Problem:
    batch, heads, n, d = machine.size(4, 1), machine.size(16, 2), machine.size(4096, 256), 128
    q, k, v = (machine.draw(batch, heads, n, d) for _ in range(3))
    causal = kernel == "attend_causally"

    def run(kernels: Any, persists: bool = False, **config: int) -> list[Tensor]:
        out, grid = empty(q), [n // config["BM"], batch * heads]
        sizes = [n, batch * heads * n] if kernel == "attend_specialized" else [n]
        if causal:
            sizes.append(math.prod(grid) // 2)
            grid = [machine.multiprocessors if persists else sizes[1]]
        getattr(kernels, kernel)[tuple(grid)](q, k, v, out, *sizes, d, **config)
        return [out]

    return Problem(
        run, lambda: [functional.scaled_dot_product_attention(q, k, v, is_causal=causal)]
    )


def cases() -> list[Case]:
    bind = functools.partial
    tiles, steps = "BM BN BK num_warps num_stages", "BM BN num_warps num_stages"
    rows = configs("elements num_warps", (2048, 4), (4096, 4), (8192, 8))
    dense = configs(tiles, (128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (128, 128, 64, 4, 4))
    attending = configs(steps, (128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (64, 64, 4, 3))
    listed = [
        Case("add", add, configs("BLOCK num_warps", (1024, 4), (2048, 4), (4096, 8))),
        Case("norm-128", bind(norm, 1 << 20, 128), rows),
        Case("norm-256", bind(norm, 1 << 19, 256), rows),
        Case("norm-384", bind(norm, 1 << 18, 384), rows),
        Case("norm-4096", bind(norm, 1 << 15, 4096), rows[1:]),
        Case(
            "norm-backward",
            norm_backward,
            configs(
                "ROWS waves STAGES num_warps",
                (4, 8, 1, 4),
                (4, 8, 2, 4),
                (8, 4, 3, 4),
                (16, 1, 4, 8),
            ),
        ),
        Case("softmax", softmax, configs("num_warps", (4,), (8,), (16,))),
        Case(
            "transpose",
            transpose,
            configs("BM BN num_warps", (64, 64, 4), (128, 128, 4), (128, 128, 8)),
        ),
        Case("matmul-4096", bind(matmul, 4096, 4096), dense),
        Case("matmul-8192", bind(matmul, 8192, 8192), dense[:2]),
        Case(
            "matmul-fp8",
            bind(matmul, 4096, 4096, fp8=True),
            [{**config, "BK": 128} for config in dense],
            tolerance=2e-2,  # Hopper sums fp8 products with a 14-bit accumulator.
        ),
        Case(
            "matmul-skinny",
            bind(matmul, 8192, 128),
            configs(tiles, (128, 128, 64, 4, 2), (128, 256, 64, 8, 4), (64, 128, 64, 4, 2)),
        ),
        Case(
            "matmul-persistent",
            bind(persistent_matmul, False),
            [{**dense[0], "FLATTEN": False}, *({**config, "FLATTEN": True} for config in dense)],
        ),
        # Triton specializes only programs of four warps, and splits each tile between two groups.
        Case(
            "matmul-specialized",
            bind(persistent_matmul, True),
            [*dense, {**dense[0], "num_warps": 4}],
        ),
        Case("attention", bind(attention, "attend"), attending),
        Case(
            "attention-causal",
            bind(attention, "attend_causally"),
            [*attending, {**attending[1], "persists": True}],
        ),
        Case(
            "attention-specialized",
            bind(attention, "attend_specialized"),
            [*attending[:3], *configs(steps, (128, 128, 4, 2))],
        ),
    ]
    return [case._replace(source=KERNELS / "tuned.py") for case in listed]
