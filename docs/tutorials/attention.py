"""Attention: two dots in a loop, with a running softmax between them."""

import math

import torch

import tegula
import tegula.language as tl


# A jit function that a kernel calls is inlined. It may take and return tiles.
@tegula.jit
def absorb(scores, values, weighted, peak, total):
    """Adds a block of keys to a softmax whose largest score so far is `peak`."""
    new_peak = tl.maximum(peak, tl.max(scores, axis=1))
    weights = tl.exp2(scores - new_peak[:, None])
    # What was summed so far is relative to the old peak, and shrinks if that has risen.
    decay = tl.exp2(peak - new_peak)
    total = total * decay + tl.sum(weights, axis=1)
    # The weights come from a dot, and feed this one straight from registers.
    weighted = tl.dot(weights.to(values.dtype), values, weighted * decay[:, None])
    return weighted, new_peak, total


@tegula.jit
def attention(
    q, k, v, out, length, CAUSAL: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """Each program takes BM queries of one head. The length x length scores are never stored."""
    feature = tl.program_id(1) * length * D + tl.arange(0, D)[None, :]
    first = tl.program_id(0) * BM
    query = first + tl.arange(0, BM)[:, None]
    queries = tl.load(q + query * D + feature, mask=query < length, other=0)
    # Constexprs are plain Python values. The GPU computes powers of 2, hence the logarithm.
    scale = math.log2(math.e) / math.sqrt(D)

    weighted = tl.zeros((BM, D), tl.float32)
    peak = tl.full((BM,), -math.inf, tl.float32)
    total = tl.zeros((BM,), tl.float32)
    # A condition on a constexpr selects code while compiling, and costs nothing.
    end = min(first + BM, length) if CAUSAL else length
    for start in range(0, end, BN):
        key = start + tl.arange(0, BN)
        offsets, inside = key[:, None] * D + feature, key[:, None] < length
        keys = tl.load(k + offsets, mask=inside, other=0)
        values = tl.load(v + offsets, mask=inside, other=0)
        visible = key[None, :] <= query if CAUSAL else key[None, :] < length
        scores = tl.where(visible, tl.dot(queries, keys.T) * scale, -math.inf)
        weighted, peak, total = absorb(scores, values, weighted, peak, total)
    tl.store(out + query * D + feature, weighted / total[:, None], mask=query < length)


def main():
    device = "cuda" if tegula.is_available() else "cpu"
    torch.manual_seed(0)
    heads, length, d = 2, 150, 80
    q, k, v = torch.randn(3, heads, length, d, dtype=torch.float16, device=device)
    for causal in (False, True):
        out = torch.empty_like(q)
        grid = (tegula.cdiv(length, 64), heads)
        compiled = attention[grid](q, k, v, out, length, CAUSAL=causal, D=d, BM=64, BN=64)
        expected = torch.nn.functional.scaled_dot_product_attention(
            q.double(), k.double(), v.double(), is_causal=causal
        )
        # The weights and the result are each rounded to fp16.
        torch.testing.assert_close(out.double(), expected, rtol=2e-3, atol=2e-3)
    print(compiled.explain())


if __name__ == "__main__":
    main()
