"""SGLang, torchao and more of vLLM: attention, quantized weights, routing and sampling."""

from importlib import import_module
from types import SimpleNamespace

import torch

from benchmarks.corpus.inputs import (
    BF16,
    FP8,
    FP16,
    FP32,
    I32,
    ints,
    offsets,
    rand,
    randint,
    randn,
    workload,
    zeros,
)
from benchmarks.corpus.workloads.serving import HEADS, KV_HEADS, PREFILL, D

WIDTH, WORDS = 4096, 128256


def sglang(module):
    return import_module(f"sglang.kernels.ops.{module}")


def layers(module):
    return import_module(f"vllm.model_executor.layers.{module}")


def words(*shape):
    return randint(-(2**31), 2**31, *shape, dtype=I32)


@workload(
    grouped={"kv_heads": KV_HEADS, "d": D, "dv": D},
    plain={"kv_heads": HEADS, "d": D, "dv": D},
    latent={"kv_heads": 1, "d": 576, "dv": 512},
)
def sglang_decode(kv_heads, d, dv, batch=32, length=1024, splits=8):
    op, q = sglang("attention.decode_attention").decode_attention_fwd, randn(batch, HEADS, d)
    k, v = randn(batch * length, kv_heads, d), randn(batch * length, kv_heads, dv)
    out, table = zeros(batch, HEADS, dv), (offsets([length] * batch), ints(torch.randperm(len(k))))
    parts = zeros(batch, HEADS, splits, dv, dtype=FP32), zeros(batch, HEADS, splits, dtype=FP32)
    counts = ints([splits] * batch)
    return lambda: (op(q, k, v, out, *table, *parts, counts, splits, d**-0.5, 1.0, 1.0), out)


@workload
def sglang_extend(new=PREFILL["new"], cached=PREFILL["cached"]):
    op, q = sglang("attention.extend_attention").extend_attention_fwd, randn(sum(new), HEADS, D)
    kv, cache = randn(2, sum(new), KV_HEADS, D), randn(2, sum(cached), KV_HEADS, D)
    table = offsets(new), offsets(cached), ints(torch.randperm(sum(cached)))
    out = torch.zeros_like(q)
    return lambda: (op(q, *kv, out, *cache, *table, None, True, None, max(new), 1.0, 1.0), out)


@workload(
    sglang={"module": "sglang.kernels.ops.attention.prefill_attention", "d": D},
    vllm={"module": "vllm.v1.attention.ops.triton_prefill_attention", "d": 80},
)
def prefill(module, d, new=PREFILL["new"]):
    op, (q, k, v, out) = import_module(module).context_attention_fwd, randn(4, sum(new), 16, d)
    starts, lengths = offsets(new), ints(new)
    return lambda: (op(q, k, v, out, starts, lengths, max(new)), out)


@workload
def sglang_int8(m=2048):
    quantize, x = sglang("quantization.int8_kernel"), randn(m, WIDTH)
    matmul = sglang("gemm.int8_kernel").w8a8_block_int8_matmul
    (a, b), scales = randint(-127, 128, 2, WIDTH, WIDTH, dtype=torch.int8), rand(m + 32, 32)
    return lambda: (
        quantize.per_token_quant_int8(x),
        quantize.per_token_group_quant_int8(x, 128),
        sglang("quantization.act_quant_triton").act_quant(x),
        matmul(a[:m], b, scales[:m], scales[m:], [128, 128], BF16),
    )


@workload
def sglang_routing(tokens=4096):
    router, x, w = sglang("moe.router"), randn(tokens, WIDTH), randn(64, WIDTH, scale=0.02)
    scores = randn(4 * tokens, 256, dtype=FP32)
    return lambda: (
        router.fused_moe_router_cudacore(x, w[:8], 2, 30.0)[0],
        router.fused_moe_router_tensorcore(x, w, 2, 30.0, 32, 64, 256)[0],
        sglang("moe.gate_topk").gate_topk(scores, 8),
    )


