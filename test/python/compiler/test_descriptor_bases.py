"""A descriptor whose base differs between programs is still served by TMA."""

import mmap
import platform

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def double_matrices(x_ptr, out_ptr, starts_ptr, rows, COLUMNS: tl.constexpr):
    start = tl.load(starts_ptr + tl.program_id(0))
    x = tl.make_tensor_descriptor(x_ptr + start, [rows, COLUMNS], [COLUMNS, 1], [32, COLUMNS])
    out_ptr += tl.program_id(0) * rows * COLUMNS
    out = tl.make_tensor_descriptor(out_ptr, [rows, COLUMNS], [COLUMNS, 1], [32, COLUMNS])
    for row in range(0, rows, 32):
        out.store([row, 0], x.load([row, 0]) * 2)


def test_bases_before_and_after_the_argument(device, target):
    rows, columns = 40, 24
    storage = torch.arange(4000.0, device=device)
    starts = torch.tensor([-2000, 4, 1000], device=device)
    out = torch.empty(3, rows * columns, device=device)
    kernel = double_matrices[(3,)](storage[2000:], out, starts, rows, columns)

    for start, got in zip(starts.tolist(), out, strict=True):
        assert torch.equal(got, 2 * storage[2000 + start :][: rows * columns])
    assert ("cp.async.bulk.tensor.4d" in kernel.asm["ptx"]) == (target == "sm_90a")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs MAP_32BIT")
def test_tensors_at_low_addresses():
    """Device memory can lie below 256 GiB, which is how far a map starts before its tensor."""
    map_32bit = 0x40
    memory = mmap.mmap(-1, 16000, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | map_32bit)
    storage = torch.frombuffer(memory, dtype=torch.float32).copy_(torch.arange(4000.0))
    assert storage.data_ptr() < 2**32
    out = torch.empty(40 * 24)
    double_matrices[(1,)](storage[2000:], out, torch.tensor([-2000]), 40, 24)
    assert torch.equal(out, 2 * storage[: 40 * 24])


@tegula.jit
def fill_rows(out_ptr, columns):
    out = tl.make_tensor_descriptor(out_ptr, [8, columns], [64, 1], [8, 64])
    out.store([0, 0], tl.full([8, 64], 1, tl.float16))


@pytest.mark.parametrize("columns", [48, 59])
def test_a_store_ends_where_its_row_does(device, target, columns):
    out = torch.zeros(8, 64, dtype=torch.float16, device=device)
    kernel = fill_rows[(1,)](out, columns)
    assert torch.equal(out, (torch.arange(64, device=device) < columns).half().expand(8, 64))
    assert ("cp.async.bulk" in kernel.asm["ptx"]) == (target == "sm_90a" and columns == 48)
