"""vLLM, at the sizes of Llama-3-8B and Qwen3-30B-A3B, with its default configs."""

from importlib import import_module

import torch

from ..inputs import BF16, FP8, FP32, ints, offsets, rand, randint, randn, workload, zeros

HEADS, KV_HEADS, D, PAGE = 32, 8, 128, 16
PREFILL = {"new": [1024, 517, 2048, 507], "cached": [1024, 0, 512, 3000]}


def decode(batch, length):
    return {"new": [1] * batch, "cached": [length // 2 + i * 977 % length for i in range(batch)]}


def paged(new, cached):
    """The sequences' lengths, a shuffled table of pages, and the number of pages."""
    lengths = [a + b for a, b in zip(new, cached, strict=True)]
    pages = len(new) * -(-max(lengths) // (16 * PAGE)) * 16
    return lengths, ints(torch.randperm(pages).view(len(new), -1)), pages


@workload(prefill=PREFILL, decode=decode(64, 2048), decode_split=decode(4, 8192))
def vllm_unified(new, cached):
    op = import_module("vllm.v1.attention.ops.triton_unified_attention").unified_attention
    lengths, table, pages = paged(new, cached)
    q, (k, v) = randn(sum(new), HEADS, D), randn(2, pages, PAGE, KV_HEADS, D)
    out, starts, used = torch.zeros_like(q), offsets(new), ints(lengths)
    split = {
        "seq_threshold_3D": 16,
        "num_par_softmax_segments": 16,
        "softmax_segm_output": zeros(16, HEADS, 16, D, dtype=FP32),
        "softmax_segm_max": zeros(16, HEADS, 16, dtype=FP32),
        "softmax_segm_expsum": zeros(16, HEADS, 16, dtype=FP32),
    }
    return lambda: (
        op(
            q,
            k,
            v,
            out.zero_(),
            starts,
            max(new),
            used,
            max(lengths),
            D**-0.5,
            True,
            (-1, -1),
            table,
            0,
            None,
            None,
            None,
            **split,
        ),
        out,
    )


@workload(prefill=PREFILL, decode=decode(64, 2048))
def vllm_paged(new, cached):
    op = import_module(
        "vllm.v1.attention.ops.chunked_prefill_paged_decode"
    ).chunked_prefill_paged_decode
    lengths, table, pages = paged(new, cached)
    q, (k, v) = randn(sum(new), HEADS, D), randn(2, sum(new), KV_HEADS, D)
    caches = randn(pages, KV_HEADS, D // 8, PAGE, 8), randn(pages, KV_HEADS, D, PAGE)
    out, starts, used, one = (
        torch.zeros_like(q),
        offsets(new),
        ints(lengths),
        zeros(1, dtype=FP32) + 1,
    )
    return lambda: (
        op(
            q,
            k,
            v,
            out.zero_(),
            "auto",
            *caches,
            table,
            starts,
            used,
            max(lengths),
            max(new),
            one,
            one,
        ),
        out,
    )


@workload
def vllm_cache_and_merge():
    write = import_module(
        "vllm.v1.attention.ops.triton_reshape_and_cache_flash"
    ).triton_reshape_and_cache_flash
    merge = import_module("vllm.v1.attention.ops.triton_merge_attn_states").merge_attn_states
    kv, cache, one = (
        randn(2, 4096, KV_HEADS, D),
        zeros(2, 1024, PAGE, KV_HEADS, D),
        zeros(1, dtype=FP32) + 1,
    )
    slots, (a, b, out), lse = (
        ints(torch.randperm(16384)[:4096], torch.int64),
        randn(3, 4096, HEADS, D),
        randn(2, HEADS, 4096, dtype=FP32),
    )
    return lambda: (
        write(*kv, *cache, slots, "auto", one, one),
        merge(out, a, lse[0], b, lse[1]),
        cache,
        out,
    )


def route(tokens, experts, top, block):
    """Sorts the choices by expert, and pads each expert's share to whole blocks."""
    choices = torch.rand(tokens, experts).topk(top).indices.flatten()
    order, owners = [], []
    for expert in range(experts):
        mine = (choices == expert).nonzero().flatten().tolist()
        order += mine + [len(choices)] * (-len(mine) % block)
        owners += [expert] * -(-len(mine) // block)
    return ints(order), ints(owners), ints([len(order)])


@workload(
    prefill={"tokens": 4096},
    decode={"tokens": 32},
    fp8={"tokens": 4096, "kind": "fp8_w8a8"},
    int4={"tokens": 256, "kind": "int4_w4a16"},
)
def vllm_moe(tokens, kind=None):
    moe, experts, top, n, k = (
        import_module("vllm.model_executor.layers.fused_moe.fused_moe"),
        128,
        8,
        1536,
        2048,
    )
    block = {"fp8_w8a8": [128, 128], "int4_w4a16": [0, 128]}.get(kind)
    config = (
        moe.get_default_config(tokens, experts, n // 2, k, top, kind, block)
        if kind != "int4_w4a16"
        else {"BLOCK_SIZE_M": 64, "GROUP_SIZE_M": 1, "SPLIT_K": 1}
    )
    shared = (
        rand(tokens, top),
        *route(tokens, experts, top, config["BLOCK_SIZE_M"]),
        False,
        top,
        config,
        moe.tl.bfloat16,
    )
    a, out = randn(tokens, k), zeros(tokens, top, n)
    if kind == "int4_w4a16":
        b, scales = (
            randint(0, 256, experts, n, k // 2, dtype=torch.uint8),
            rand(experts, n, k // 128, dtype=BF16),
        )
        return lambda: (
            moe.invoke_fused_moe_wna16_triton_kernel(
                a, b, out, scales, None, *shared, False, True, block
            ),
            out,
        )
    b, scales = randn(experts, n, k), (None, None)
    if kind:
        a, b, scales = (
            a.to(FP8),
            b.to(FP8),
            (rand(tokens, k // 128), rand(experts, n // 128, k // 128)),
        )
    return lambda: (
        moe.invoke_fused_moe_triton_kernel(
            a, b, out, *scales, *shared, bool(kind), False, False, False, False, block
        ),
        out,
    )


@workload(prefill={"m": 4096}, decode={"m": 64})
def vllm_block_fp8(m, n=4096, k=7168):
    module = import_module("vllm.model_executor.layers.quantization.utils.fp8_utils")
    x, a, b = randn(m, k), randn(m, k, dtype=FP8), randn(n, k, dtype=FP8)
    scales = rand(m, k // 128), rand(n // 128, k // 128)
    return lambda: (
        module.per_token_group_quant_fp8(x, 128),
        module.w8a8_triton_block_scaled_mm(a, b, *scales, [128, 128], BF16),
    )


@workload
def vllm_int8_matmul():
    op = import_module(
        "vllm.model_executor.layers.quantization.compressed_tensors.triton_scaled_mm"
    ).triton_scaled_mm
    (a, b), scales = randint(-127, 128, 2, 4096, 4096, dtype=torch.int8), rand(2, 4096, 1) / 100
    return lambda: op(a, b.T, *scales, BF16)


@workload
def vllm_lora(tokens=4096, adapters=8, rank=16, width=4096):
    shrink = import_module("vllm.lora.ops.triton_ops.lora_shrink_op")._lora_shrink
    expand = import_module("vllm.lora.ops.triton_ops.lora_expand_op")._lora_expand
    mapping = torch.randint(adapters, (tokens,))
    counts = mapping.bincount().tolist()
    routing = (
        ints(mapping),
        ints(mapping.argsort(stable=True)),
        ints(counts),
        offsets(counts),
        ints(range(adapters)),
        torch.tensor([False]),
        torch.tensor([adapters]),
    )
    x, a, b = (
        randn(tokens, width),
        list(randn(2, adapters, rank, width)),
        list(randn(2, adapters, width, rank)),
    )
    low, given, y = (
        zeros(2, tokens, rank, dtype=FP32),
        randn(2, tokens, rank, dtype=FP32),
        randn(tokens, 2 * width),
    )
    return lambda: (
        shrink(x, a, low, *routing, 0.5),
        expand(given, b, out := y.clone(), *routing, add_inputs=True),
        low,
        out,
    )
