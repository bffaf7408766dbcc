"""Kernels that Inductor generates.

`record` saves their text, config and arguments on a GPU, and the workloads replay them.
"""

import ast
import copy
import os
import re
import shutil
from pathlib import Path

import torch
from torch.nn import functional

from .. import stubs
from ..inputs import FP32, place, randint, randn, train, workload, zeros

HEADER = (
    "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
)


MODELS = {}


def inductor(name):
    folder = (place.work if place.device == "cuda" else place.sources) / name
    stubs.load_script(folder / "triton_helpers.py")
    launches = [
        (*stubs.load_script(path).LAUNCH, torch.load(path.with_suffix(".args")))
        for path in sorted(folder.glob("kernel*.py"))
    ]
    flush = zeros(32 << 20, dtype=FP32)

    def step():
        outputs = []
        for kernel, grid, count, options, written, saved in launches:
            args = [copy.deepcopy(x) if i in written else x for i, x in enumerate(saved[:count])]
            flush.sum()
            try:
                kernel[grid](*args, **options)
            except Exception as error:  # It then lacks a time, and its outputs differ.
                print(kernel, error, flush=True)
            outputs += [args[i] for i in written]
        return outputs

    return step


def model(make):
    """Registers the kernels of the compiled step that `make` returns as a workload."""
    name = f"inductor_{make.__name__}"
    MODELS[name] = make
    workload(inductor, **{make.__name__: {"name": name}})
    return make


@model
def block():
    """A Llama-like layer between an embedding and a loss."""
    b, t, h, d, mlp, vocabulary = 2, 2048, 16, 128, 5632, 16000
    ids, angles, width = randint(0, vocabulary, b, t), randn(t, 1, d), h * d

    def rotate(x):
        return (
            x * angles.cos() + torch.cat((-x[..., d // 2 :], x[..., : d // 2]), -1) * angles.sin()
        )

    def forward(table, qkv, out, up, down, gain1, gain2, gain3):
        x = functional.embedding(ids, table)
        q, k, v = (functional.rms_norm(x, (width,), gain1) @ qkv).view(b, t, 3, h, d).unbind(2)
        y = functional.scaled_dot_product_attention(
            *(z.transpose(1, 2) for z in (rotate(q), rotate(k), v)), is_causal=True
        )
        x = x + y.transpose(1, 2).reshape(b, t, width) @ out
        gate, value = (functional.layer_norm(x, (width,), gain2) @ up).chunk(2, -1)
        x = x + (functional.silu(gate) * value) @ down
        return functional.cross_entropy(
            (functional.rms_norm(x, (width,), gain3) @ table.T).float().flatten(0, 1),
            ids.flatten().roll(1),
        )

    shapes = (vocabulary, width), (width, 3 * width), (width, width), (width, 2 * mlp), (mlp, width)
    return train(
        torch.compile(forward),
        *(randn(*shape, scale=0.02) for shape in shapes),
        *(randn(width) for _ in range(3)),
    )


@model
def flex():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 4096, 4096, device=place.device)
    return train(
        torch.compile(lambda q, k, v: flex_attention(q, k, v, block_mask=mask)),
        *(randn(2, 16, 4096, 128) for _ in range(3)),
    )


def record(name, work, keep):
    """`keep` gets a copy without the tensors' data, which is enough to compile the kernels."""
    folder = work / name
    folder.mkdir()
    keep.mkdir(parents=True, exist_ok=True)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = str(
        work / "private" / name
    )
    from torch._inductor.runtime import triton_helpers, triton_heuristics

    helpers = re.sub(
        r"from \.triton_compat import \(.*?\)",
        HEADER + "from triton.language import math\n"
        "from triton.language.standard import _log2\n"
        "JITFunction = builtins_use_semantic_kwarg = True",
        Path(triton_helpers.__file__).read_text(),
        count=1,
        flags=re.S,
    )
    (folder / "triton_helpers.py").write_text(helpers)
    run, seen = triton_heuristics.CachingAutotuner.run, set()

    def save_and_run(tuner, *args, **kwargs):
        kernel = tuner.fn.__name__
        if kernel in seen:
            return run(tuner, *args, **kwargs)
        seen.add(kernel)
        stem = folder / f"kernel{len(seen):02}"
        for where, device in ((folder, None), (keep, "meta")):
            saved = [
                x.detach().to(device=device) if isinstance(x, torch.Tensor) else x for x in args
            ]
            torch.save(saved, where / f"{stem.name}.args")
        result = run(tuner, *args, **kwargs)
        config = tuner.launchers[0].config
        used, grid = tuner._interpret_args_grid(args, config)
        tree = ast.parse(Path(tuner.fn.fn.__code__.co_filename).read_text())
        functions = [
            node for node in tree.body if isinstance(node, ast.FunctionDef) and node.decorator_list
        ]
        for function in functions:
            function.decorator_list = function.decorator_list[-1:]  # triton.jit
        options = {key: value for key, value in config.kwargs.items() if key in tuner.fn.arg_names}
        options.update(num_warps=config.num_warps, num_stages=config.num_stages)
        written = [
            i
            for i, x in enumerate(tuner.fn.arg_names)
            if "out_ptr" in x
            or x in tuner.mutated_arg_names
            or x in ("ws_ptr", "arg_LSE", "arg_DQ", "arg_DV")
        ]
        launch = f"LAUNCH = {kernel}, {tuple(map(int, grid))}, {len(used)}, {options}, {written}\n"
        Path(f"{stem}.py").write_text(
            HEADER
            + "import triton_helpers\nfrom triton.language import math as tl_math\n\n"
            + "\n\n".join(map(ast.unparse, functions))
            + "\n\n"
            + launch
        )
        return result

    triton_heuristics.CachingAutotuner.run = save_and_run
    torch.manual_seed(0)
    MODELS[name]()()
    for path in folder.glob("*.py"):
        shutil.copy(path, keep)
