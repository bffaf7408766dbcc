"""Times TriMul in place within a memory budget, against the same call without one.

It uses bf16, a mask and the residual, and checks each result on sampled positions. Memory is in
pair-sized tensors (P). The call without a budget needs 4 P in all: 69 GB at the default size.
"""

import argparse
import json
from pathlib import Path

import torch
from measure import parse_shapes, wall_ms
from torch import Tensor

from tegula_kernels import triangle_multiplicative_update
from tegula_kernels._trimul.reference import random_parameters, sampled_update


def measure(pair: Tensor, direction: str, budget: int | None) -> dict[str, float]:
    length, _, c = pair.shape
    weights = random_parameters(c, c, pair.dtype, pair.device.type)
    mask = torch.rand(length, length, device=pair.device) > 0.1
    chosen = torch.linspace(0, length - 1, 12, device=pair.device).round().long()
    at = (chosen[:, None], chosen)
    pair.normal_()
    before, want = pair[at].float(), sampled_update(pair, direction, mask, chosen, **weights)

    def step() -> None:
        triangle_multiplicative_update(
            pair, direction, mask, **weights, residual=pair, out=pair, workspace_bytes=budget
        )

    peak = float("nan")
    if pair.is_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
    step()
    if pair.is_cuda:
        peak = (torch.cuda.max_memory_allocated() - held) / pair.nbytes
    error = ((pair[at] - before - want).norm() / want.norm()).item()
    return {"ms": wall_ms(step, calls=1, repeats=3), "workspace": peak, "error": error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=parse_shapes, default="8192x128", help="LxC,LxC,...")
    parser.add_argument("--workspace", type=float, default=1.5, help="the budget, in P")
    parser.add_argument("--direction", choices=["outgoing", "incoming", "both"], default="both")
    parser.add_argument("--simulate", action="store_true", help="run a tiny size on the CPU")
    parser.add_argument("--json", type=Path, help="where to write all figures")
    args = parser.parse_args()
    device, shapes = ("cpu", [(32, 64)]) if args.simulate else ("cuda", args.shapes)
    directions = ["outgoing", "incoming"] if args.direction == "both" else [args.direction]

    print("simulator" if args.simulate else torch.cuda.get_device_name())
    records = []
    for length, c in shapes:
        pair = torch.empty(length, length, c, device=device, dtype=torch.bfloat16)
        budgets = {"unchunked": None, "budget": int(args.workspace * pair.nbytes)}
        for direction in directions:
            results = {name: measure(pair, direction, budget) for name, budget in budgets.items()}
            cells = [
                f"{name} {r['ms']:.1f} ms ({r['ms'] / results['unchunked']['ms']:.2f}x) "
                f"{r['workspace']:.2f}P error {r['error']:.1e}"
                for name, r in results.items()
            ]
            print(" | ".join([f"L={length} c={c} {direction}", *cells]), flush=True)
            records.append({"length": length, "c": c, "direction": direction, "results": results})
    if args.json:
        args.json.write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    main()
