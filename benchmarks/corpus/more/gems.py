"""FlagGems, which writes PyTorch's operators in Triton."""

import os
import sys
import types
from importlib import import_module

import torch

from benchmarks.corpus.inputs import BF16, FP32, place, rand, randint, randn, workload


def gems(module, name=None):
    """Imports one operator's file alone. Its launcher and its tuner become the plain ones."""
    if "flag_gems" not in sys.modules:
        os.environ.update(GEMS_VENDOR="nvidia", FLAGGEMS_CACHE_DIR=str(place.work))
        for package in ("flag_gems", "flag_gems.ops"):
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [str(place.sources.joinpath(*package.split(".")))]
        autotune = import_module("flag_gems.runtime.configloader").triton.autotune
        import_module("flag_gems.runtime").device.name = place.device
        sys.modules["flag_gems"].device = place.device
        entry = sys.modules["flag_gems.utils.libentry"] = types.ModuleType("libentry")
        entry.libentry = lambda: lambda kernel: kernel
        entry.libtuner = lambda configs, key, **_: autotune(configs, key)
    return getattr(import_module(f"flag_gems.ops.{module}"), name or module)


@workload(inner={"shape": (8192, 3000), "dim": 1}, middle={"shape": (64, 512, 768), "dim": 1})
def gems_softmax(shape, dim):
    x, backward = randn(*shape), gems("softmax", "softmax_backward")
    return lambda: (
        y := gems("softmax")(x, dim),
        backward(x, y, dim, BF16),
        gems("log_softmax")(x, dim),
    )


@workload(rows={"dim": 1}, columns={"dim": 0})
def gems_reduce(dim):
    x = randn(4096, 5000, dtype=FP32)
    return lambda: (
        gems("sum", "sum_dim")(x, [dim]),
        gems("argmax")(x, dim),
        gems("max", "max_dim")(x, dim),
        gems("var_mean")(x, [dim]),
        gems("cumsum")(x, dim),
        gems("cummax")(x, dim),
    )


@workload
def gems_layer_norm(width=768):
    (x, dy), (w, b) = randn(2, 32768, width), randn(2, width)

    def step():
        y, mean, rstd = gems("layernorm", "layer_norm")(x, [width], w, b)
        backward = gems("layernorm", "layer_norm_backward")
        return y, backward(dy, x, [width], mean, rstd, w, b, [True] * 3)

    return step


@workload
def gems_image_norms():
    x, (w, b) = randn(32, 256, 56, 56), randn(2, 256)
    return lambda: (
        gems("groupnorm", "group_norm")(x, w, b, 32, 256, 56 * 56, 32),
        gems("batch_norm")(x, w, b, b.clone(), w.abs(), True),
    )


@workload
def gems_sort():
    x = randn(1024, 4096, dtype=FP32)
    return lambda: (gems("topk")(x, 8)[0], gems("sort")(x)[0])


@workload(half={"dtype": BF16}, single={"dtype": FP32})
def gems_matmul(dtype):
    (a, b), (c, d) = randn(2, 2048, 2048, dtype=dtype), randn(2, 32, 512, 512, dtype=dtype)
    return lambda: (gems("addmm")(a[0], a, b), gems("bmm")(c, d), gems("mv")(a, b[0]))


@workload
def gems_convolution():
    x, w = randn(16, 64, 56, 56, dtype=torch.float16), randn(128, 64, 3, 3, dtype=torch.float16)
    return lambda: gems("conv2d")(x, w, padding=1)


@workload
def gems_resample():
    x = randn(16, 64, 112, 112)
    return lambda: (
        gems("max_pool2d_with_indices")(x, 3, 2, 1),
        gems("avg_pool2d")(x, 2, 2),
        gems("upsample_nearest2d")(x, (224, 224)),
        gems("upsample_bicubic2d_aa", "_upsample_bicubic2d_aa")(x.float(), (64, 64)),
    )


@workload
def gems_indexing():
    x, chosen, small = randn(4096, 4096), randint(0, 4096, 4096), rand(64, 64)
    return lambda: (
        gems("embedding")(x, chosen),
        gems("index_select")(x, 1, chosen),
        gems("triu")(x),
        gems("cat")([x, x], 1),
        gems("kron")(small, small),
    )
