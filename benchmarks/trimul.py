"""Times TriMul beside its peers on one GPU: bf16, one batch element, with mask and residual.

A peer is a folder with an `adapter.py`, whose `make(weights, c)` returns a function from
`(pair, direction, mask)` to pair + update. It sets `TRAINS = True` if that has a backward.
Times up to L = 384 include the host. Peak memory is in pair-sized tensors (P).
"""

import argparse
import json
import runpy
import time
from collections.abc import Callable
from pathlib import Path

import torch
from measure import device_ms, measure_ceilings, parse_shapes, wall_ms_of_each
from torch import Tensor

from tegula_kernels import triangle_multiplicative_update
from tegula_kernels._trimul.reference import random_parameters, reference_update

FORWARD_SHAPES = "128x128,256x128,512x128,705x128,768x128,1024x128,512x256,705x256,768x256,1024x256"
TRAINING_SHAPES = "384x128,705x128,768x128,768x256"

Update = Callable[[Tensor, str, Tensor], Tensor]
Maker = Callable[[dict[str, Tensor], int], Update]


def maker_of(function: Callable[..., Tensor]) -> Maker:
    return lambda weights, c: (
        lambda pair, direction, mask: function(pair, direction, mask, residual=pair, **weights)
    )


def measure(step: Callable[[], Tensor], pair: Tensor, update: Tensor) -> dict[str, float]:
    start = time.perf_counter()
    out = step()
    torch.cuda.synchronize()
    first_s = time.perf_counter() - start
    error = (out.detach().float() - pair.detach() - update).norm() / update.norm()
    del out
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    peak = (torch.cuda.max_memory_allocated() - before) / pair.nbytes
    return {"peak": peak, "error": error.item(), "first_s": first_s}


def compare(
    makers: dict[str, Maker], length: int, c: int, direction: str, train: bool
) -> dict[str, dict[str, float]]:
    weights = random_parameters(c, c, torch.bfloat16, "cuda")
    pair = torch.randn(1, length, length, c, device="cuda", dtype=torch.bfloat16)
    mask = (torch.rand(1, length, length, device="cuda") > 0.1).bfloat16()
    d_out = torch.randn_like(pair)
    exact = {name: weight.float() for name, weight in weights.items()}
    update = reference_update(pair.float(), direction, mask.float(), **exact)
    leaves = [leaf.requires_grad_(train) for leaf in (pair, *weights.values())]

    def step_of(function: Update) -> Callable[[], Tensor]:
        def step() -> Tensor:
            out = function(pair, direction, mask)
            if train:
                torch.autograd.grad(out, leaves, d_out)
            return out

        return step

    steps = [step_of(make(weights, c)) for make in makers.values()]
    with torch.set_grad_enabled(train):
        results = [measure(step, pair, update) for step in steps]
        times = wall_ms_of_each(steps) if length <= 384 else map(device_ms, steps)
        return {name: {"ms": ms, **r} for name, r, ms in zip(makers, results, times, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", type=Path, help="folders that hold an adapter.py")
    parser.add_argument("--train", action="store_true", help="time forward and backward together")
    parser.add_argument("--shapes", type=parse_shapes, help="LxC,LxC,...")
    parser.add_argument("--direction", choices=["outgoing", "incoming", "both"], default="outgoing")
    parser.add_argument("--eager", action="store_true", help="time eager PyTorch too")
    parser.add_argument("--json", type=Path, help="where to write all figures")
    args = parser.parse_args()

    makers = {"tegula": maker_of(triangle_multiplicative_update)}
    if args.eager:
        makers["eager"] = maker_of(reference_update)
    for folder in args.peers:
        adapter = runpy.run_path(str(folder / "adapter.py"))
        if adapter.get("TRAINS") or not args.train:
            makers[folder.name] = adapter["make"]

    ceilings = measure_ceilings()
    directions = ["outgoing", "incoming"] if args.direction == "both" else [args.direction]
    records = []
    for length, c in args.shapes or parse_shapes(TRAINING_SHAPES if args.train else FORWARD_SHAPES):
        # Each of the three stages moves three pair-sized tensors.
        floor_ms = length**2 * sum(
            ceilings.floor_ms(3 * 2 * c, flops) for flops in (8 * c * c, 2 * length * c, 4 * c * c)
        )
        for direction in directions:
            results = compare(makers, length, c, direction, args.train)
            cells = [f"L={length} c={c} {direction}" + f" floor {floor_ms:.3f}" * (not args.train)]
            for name, r in results.items():
                cells.append(
                    f"{name} {r['ms']:.3f} ms ({r['ms'] / results['tegula']['ms']:.2f}x) "
                    f"{r['peak']:.1f}P error {r['error']:.1e} first {r['first_s']:.1f} s"
                )
            print(" | ".join(cells), flush=True)
            shape = {"length": length, "c": c, "direction": direction, "train": args.train}
            records.append({**shape, "forward_floor_ms": floor_ms, "results": results})
    if args.json:
        args.json.write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    main()
