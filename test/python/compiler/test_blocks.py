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
