"""Times each stage of TriMul against its floor, with its own configuration and with others.

A stage's floor is the larger of its memory time and its tensor-core time. To sweep, give variants
such as `project:chunk=32,stages=4`: the name of a function in `_trimul/configs.py`, and the
entries to replace. Each is timed on the stages that use it, and its result is compared.
"""

import argparse
import ast
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor

import tegula
from tegula_kernels._common.linear import Linear
from tegula_kernels._common.norm import Norm
from tegula_kernels._trimul import configs
from tegula_kernels._trimul.backward import configs as backward_configs
from tegula_kernels._trimul.backward import resident, streamed
from tegula_kernels._trimul.backward.emit import emit_backward
from tegula_kernels._trimul.backward.norm_linear import (
    NormInput,
    input_gradient,
    parameter_gradients,
)
from tegula_kernels._trimul.backward.project import project_backward
from tegula_kernels._trimul.contract import contract, contract_backward
from tegula_kernels._trimul.emit import emit
from tegula_kernels._trimul.folding import new_rstd
from tegula_kernels._trimul.layouts import new_passing_planes
from tegula_kernels._trimul.operands import Numerics, Plan, Weights
from tegula_kernels._trimul.project import project
from tegula_kernels._trimul.reference import random_parameters

from .harness import options, timing


class Stage(NamedTuple):
    name: str
    config: str
    passes: int
    """Pair-sized tensors read or written."""
    flops: int
    """For each position."""
    run: Callable[[], Tensor]


def stages(length: int, c: int, outgoing: bool, backward: bool) -> Iterator[Stage]:
    p = random_parameters(c, c, torch.bfloat16, "cuda")
    norm_in, norm_out = (Norm(p[n + "_weight"], p[n + "_bias"]) for n in ("norm_in", "norm_out"))
    p_in, g_in, p_out, g_out = (
        Linear(p[n + "_weight"], None) for n in ("p_in", "g_in", "p_out", "g_out")
    )
    weights = Weights(norm_in, p_in, g_in, norm_out, p_out, g_out)
    numerics = Numerics(torch.bfloat16, "ieee", 1e-5, 1e-5)
    pair, d_out = torch.randn(2, 1, length, length, c, device="cuda", dtype=torch.bfloat16)
    out = torch.empty_like(pair)
    mask = (torch.rand(1, length, length, device="cuda") > 0.1).bfloat16()
    first = (pair, mask, norm_in, p_in, g_in, numerics)
    square = 2 * c * c

    tensors = pair, mask, None, None, *[t for layer in weights for t in layer]
    rstd = new_rstd(tensors, Plan(outgoing, True, numerics))
    run_project = functools.partial(project, *first, new_passing_planes, rstd)
    passing = run_project()
    t = contract(passing, outgoing, "ieee")

    def run_emit() -> Tensor:
        emit(pair, t, weights, None, pair, numerics, out, rstd)
        return out

    yield Stage("project", "project", 3, 4 * square, run_project)
    yield Stage(
        "contract", "contract", 3, 2 * length * c, lambda: contract(passing, outgoing, "ieee")
    )
    yield Stage("emit", "emit", 3, 2 * square, run_emit)
    if not backward:
        return

    planes = project(*first)
    yield Stage(
        "contract backward", "contract", 6, 4 * length * c,
        lambda: contract_backward(t, planes, outgoing, "ieee"),
    )  # fmt: skip
    if resident.can_stay(pair, t, d_out):
        last = (d_out, pair, t, weights, None, numerics)
        half = (t, pair, mask, (norm_in, p_in.rows(slice(c)), g_in.rows(slice(c))), 1e-5, out)
        backward_of = resident.project_backward
        yield Stage("emit backward", "", 5, 6 * square, lambda: resident.emit_backward(*last)[0])
        yield Stage("backward of a", "", 4, 6 * square, lambda: backward_of(*half, False, None)[0])
        yield Stage("backward of b", "", 5, 6 * square, lambda: backward_of(*half, True, d_out)[0])
    else:
        yield from backward_by_parts(d_out, pair, mask, planes, t, weights, numerics)


