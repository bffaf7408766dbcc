"""More of Liger's operators, and Unsloth's, at the sizes of 8B models."""

from importlib import import_module

import torch

from benchmarks.corpus.inputs import FP8, FP32, rand, randint, randn, train, workload
from benchmarks.corpus.workloads.training import MLP, TOKENS, WIDTH, liger

ROWS, WORDS = 1024, 32000


@workload
def liger_layer_norm():
    op = liger("layer_norm", "LayerNorm")
    return train(lambda *a: op(*a, 1e-6), randn(TOKENS, WIDTH), *randn(2, WIDTH))


@workload
def liger_dyt():
    return train(liger("dyt", "DyT"), randn(TOKENS, WIDTH), rand(1), *randn(2, WIDTH))


@workload
def liger_poly_norm():
    return train(liger("poly_norm", "PolyNorm"), randn(TOKENS, WIDTH), randn(3), randn(1)[0])


@workload
def liger_modulated_norm():
    op = liger("modulated_rms_norm", "ModulatedRMSNorm")
    return train(lambda *a: op(*a, 1e-6), randn(4, 2048, 3072), randn(3072), *randn(2, 4, 3072))


@workload(short={"shape": (32768, 1000)}, long={"shape": (256, 100000)})
def liger_softmax(shape):
    return train(liger("softmax", "Softmax"), randn(*shape))


@workload
def liger_sparsemax():
    op = liger("sparsemax", "Sparsemax")
    return train(lambda x: op(x, -1), randn(4096, WIDTH, dtype=FP32))


@workload
def liger_relu_squared():
    return train(liger("relu_squared", "ReLUSquared"), randn(2048, MLP))


@workload(
    kl={"where": ("kl_div", "KLDivLoss")},
    js={"where": ("jsd", "JSD")},
    tv={"where": ("tvd", "TVDLoss")},
)
def liger_divergence(where):
    op, (p, q) = liger(*where), randn(2, ROWS, WORDS, dtype=FP32).log_softmax(-1)
    target = q if where[0] == "jsd" else q.exp()
    return lambda: op(p, target)


@workload
def liger_embedding():
    op, words = liger("experimental.embedding", "Embedding"), randint(0, WORDS, TOKENS)
    return train(lambda table: op(table, words), randn(WORDS, 1024, dtype=FP32))


@workload
def liger_multimodal_rope():
    op, angles = liger("qwen2vl_mrope", "Qwen2VLMRope"), randn(3, 4, 2048, 128)
    return train(
        lambda q, k: op(
            q.transpose(1, 2), k.transpose(1, 2), angles.cos(), angles.sin(), [16, 24, 24]
        ),
        randn(4, 2048, 28, 128),
        randn(4, 2048, 4, 128),
    )


@workload
def liger_complex_rope():
    op, angles = liger("llama4_rope", "Llama4Rope"), randn(2048, 64, dtype=FP32)
    turns = torch.polar(torch.ones_like(angles), angles)
    return train(lambda q, k: op(q, k, turns), randn(4, 2048, 32, 128), randn(4, 2048, 8, 128))


@workload
def liger_neighborhood():
    op = liger("fused_neighborhood_attention", "FusedNeighborhoodAttention")
    return train(op, *randn(3, 2, 8, 1024, 64))


@workload
def liger_token_attention():
    op = liger("multi_token_attention", "MultiTokenAttention")
    return train(lambda x, w: op(x, w, None, 1, 1), randn(4, 4, 1024, 1024), randn(4, 4, 3, 3))


@workload
def liger_attention_residual():
    op = liger("attn_res", "AttnRes")
    return train(lambda *a: op(*a, 1e-6), randn(8, 2, 1024, WIDTH), *randn(2, WIDTH, scale=0.1))


