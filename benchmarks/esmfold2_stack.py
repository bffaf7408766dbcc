"""Times transformers' `EsmFold2PairUpdateStack` in bf16 inference: stock, with peers, with tegula.

A peer is a folder with an `adapter.py` whose `LAYER` is a layer for the `kernels` library. Times
include the host. Errors are against the stock model in fp32, relative to what the stack adds.
"""

import argparse
import copy
import functools
import json
import runpy
import types
from pathlib import Path

import torch
from measure import wall_ms
from torch import nn
from transformers.models.esmfold2 import modeling_esmfold2 as esmfold2

import tegula_kernels


def to_bf16(stack: nn.Module) -> nn.Module:
    """Norm parameters stay in fp32, as `from_pretrained` leaves them."""
    for module in stack.modules():
        if isinstance(module, nn.Linear):
            module.bfloat16()
    return stack


def with_layer(stack: nn.Module, layer: type[nn.Module]) -> nn.Module:
    for module in stack.modules():
        if isinstance(module, esmfold2.EsmFold2TriangleMultiplicativeUpdate):
            module.forward = types.MethodType(layer.forward, module)
    return stack


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", type=Path, help="folders that hold an adapter.py")
    parser.add_argument("--lengths", type=int, nargs="+", default=[256, 705])
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--simulate", action="store_true", help="run a tiny stack on the CPU")
    parser.add_argument("--json", type=Path, help="where to write all figures")
    args = parser.parse_args()
    device, width, lengths = ("cpu", 16, [5]) if args.simulate else ("cuda", 256, args.lengths)

    config = esmfold2.EsmFold2Config(
        pairwise_hidden_size=width, pair_transition_intermediate_size=4 * width
    )
    with torch.device(device):
        exact = esmfold2.EsmFold2PairUpdateStack(config, args.layers)
    stacks = {"stock": to_bf16(copy.deepcopy(exact))}
    for folder in args.peers:
        layer = runpy.run_path(str(folder / "adapter.py"))["LAYER"]
        stacks[folder.name] = with_layer(copy.deepcopy(stacks["stock"]), layer)
    stacks["tegula"] = copy.deepcopy(stacks["stock"])
    tegula_kernels.accelerate(stacks["tegula"])

    print("simulator" if args.simulate else torch.cuda.get_device_name())
    records = []
    for length in lengths:
        pair = torch.randn(1, length, length, width, device=device, dtype=torch.bfloat16)
        mask = (torch.rand(1, length, length, device=device) > 0.1).float()
        want = exact(pair.float(), mask)
        cells = [f"L={length} c={width} layers={args.layers}"]
        for name, stack in stacks.items():
            error = ((stack(pair, mask) - want).norm() / (want - pair).norm()).item()
            ms = wall_ms(functools.partial(stack, pair, mask), calls=1 if args.simulate else 2)
            records.append({"length": length, "name": name, "ms": ms, "error": error})
            cells.append(f"{name} {ms:.2f} ms error {error:.1e}")
        print(" | ".join(cells), flush=True)
    if args.json:
        args.json.write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    main()
