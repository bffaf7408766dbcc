"""Liger, flash-linear-attention, Mamba-2 and trifast, at the sizes of 1B to 8B models."""

from importlib import import_module

from torch.nn import functional

from ..inputs import BF16, FP32, rand, randint, randn, train, workload

TOKENS, WIDTH, MLP, VOCABULARY = 8192, 4096, 14336, 128256


def liger(module, name):
    return getattr(import_module(f"liger_kernel.ops.{module}"), f"Liger{name}Function").apply


@workload(hidden={"shape": (TOKENS, WIDTH)}, heads={"shape": (TOKENS * 32, 128)})
def liger_rms_norm(shape):
    op = liger("rms_norm", "RMSNorm")
    return train(lambda x, w: op(x, w, 1e-6), randn(*shape), randn(shape[1]))


@workload
def liger_add_rms_norm():
    op = liger("fused_add_rms_norm", "FusedAddRMSNorm")
    return train(
        lambda x, r, w: op(x, r, w, 1e-6), randn(TOKENS, WIDTH), randn(TOKENS, WIDTH), randn(WIDTH)
    )


@workload
def liger_rope():
    op, angles = liger("rope", "Rope"), randn(1, 2048, 128)
    return train(
        lambda q, k: op(q.transpose(1, 2), k.transpose(1, 2), angles.cos(), angles.sin()),
        randn(4, 2048, 32, 128),
        randn(4, 2048, 8, 128),
    )


@workload(swi={"where": ("swiglu", "SiLUMul")}, ge={"where": ("geglu", "GELUMul")})
def liger_glu(where):
    return train(liger(*where), randn(4096, MLP), randn(4096, MLP))


@workload
def liger_cross_entropy():
    op, target = liger("cross_entropy", "CrossEntropy"), randint(0, VOCABULARY, 2048)
    return train(lambda x: op(x, target, None), randn(2048, VOCABULARY))


@workload
def liger_linear_cross_entropy():
    op, target = (
        liger("fused_linear_cross_entropy", "FusedLinearCrossEntropy"),
        randint(0, 32000, 4096),
    )
    return train(lambda x, w: op(x, w, target), randn(4096, WIDTH), randn(32000, WIDTH, scale=0.02))


@workload
def liger_group_norm():
    op = liger("group_norm", "GroupNorm")
    return train(
        lambda x, w, b: op(x, w, b, 512, 32, 1e-6),
        *(randn(*s, dtype=FP32) for s in [(64, 512, 1024), (512,), (512,)]),
    )


B, T, H, D = 2, 4096, 16, 128


def fla(module, name):
    return getattr(import_module(f"fla.{module}"), name)


def qkv(b=B, t=T, h=H, d=D):
    return [randn(b, t, h, d) for _ in range(3)]


def log_gate(*shape, dtype=FP32):
    return (functional.logsigmoid(randn(*shape, dtype=FP32)) / 16).to(dtype)


@workload(split=True)
def fla_gated_delta():
    op = fla("ops.gated_delta_rule", "chunk_gated_delta_rule")
    return train(
        lambda *a: op(*a, use_qk_l2norm_in_kernel=True),
        *qkv(),
        log_gate(B, T, H),
        rand(B, T, H, dtype=BF16),
    )


@workload(split=True)
def fla_gla():
    return train(fla("ops.gla", "chunk_gla"), *qkv(), log_gate(B, T, H, D, dtype=BF16))


@workload
def fla_recurrent_gla():
    return train(fla("ops.gla", "fused_recurrent_gla"), *qkv(8, 512), log_gate(8, 512, H, D))


@workload
def fla_gated_delta_decode():
    op, inputs = fla("ops.gated_delta_rule", "fused_recurrent_gated_delta_rule"), qkv(64, 1, 32)
    g, beta, state = (
        log_gate(64, 1, 32),
        rand(64, 1, 32, dtype=BF16),
        randn(64, 32, D, D, dtype=FP32),
    )
    return lambda: op(
        *inputs,
        g=g,
        beta=beta,
        initial_state=state,
        output_final_state=True,
        use_qk_l2norm_in_kernel=True,
    )


@workload
def fla_attention():
    return train(fla("ops.attn", "parallel_attn"), *qkv())


@workload
def fla_short_conv():
    op = fla("modules.causal_conv1d", "causal_conv1d")
    return train(lambda x, w: op(x, w, activation="silu"), randn(B, T, H * D), randn(H * D, 4))


@workload
def fla_gated_norm():
    op = fla("modules.norm.fused_norm_gate", "rms_norm_gated")
    return train(lambda x, g, w: op(x, g, w, None), *qkv()[:2], randn(D))


def mamba(module):
    return import_module(f"mamba_ssm.ops.triton.{module}")


@workload(split=True)
def mamba_chunk_scan():  # Mamba-2 1.3B
    op, heads = mamba("ssd_combined").mamba_chunk_scan_combined, 64
    return train(
        lambda x, dt, a, b, c, d, bias: op(
            x, dt, a, b, c, 256, D=d, dt_bias=bias, dt_softplus=True
        ),
        randn(B, T, heads, 64),
        randn(B, T, heads),
        -1 - rand(heads),
        randn(B, T, 1, 128),
        randn(B, T, 1, 128),
        randn(heads, dtype=FP32),
        rand(heads) - 4,
    )


@workload
def mamba_state_update():
    op, b, heads = mamba("selective_state_update").selective_state_update, 64, 64
    state, x, (bs, cs) = randn(b, heads, 64, 128), randn(b, heads, 64), randn(2, b, 1, 128)
    dt, a = randn(b, heads, 1).expand(b, heads, 64), (-1 - rand(heads, 1, 1)).expand(heads, 64, 128)
    d, bias = randn(heads, 1).expand(heads, 64), (rand(heads, 1) - 4).expand(heads, 64)
    return lambda: (
        op(new := state.clone(), x, dt, a, bs, cs, D=d, dt_bias=bias, dt_softplus=True),
        new,
    )


@workload
def mamba_gated_norm():
    op = mamba("layernorm_gated").rmsnorm_fn
    return train(
        lambda x, z, w: op(x, w, None, z=z, norm_before_gate=False),
        *randn(2, TOKENS, WIDTH),
        randn(WIDTH),
    )


@workload(split=True)
def trifast_attention():
    module, n = import_module("trifast.torch"), 384
    module.wrap_triton = lambda kernel: kernel  # torch's own accepts only Triton's classes.
    mask = rand(1, n, n) < 0.1
    return train(
        lambda *a: module.triangle_attention(*a, mask), *randn(3, 1, 4, n, n, 32), randn(1, 4, n, n)
    )
