"""More of FlagGems: its fused layers, losses, statistics and rearrangements."""

from importlib import import_module

import torch

from benchmarks.corpus.inputs import FP32, I32, rand, randint, randn, train, workload, zeros
from benchmarks.corpus.more.gems import gems


def fused(module, name=None):
    gems("sum")  # Sets the package up.
    return getattr(import_module(f"flag_gems.fused.{module}"), name or module)


@workload(rows={"dim": 1}, columns={"dim": 0})
def gems_statistics(dim):
    x = randn(5000, 4096)
    return lambda: (
        gems("mean", "mean_dim")(x, [dim]),
        gems("std")(x, [dim]),
        gems("aminmax")(x, dim),
        gems("vector_norm")(x, 2, [dim]),
        gems("all", "all_dim")(x, dim),
        gems("count_nonzero")(x, dim),
    )


@workload
def gems_rms_norm(width=3584):
    (x, residual), (w, b) = randn(2, 4096, width), randn(2, width)
    norm = train(lambda x, w: gems("rms_norm")(x, [width], w), x, w)
    return lambda: (
        norm(),
        fused("skip_layernorm", "skip_layer_norm")(x, residual, [width], w, b),
        fused("fused_add_rms_norm")(x.clone(), residual.clone(), [width], w),
    )


@workload
def gems_instance_norm():
    return train(fused("instance_norm"), randn(16, 128, 80, 80), *randn(2, 128))


@workload(first={"dim": 0}, last={"dim": 1})
def gems_weight_norm(dim):
    v, g = randn(4096, 4096), randn(4096)
    forward, backward = (gems("weightnorm", f"weight_norm_interface{x}") for x in ("", "_backward"))
    return lambda: (y := forward(v, g, dim), backward(v, v, g, y[1], dim))


@workload(words={"shape": (1024, 32000)}, pixels={"shape": (16, 21, 65536)})
def gems_cross_entropy(shape):
    target = randint(0, shape[1], shape[0], *shape[2:])
    return train(lambda x: fused("cross_entropy_loss")(x, target), randn(*shape))


@workload
def gems_scaled_softmax():
    x = randn(4, 8, 1024, 1024)
    forward, backward = (gems("scaled_softmax", f"scaled_softmax_{x}ward") for x in ("for", "back"))
    return lambda: (y := forward(x, 0.125), backward(x, y, 0.125))


@workload
def gems_rearrange():
    x = randn(16, 64, 128, 128)
    return lambda: (
        gems("reflection_pad2d")(x, (2, 2, 2, 2)),
        gems("replication_pad3d")(x[None], (1,) * 6),
        gems("pixel_unshuffle")(x, 2),
        gems("stack")([x, x], 2),
        gems("tril")(x),
        gems("t_copy")(x.view(4096, 4096)),
    )


@workload
def gems_interpolate():
    x = randn(8, 32, 128, 128)
    return lambda: (
        gems("upsample_linear1d")(x.view(8, 1024, 512), [1500], False),
        gems("upsample_bicubic2d")(x, (256, 256)),
    )


@workload
def gems_functions():
    x, v = rand(4096, 4096), randn(4096, dtype=FP32)
    return lambda: (
        gems("logit")(x),
        gems("i0")(x),
        gems("prelu")(x, v),
        gems("addr")(x, v, v),
        gems("addmv")(v, x, v),
        gems("dot")(x.view(-1), x.view(-1)),
    )


@workload
def gems_hadamard():
    x = randn(4096, 2048)
    return lambda: gems("hadamard_transform")(x)


@workload
def gems_serving(tokens=4096, top=8):
    parts, scores = randn(tokens, top, 2048), randn(tokens, 128, dtype=FP32)
    (q, k), angles = randn(2, 2, 2048, 16, 128), randn(2048, 64)

    def step():
        total, weights = zeros(tokens, 2048), zeros(tokens, top, dtype=FP32)
        experts, places = zeros(2, tokens, top, dtype=I32)
        fused("moe_sum")(parts, total)
        fused("topk_softmax")(weights, experts, places, scores)
        rotated = fused("rotary_embedding", "apply_rotary_pos_emb")(q, k, angles, angles)
        return total, weights, rotated, fused("swiglu")(torch.cat([total, total], 1))

    return step
