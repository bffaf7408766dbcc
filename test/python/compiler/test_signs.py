"""Offsets that wrap with `%` keep their vectors when nothing proves their sign."""

import re

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def sum_wrapped_columns(x_ptr, out_ptr, rows, n, dividend, divisor, BLOCK: tl.constexpr):
    columns = (dividend // divisor * BLOCK + tl.arange(0, BLOCK)) % n
    total = tl.zeros([BLOCK], tl.float32)
    for row in range(1, rows):
        total += tl.load(x_ptr + row * n + columns)
    tl.store(out_ptr + tl.arange(0, BLOCK), total)


@pytest.mark.parametrize("divisor", [3, -3])
def test_both_signs_give_the_truncated_remainder(device, divisor):
    x = torch.arange(4 * 64.0, device=device)
    out = torch.empty(512, device=device)
    kernel = sum_wrapped_columns[(1,)](x, out, 4, 64, -6, divisor, 512)

    columns = torch.fmod(-6 // divisor * 512 + torch.arange(512, device=device), 64)
    assert torch.equal(out, sum(x[row * 64 + columns] for row in range(1, 4)))
    assert re.search(r"cp\.async\.cg.*, 16", kernel.asm["ptx"])
