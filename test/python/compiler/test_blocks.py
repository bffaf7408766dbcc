"""Loads through pointers that describe a block are made by TMA, masks and all."""

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def masked_matmul(
    a, b, out, m, n, depth, a_row, b_row, b_column, split, SPECIALIZE: tl.constexpr
):  # fmt: skip
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    j, k = tl.arange(0, 64), tl.arange(0, 32)
    a += i[:, None] * a_row + k[None, :]
    b += k[:, None] * b_row + j[None, :] * b_column
    acc = tl.zeros((128, 64), tl.float32)
    # Two loops in a row, as in causal attention.
    for part in tl.static_range(2):
        for first in tl.range(
            part * split, depth if part else split, 32, warp_specialize=SPECIALIZE
        ):
            left = tl.load(a, (i[:, None] < m) & (k[None, :] < depth - first), 0.0)
            right = tl.load(b, (k[:, None] < depth - first) & (j[None, :] < n), 0.0)
            acc = tl.dot(left, right, acc)
            a += 32
            b += 32 * b_row
    tl.store(out + i[:, None] * 64 + j[None, :], acc)


def test_an_empty_tensor_is_masked_entirely(device):
    a = torch.empty(0, 160, dtype=torch.float16, device=device)
    b = torch.ones(160, 160, dtype=torch.float16, device=device)
    out = torch.ones(128, 64, device=device)
    masked_matmul[(1,)](a, b, out, 0, 48, 112, 160, 160, 1, 64, False)
    assert not out.any()


@pytest.mark.parametrize("specialize", [False, True])
@pytest.mark.parametrize("b_by_columns", [False, True])
def test_masks_zero_what_lies_beside_the_block(device, target, b_by_columns, specialize):
    m, n, depth = 131, 48, 112
    # What the masks drop is there to be read, and would show.
    a = torch.randint(1, 4, (384, 160), device=device).half()
    b = torch.randint(1, 4, (160, 160), device=device).half()
    b = b.T if b_by_columns else b
    out = torch.empty(384, 64, device=device)
    kernel = masked_matmul[(3,)](a, b, out, m, n, depth, a.stride(0), *b.stride(), 64, specialize)

    want = torch.zeros_like(out)
    want[:m, :n] = a[:m, :depth].float() @ b[:depth, :n].float()
    assert torch.equal(out, want)
    if target == "sm_90a":
        assert "cp.async.cg" not in kernel.asm["ptx"]
        assert kernel.asm["gpu"].count("= hw.ring ") == (1 if specialize else 2)


@tegula.jit(do_not_specialize=["rows", "start"])
def windowed(a, b, out, rows, start, low, high, SLIDES: tl.constexpr):
    """Only `rows` of `a` from `start` count, and its columns from `low` to `high`."""
    i = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    j, acc = tl.arange(0, 16)[None, :], tl.zeros((64, 16), tl.float32)
    end = start + rows + (tl.program_id(0) if SLIDES else 0)
    for first in range(0, 96, 32):
        k = first + tl.arange(0, 32)
        inside = (i >= start) & (i < end) & (low <= k[None, :]) & (k[None, :] < high)
        left = tl.load(a + (i - start) * 96 + k[None, :], inside, 0.0)
        acc = tl.dot(left, tl.load(b + k[:, None] * 16 + j), acc)
    tl.store(out + i * 16 + j, acc)


@pytest.mark.parametrize("slides", [False, True])
def test_a_window_may_cut_both_ends_of_a_block(device, target, decided, slides):
    b = torch.randint(1, 4, (96, 16), device=device).half()
    for rows, start, low, high in [
        (9, 70, 16, 80),
        (100, -5, 48, 64),
        (-3, 8, 0, 96),
        (9, 0, 64, 32),
    ]:
        # The rows outside the window do not exist.
        a = torch.randint(1, 4, (max(rows, 0) + 1, 96), device=device).half()
        out = torch.empty(128, 16, device=device)
        kernel = windowed[(2,)](a, b, out, rows, start, low, high, slides)
        want = torch.zeros_like(out)
        for i in range(max(start, 0), 128):
            if i < start + rows + slides * (i // 64):
                want[i] = a[i - start, low:high].float() @ b[low:high].float()
        assert torch.equal(out, want)
    # A window whose length differs between programs is left to cp.async.
    assert ("hw.copy" in kernel.asm["gpu"]) == (slides or target != "sm_90a")
    assert not decided(kernel, "not-pipelined")