@workload
def liger_hyper_connections():
    mix, before, after = (liger("mhc", f"MHC{part}") for part in ("Coeffs", "Pre", "PostRes"))

    def layer(x, phi, b, *alphas):
        pre, post, res = mix(x, phi, b, *alphas, False, 20, 1e-6, 0.0, 1e-6, 2.0)
        return after(x, before(x, pre).to(x.dtype), post, res)

    alphas = [rand(1)[0] for _ in range(3)]
    return train(layer, randn(2, 2048, 4, 1024), randn(4096, 24, scale=0.02), rand(24), *alphas)


@workload
def liger_moe(tokens=4096, experts=16, width=1024):
    op, (shares, chosen) = liger("fused_moe", "FusedMoE"), rand(tokens, experts).topk(4)
    return train(
        lambda x, up, down: op(x, up, down, chosen.int(), shares.to(x.dtype)),
        randn(tokens, width),
        randn(experts, 2 * width, width, scale=0.03),
        randn(experts, width, width, scale=0.03),
    )


@workload
def liger_ternary_matmul():
    op = import_module("liger_kernel.ops.experimental.mm_int8int2").matmul
    a = randint(-100, 100, 2048, WIDTH, dtype=torch.int8)
    b = randint(0, 256, WIDTH // 4, WIDTH, dtype=torch.uint8)
    return lambda: op(a, b)


def unsloth(module):
    return import_module(f"unsloth.kernels.{module}")


@workload(hidden={"shape": (TOKENS, WIDTH)}, heads={"shape": (TOKENS * 16, 128)})
def unsloth_rms_norm(shape):
    op, w = unsloth("rms_layernorm").Fast_RMS_Layernorm.apply, randn(shape[1])
    return train(lambda x: op(x, w, 1e-6, False), randn(*shape))


@workload
def unsloth_layer_norm():
    op, (w, b) = unsloth("layernorm").Fast_Layernorm.apply, randn(2, WIDTH)
    return train(lambda x: op(x, w, b, 1e-6), randn(TOKENS, WIDTH))


@workload
def unsloth_rope():
    op, angles = unsloth("rope_embedding").Fast_RoPE_Embedding.apply, randn(2048, 128)
    return train(lambda q: op(q, angles.cos(), angles.sin()), randn(4, 2048, 32, 128))


@workload(short={"words": WORDS}, long={"words": 128256})
def unsloth_cross_entropy(words):
    op, labels = unsloth("cross_entropy_loss").Fast_CrossEntropyLoss.apply, randint(0, words, ROWS)
    return train(lambda x: op(x, labels, 30.0), randn(ROWS, words))


@workload
def unsloth_glu():
    swi, ge, (d, e, g) = unsloth("swiglu"), unsloth("geglu"), randn(3, 2048, MLP)
    forward = swi.swiglu_fg_kernel, ge.geglu_exact_forward_kernel, ge.geglu_approx_forward_kernel
    backward = swi.swiglu_DWf_DW_dfg_kernel, ge.geglu_exact_backward_kernel
    return lambda: (
        [op(e[None], g[None]) for op in forward],
        [op(d.clone(), e.clone(), g.clone()) for op in backward],
    )


@workload
def unsloth_fp8():
    module, x, w = unsloth("fp8"), randn(WIDTH, WIDTH), randn(WIDTH, WIDTH, dtype=FP8)
    scales = rand(WIDTH // 128, WIDTH // 128)
    return lambda: (module.act_quant(x), module.weight_dequant_block(w, scales))


@workload
def unsloth_nf4(n=MLP, k=WIDTH):
    unpack, gemv = unsloth("nf4").dequantize_nf4, unsloth("nf4_gemv").gemv_nf4
    w, scales = (randint(0, 256, n * k // each, dtype=torch.uint8) for each in (2, 64))
    x, state = randn(1, 1, k), (rand(256), rand(n * k // 64 // 256), rand(1)[0], rand(16), 64, 256)
    return lambda: (
        unpack(w, scales, *state, (n, k), x.dtype),
        gemv(x, w, scales, *state, (n, k), x.dtype),
    )