def backward_by_parts(
    d_out: Tensor, pair: Tensor, mask: Tensor, planes: Tensor, t: Tensor,
    weights: Weights, numerics: Numerics,
) -> Iterator[Stage]:  # fmt: skip
    square, last = 2 * pair.shape[3] ** 2, (d_out, pair, t, weights, None, numerics, False)
    d_value, d_last, statistics, t_statistics, _ = emit_backward(*last)
    yield Stage("emit backward", "emit_backward", 5, 2 * square, lambda: emit_backward(*last)[0])
    read = NormInput(t, t_statistics, numerics.norm_out_eps, True)
    of_t = (read, weights.norm_out, [(weights.value_out, d_value)])
    yield Stage(
        "d_product", "input_gradient", 3, square, lambda: input_gradient(*of_t, None, "ieee")
    )
    yield Stage(
        "d_weights of product", "weight_products", 2, square,
        lambda: parameter_gradients(*of_t, "ieee")[1][0].weight,
    )  # fmt: skip

    layers = [(weights.gate_out, d_last), (weights.value_in, planes), (weights.gate_in, -planes)]
    of_pair = (NormInput(pair, statistics, numerics.norm_in_eps, False), weights.norm_in, layers)
    yield Stage(
        "d_weights of pair", "weight_products", 6, 5 * square,
        lambda: parameter_gradients(*of_pair, "ieee")[1][1].weight,
    )  # fmt: skip

    # These overwrite the planes at each call, so variants cannot be compared.
    def fused() -> Any:
        first = (planes, d_last, of_pair[0], mask, weights)
        return streamed.project_backward(*first, d_out, for_weights=True)

    if fused():
        yield Stage("project backward", "", 10, 9 * square, fused)
        return
    yield Stage(
        "project backward", "", 7, 4 * square,
        lambda: project_backward(planes, pair, mask, weights, numerics, None),
    )  # fmt: skip
    yield Stage(
        "d_pair", "input_gradient", 8, 5 * square, lambda: input_gradient(*of_pair, d_out, "ieee")
    )


def device_ms(function: Callable[[], object]) -> float:
    return timing.time_here({"only": function})["only"] / 1e3


def measure_rates() -> tuple[float, float]:
    """Returns the bytes that a copy moves, and the FLOPs that cuBLAS does, in a millisecond."""
    source = torch.zeros(1 << 29, device="cuda", dtype=torch.bfloat16)
    a, b = torch.randn(2, 8192, 8192, device="cuda", dtype=torch.bfloat16)
    return 2 * source.nbytes / device_ms(source.clone), 2 * 8192**3 / device_ms(lambda: a @ b)


def parse_shapes(text: str) -> list[tuple[int, int]]:
    return [(int(a), int(b)) for a, b in (shape.split("x") for shape in text.split(","))]


def module_of(config: str) -> Any:
    return configs if hasattr(configs, config) else backward_configs


def parse_variant(text: str) -> tuple[str, dict[str, Any]]:
    name, entries = text.split(":")
    if not hasattr(module_of(name), name):
        raise argparse.ArgumentTypeError(f"there is no configuration named {name}")
    pairs = (entry.split("=") for entry in entries.split(","))
    return name, {key: ast.literal_eval(value) for key, value in pairs}


def time_variant(stage: Stage, entries: dict[str, Any]) -> str:
    default = getattr(module_of(stage.config), stage.config)

    def replaced(*arguments: Any) -> Any:
        config = default(*arguments)
        if tiling := config.get("TILING"):
            own = {key: value for key, value in entries.items() if key in tiling._fields}
            others = {key: value for key, value in entries.items() if key not in own}
            return config | others | {"TILING": tiling._replace(**own)}
        return config | entries

    want = stage.run().float()
    with mock.patch.object(module_of(stage.config), stage.config, replaced):
        try:
            difference = (stage.run() - want).norm() / want.norm()
        except (tegula.CompilationError, tegula.OutOfResources) as error:
            return str(error).splitlines()[0]
        return f"{device_ms(stage.run):.3f} ms, differs by {difference:.0e}"


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("variants", nargs="*", type=parse_variant)
    parser.add_argument("--shapes", type=parse_shapes, default="768x128,768x256", help="LxC,...")
    parser.add_argument("--direction", choices=["outgoing", "incoming"], default="outgoing")
    parser.add_argument("--train", action="store_true", help="time the backward's stages too")
    args = parser.parse_args()
    name, (bytes_rate, flops_rate) = options.find_gpu().name, measure_rates()
    print(f"{name}: copy {bytes_rate / 1e9:.2f} TB/s, matmul {flops_rate / 1e9:.0f} TFLOP/s")
    for length, c in args.shapes:
        print(f"L={length} c={c}")
        for stage in stages(length, c, args.direction == "outgoing", args.train):
            floor = length**2 * max(stage.passes * 2 * c / bytes_rate, stage.flops / flops_rate)
            ms = device_ms(stage.run)
            print(f"  {stage.name:21}{ms:.3f} ms, floor {floor:.3f}, {ms / floor:.2f}x", flush=True)
            for name, entries in args.variants:
                if name == stage.config:
                    print(f"    {entries}: {time_variant(stage, entries)}", flush=True)
