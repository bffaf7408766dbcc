"""More of flash-linear-attention: its other recurrences, attentions and layers."""

from torch.nn import functional

from benchmarks.corpus.inputs import BF16, FP32, offsets, rand, randint, randn, train, workload
from benchmarks.corpus.workloads.training import B, D, H, T, fla, log_gate, qkv


def unit(x):
    return functional.normalize(x, dim=-1)


def delta_inputs(b=B, t=T, h=H, d=D):
    q, k, v = qkv(b, t, h, d)
    return unit(q), unit(k), v


@workload
def fla_retention():
    return train(fla("ops.retention", "chunk_retention"), *qkv())


@workload(
    fused={"name": "fused_chunk_simple_gla"}, parallel={"name": "parallel_simple_gla", "t": 2048}
)
def fla_simple_gla(name, t=T):
    return train(fla("ops.simple_gla", name), *qkv(t=t), log_gate(B, t, H))


@workload(
    chunk={"name": "chunk_delta_rule", "b": B, "t": T},
    recurrent={"name": "fused_recurrent_delta_rule", "b": 8, "t": 256},
)
def fla_delta(name, b, t):
    return train(fla("ops.delta_rule", name), *delta_inputs(b, t), rand(b, t, H, dtype=BF16))


@workload(split=True)
def fla_kda():
    gates = log_gate(B, T, H, D), rand(B, T, H, dtype=BF16)
    return train(fla("ops.kda", "chunk_kda"), *delta_inputs(), *gates)


@workload(
    chunk={"name": "chunk_hgrn", "t": T}, recurrent={"name": "fused_recurrent_hgrn", "t": 512}
)
def fla_hgrn(name, t):
    return train(fla("ops.hgrn", name), randn(8, t, 1024), log_gate(8, t, 1024, dtype=BF16))


@workload(
    split=True,
    chunk={"name": "chunk_rwkv6", "b": B, "t": T},
    recurrent={"name": "fused_recurrent_rwkv6", "b": 8, "t": 256},
)
def fla_rwkv6(name, b, t):
    decay = log_gate(b, t, H, 64, dtype=BF16)
    return train(fla("ops.rwkv6", name), *qkv(b, t, d=64), decay, randn(H, 64))


@workload(split=True)
def fla_rwkv7():
    (r, k, v), a = delta_inputs(d=64), unit(randn(B, T, H, 64))
    decay = log_gate(B, T, H, 64, dtype=BF16)
    return train(fla("ops.rwkv7", "chunk_rwkv7"), r, decay, k, v, -a, a / 2)


@workload(split=True)
def fla_slots():
    gates = log_gate(B, T, 4, 64, dtype=BF16)
    return train(fla("ops.gsa", "chunk_gsa"), *qkv(h=4), 1 - gates.exp(), gates)


@workload(parallel={"name": "parallel_based"}, fused={"name": "fused_chunk_based"})
def fla_based(name):
    return train(fla("ops.based", name), *randn(2, B, 2048, H, 16), randn(B, 2048, H, D))


@workload
def fla_forgetting():
    op = fla("ops.forgetting_attn", "parallel_forgetting_attn")
    return train(op, *qkv(d=64), log_gate(B, T, H))


@workload
def fla_stickbreaking():
    return train(fla("ops.stickbreaking_attn", "parallel_stickbreaking_attn"), *qkv(t=2048, d=64))


@workload
def fla_attention_decode():
    op, starts = fla("ops.attn.decoding", "attn_decoding_one_step"), offsets([1024] * 32)
    # The kernel would add up bf16 scores in bf16, where the order of the terms shows.
    q, (k, v) = randn(1, 32, H, D).half(), randn(2, 1, 32 * 1024, H, D).half()
    return lambda: op(q, k, v, cu_seqlens=starts)


@workload(layer={"name": "layer_norm"}, rms={"name": "rms_norm"})
def fla_norm(name):
    op = fla("modules.norm.layernorm", name)
    return train(
        lambda x, r, w: op(x, w, None, r, prenorm=True), *randn(2, B * T, 2560), randn(2560)
    )


@workload
def fla_group_norm():
    op = fla("modules.norm.layernorm", "group_norm")
    return train(lambda *a: op(*a, num_groups=H), randn(B * T, H * D), *randn(2, H * D))


@workload(halves={"interleaved": False}, pairs={"interleaved": True})
def fla_rotary(interleaved):
    op, angles = fla("modules.rotary.ops", "rotary_embedding"), randn(T, D // 2)
    return train(lambda x: op(x, angles.cos(), angles.sin(), interleaved), randn(B, T, H, D))


@workload
def fla_token_shift():
    return train(fla("modules.token_shift.ops", "token_shift"), randn(B, T, H * D))


@workload
def fla_activations():
    gated, log = (fla("modules.activations.ops", name) for name in ("swiglu", "logsigmoid"))
    return train(lambda x, y: gated(log(x), y), *randn(2, B * T, 4096))


@workload
def fla_cross_entropy():
    op, words = (
        fla("modules.fused_cross_entropy.ops", "cross_entropy_loss"),
        randint(0, 50257, 2048),
    )
    return train(lambda x: op(x, words), randn(2048, 50257))


@workload
def fla_utilities():
    sums, pool = fla("ops.utils", "chunk_global_cumsum"), fla("ops.utils.pooling", "mean_pooling")
    solve, x = fla("ops.utils.solve_tril", "solve_tril"), randn(B, T, H, D)
    a, g = randn(B, T // 64, H, 64, 64, dtype=FP32, scale=0.1).tril(-1), log_gate(B, T, H)
    a = a.transpose(2, 3).reshape(B, T, H, 64)
    return lambda: (sums(x), sums(g), pool(x, 64), solve(a))


@workload
def fla_rwkv4(b=8, t=512, d=2048):
    op, state = fla("ops.rwkv4", "fused_recurrent_rwkv4"), rand(b, 3, 1, d)
    return train(
        lambda *a: op(*a, state)[0], *randn(2, d, dtype=FP32), *randn(2, b, t, d, dtype=FP32)
    )


@workload
def fla_recurrences(b=8, t=256, d=64):
    (q, k, v), decay = delta_inputs(b, t, d=d), log_gate(b, t, H, d, dtype=BF16)
    return lambda: (
        fla("ops.rwkv7", "fused_recurrent_rwkv7")(q, decay, k, v, -k, k / 2),
        fla("ops.kda", "fused_recurrent_kda")(q, k, v, decay, q[..., 0].sigmoid()),
        fla("ops.gsa", "fused_recurrent_gsa")(q, k, v, k, decay),
    )


@workload
def fla_mixing(d=2048):
    mix = fla("ops.rwkv7.fused_addcmul", "fused_addcmul_rwkv7")
    update = fla("ops.rwkv7.fused_k_update", "fused_k_rwkv7")
    (x, y), w = randn(2, B, T, d), randn(1, 1, d)
    keys = train(update, x, y, w.view(d))
    return lambda: (mix(x, y, w, w, w, w, w, w), keys())


@workload
def fla_gate():
    op = fla("ops.kda.gate", "fused_kda_gate")
    return train(op, randn(B, T, H, D), randn(H, dtype=FP32), randn(H * D, dtype=FP32))


@workload(split=True)
def fla_abc():
    return train(fla("ops.abc", "chunk_abc"), *qkv(t=1024, d=64), randn(B, 1024, H, 64))