@workload
def sglang_experts(tokens=2048, top=8):
    module, y = sglang("moe.ep_moe_kernels"), randn(tokens * top, WIDTH)
    order, chosen = ints(torch.randperm(tokens * top)).view(tokens, top), randint(0, 8, tokens, top)
    shares, out, counts = rand(tokens, top), zeros(2, tokens, WIDTH), ints([1500] * 8)
    small, scales = zeros(8, tokens, WIDTH // 2, dtype=FP8), zeros(8, tokens, 16, dtype=FP32)
    return lambda: (
        module.ep_gather(y, chosen, shares, order, out[0]),
        module.post_reorder_deepgemm(y, out[1], order, chosen, shares, top, tokens, WIDTH, 1.0),
        module.silu_and_mul_masked_post_quant_fwd(y.view(8, -1, WIDTH), small, scales, 128, counts),
        out,
        scales,
    )


@workload
def sglang_rows():
    norm, gates = sglang("layernorm.fused_rmsnorm"), sglang("elementwise.elementwise")
    (x, y), (w, u) = randn(2, 8192, WIDTH), randn(2, WIDTH)
    merge, sums = sglang("attention.merge_state").merge_state_triton, rand(8192, HEADS)
    return lambda: (
        norm.fused_rmsnorm(x, w, 1e-6),
        norm.fused_dual_residual_rmsnorm(x, y, w, u, 1e-6),
        gates.fused_sigmoid_mul(x, y),
        merge(x.view(-1, HEADS, D), sums, y.view(-1, HEADS, D), 1 - sums),
    )


@workload
def sglang_lora(tokens=4096, adapters=8, rank=32):
    batch = SimpleNamespace(
        bs=adapters,
        max_len=tokens // adapters,
        seg_lens=ints([tokens // adapters] * adapters),
        seg_indptr=offsets([tokens // adapters] * adapters),
        weight_indices=ints(range(adapters)),
        lora_ranks=ints([rank] * adapters),
        scalings=rand(adapters),
        permutation=None,
    )
    x, a, b = randn(tokens, WIDTH), randn(adapters, rank, WIDTH), randn(adapters, WIDTH, rank)
    shrink = sglang("lora.dense.sgemm_lora_a").sgemm_lora_a_fwd
    expand = sglang("lora.dense.sgemm_lora_b").sgemm_lora_b_fwd
    return lambda: expand(shrink(x, a, batch), b, batch, x.clone())


@workload
def sglang_diffusion():
    norm = sglang("diffusion.norm.group_norm_silu_triton")
    rotate = sglang("diffusion.rope.rotary_triton").apply_rotary_embedding
    image, (w, b) = randn(4, 256, 128, 128), randn(2, 256)
    x, angles = randn(1, 8192, 24, D), randn(8192, D // 2, dtype=FP32)
    return lambda: (
        norm._launch_one_pass(image, w, b, 32, 1e-5),
        norm._launch_chunked(image, w, b, 32, 1e-5),
        rotate(x, angles.cos(), angles.sin()),
    )


@workload(decode={"m": 16}, prefill={"m": 1024})
def vllm_awq(m):
    module, x = layers("quantization.awq_triton"), randn(m, WIDTH, dtype=FP16)
    w, scales, points = words(WIDTH, WIDTH // 8), rand(32, WIDTH, dtype=FP16) / 64, words(32, 512)
    return lambda: (
        module.awq_dequantize_triton(w, scales, points),
        module.awq_gemm_triton(x, w, scales, points, 8 if m < 64 else 1),
    )


@workload(decode={"m": 16}, prefill={"m": 1024})
def vllm_w4a16(m):
    module = import_module("vllm.model_executor.kernels.linear.mixed_precision.triton_w4a16")
    x, w, scales = randn(m, WIDTH), words(WIDTH, WIDTH // 8), rand(32, WIDTH, dtype=BF16)
    return lambda: module._triton_w4a16_gemm_impl(x, w, scales, None, 128)


@workload
def vllm_sampling(batch=256):
    def sample(module):
        return import_module(f"vllm.v1.worker.gpu.sample.{module}")

    logits, rows, share = randn(batch, WORDS, dtype=FP32), ints(range(batch)), rand(batch)
    chosen, seeds = randint(0, WORDS, batch, 4), randint(0, 1000, batch)
    return lambda: (
        sample("logprob").compute_token_logprobs(logits, chosen),
        sample("min_p").apply_min_p(kept := logits.clone(), rows, share / 10),
        sample("gumbel").gumbel_sample(logits, rows, share + 0.5, seeds, seeds, True, False),
        kept,
    )


@workload
def vllm_invariant():
    module = import_module("vllm.model_executor.determinism.batch_invariant")
    x, logits, (a, b) = randn(8192, WIDTH), randn(512, WORDS), randn(2, 32, 512, 512)
    # The mean adds in its input's type. In bf16 the order of the terms would show in its result.
    halves = x.half()
    return lambda: (
        module.log_softmax(logits),
        module.mean_dim(halves, 1),
        module.rms_norm_batch_invariant(x, x[0]),
        module.bmm_batch_invariant(a, b),
    )


@workload
def vllm_short_conv(batch=256):
    module, (w, bias) = layers("mamba.ops.causal_conv1d"), (randn(WIDTH, 4), randn(WIDTH))
    x, states, slots = randn(8192, WIDTH), randn(batch + 1, 3, WIDTH), ints(range(1, batch + 1))
    return lambda: module.causal_conv1d_update(
        x[:batch].clone(), states.clone().transpose(1, 2), w, bias, "silu", slots
    )


@workload
def vllm_lightning(batch=64):
    module, slopes = layers("lightning_attn"), rand(16, dtype=BF16) / 8
    (q, k, v), state = randn(3, 1, 16, 4096, D, scale=0.1), randn(batch, 16, D, D, dtype=FP32)
    step, slots = randn(3, batch, 16, 1, D), ints(range(batch))
    return lambda: (
        module.lightning_attention_(q, k, v, slopes.view(1, 16, 1, 1), state[:1].clone()),
        module.linear_decode_forward_triton(*step, state.clone(), slopes.float(), slots),
    )


@workload
def vllm_rotary():
    op = import_module("vllm.vllm_flash_attn.ops.triton.rotary").apply_rotary
    x, angles = randn(4, 2048, 16, 80), randn(2048, 40)
    return lambda: [op(x, angles.cos(), angles.sin(), interleaved=each) for each in (False, True)]


@workload
def torchao_blockwise():
    module = import_module("torchao.prototype.blockwise_fp8_training.kernels")
    module.wrap_triton = lambda kernel: kernel  # torch's own accepts only Triton's classes.
    x, w = randn(2, WIDTH, WIDTH)

    def step():
        a = module.triton_fp8_blockwise_act_quant_lhs(x)
        b = module.triton_fp8_blockwise_weight_quant_transposed_rhs(w)
        return (
            module.triton_fp8_gemm_1x128_128x128(a[0], b[0], a[1], b[1], out_dtype=BF16),
            module.triton_fp8_blockwise_act_quant_rhs(x),
            module.triton_fp8_blockwise_act_quant_transposed_lhs(x),
            module.triton_fp8_blockwise_weight_quant_rhs(w),
        )

    return step


@workload(decode={"m": 16, "kind": "max_autotune"}, prefill={"m": 2048, "kind": "compute_bound"})
def torchao_int4(m, kind):
    op, x = import_module("torchao.prototype.hqq.mixed_mm").triton_mixed_mm, randn(m, WIDTH)
    w = randint(0, 256, WIDTH // 2, WIDTH, dtype=torch.uint8)
    # With groups that are longer than its blocks, the kernel reads past the scales.
    scales, points = rand(2, WIDTH // 32, WIDTH, dtype=BF16)
    return lambda: op(x, w, scales, points, 32, kernel_type=kind)
