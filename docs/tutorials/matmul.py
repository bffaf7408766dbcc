"""Matmul: tensor cores, pipelined loops, tuning and tensor descriptors."""

import torch

import tegula
import tegula.language as tl


# On a GPU, `autotune` times the configs once for each (m, n, k). The simulator takes the first.
@tegula.autotune(
    [
        tegula.Config({"BM": 64, "BN": 64, "BK": 32}, num_warps=4, num_stages=3),
        tegula.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=8, num_stages=3),
    ],
    key=["m", "n", "k"],
)
@tegula.jit
def matmul(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    # Each program computes one BM x BN tile of the result.
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    # The compiler sends these loads through shared memory, and starts each a few trips early:
    # `num_stages` buffers are in flight. `tl.dot` becomes wgmma on Hopper, and mma.sync elsewhere.
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        across, down = depth[None, :], depth[:, None]
        left = tl.load(a + row * k + across, mask=(row < m) & (across < k), other=0)
        right = tl.load(b + down * n + column, mask=(down < k) & (column < n), other=0)
        total = tl.dot(left, right, total)
    tl.store(out + row * n + column, total, mask=(row < m) & (column < n))


# A descriptor knows its tensor's shape, so it needs no masks: loads outside give zero, and stores
# outside are dropped. Hopper's copy engine (TMA) then moves the tiles. In return, rows must start
# at multiples of 16 bytes.
@tegula.jit
def described_matmul(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    result = tl.make_tensor_descriptor(out, [m, n], [n, 1], [BM, BN])
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    # `warp_specialize` gives the loads to warps of their own, where the GPU has TMA.
    for start in tl.range(0, k, BK, warp_specialize=True):
        total = tl.dot(left.load([row, start]), right.load([start, column]), total)
    result.store([row, column], total.to(result.dtype))


def main():
    device = "cuda" if tegula.is_available() else "cpu"
    torch.manual_seed(0)
    m, n, k = 100, 144, 208
    a = torch.randn(m, k, dtype=torch.float16, device=device)
    b = torch.randn(k, n, dtype=torch.float16, device=device)
    expected = (a.double() @ b.double()).float()

    def grid(arguments):
        return tegula.cdiv(m, arguments["BM"]), tegula.cdiv(n, arguments["BN"])

    for kernel, sizes in [(matmul, {}), (described_matmul, {"BM": 64, "BN": 128, "BK": 64})]:
        out = torch.empty(m, n, device=device)
        compiled = kernel[grid](a, b, out, m, n, k, **sizes)
        torch.testing.assert_close(out, expected, rtol=1e-4, atol=1e-3)
        # When a kernel is slow, read this first: it says how each load and dot was compiled.
        print(compiled.explain())


if __name__ == "__main__":
    main()
