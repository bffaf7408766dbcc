"""A descriptor whose base differs between programs is still served by TMA."""

import mmap
import platform
import re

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


@tegula.jit(do_not_specialize=["described"])
def copy_rows(x, out, shift, pitch, described):
    offsets = tl.arange(0, 8)[:, None] * pitch + tl.arange(0, 4)
    rows = tl.make_tensor_descriptor(x + shift, [8, 4], [pitch, 1], [8, 4])
    block = rows.load([0, 0]) if described else tl.load(x + shift + offsets)
    tl.store(out + tl.arange(0, 32).reshape(8, 4), block)


@pytest.mark.parametrize(
    "start, shift, pitch", [(0, 4, 12), (0, 4, 33), (0, 3, 12), (1, 4, 12), (0, 100, -12)]
)
def test_a_branch_keeps_misaligned_rows_from_a_descriptor(device, target, start, shift, pitch):
    x, out = torch.arange(300.0, device=device)[start:], torch.empty(8, 4, device=device)
    indices = shift + torch.arange(8)[:, None] * pitch + torch.arange(4)
    is_aligned = (start, shift, pitch) == (0, 4, 12)
    for described in {0, int(is_aligned or target == "sm_90a")}:
        kernel = copy_rows[(1,)](x, out.zero_(), shift, pitch, described)
        assert torch.equal(out, x[indices])
    if is_aligned:
        assert any(remark.id == "tma" for remark in kernel.remarks) == (target == "sm_90a")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs MAP_32BIT")
def test_tensors_at_low_addresses():
    """Device memory can lie so low that a map has no room to start before its tensor."""
    map_32bit = 0x40
    memory = mmap.mmap(-1, 16000, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | map_32bit)
    storage = torch.frombuffer(memory, dtype=torch.float32).copy_(torch.arange(4000.0))
    assert storage.data_ptr() < 2**32
    out = torch.empty(40 * 24)
    double_matrices[(1,)](storage[2000:], out, torch.tensor([-2000]), 40, 24)
    assert torch.equal(out, 2 * storage[: 40 * 24])


def test_a_misaligned_base_is_reported(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    with pytest.raises(tegula.KernelError, match="16 bytes"):
        double_matrices[(1,)](torch.zeros(4000), torch.empty(40 * 24), torch.tensor([514]), 40, 24)


@tegula.jit
def copy_and_fill(x_ptr, seen_ptr, out_ptr, rows, columns):
    x = tl.make_tensor_descriptor(x_ptr, [rows, columns], [32, 1], [8, 32])
    out = tl.make_tensor_descriptor(out_ptr, [rows, columns], [32, 1], [8, 32])
    tl.store(seen_ptr + tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32), x.load([0, 0]))
    out.store([0, 0], tl.full([8, 32], 2, tl.float32))


@pytest.mark.parametrize(("rows", "columns"), [(0, 32), (5, 0), (-3, 32), (5, 16)])
def test_an_empty_tensor_is_read_as_zeros_and_not_written(device, rows, columns):
    x, seen, out = (torch.ones(8, 32, device=device) for _ in range(3))
    copy_and_fill[(1,)](x, seen, out, rows, columns)
    inside = torch.zeros_like(x)
    inside[: max(rows, 0), :columns] = 1
    assert torch.equal(seen, inside)
    assert torch.equal(out, inside + 1)


def test_an_extent_beyond_32_bits_wraps(device):
    x, seen, out = (torch.ones(8, 32, device=device) for _ in range(3))
    copy_and_fill[(1,)](x, seen, out, 2**32 + 5, 32)
    assert seen[:, 0].tolist() == [1] * 5 + [0] * 3
    assert out[:, 0].tolist() == [2] * 5 + [1] * 3


@tegula.jit
def fill_rows(out_ptr, columns):
    out = tl.make_tensor_descriptor(out_ptr, [8, columns], [64, 1], [8, 64])
    out.store([0, 0], tl.full([8, 64], 1, tl.float16))


@tegula.jit
def fill_blocks(out_ptr, columns, first):
    out = tl.make_tensor_descriptor(out_ptr, [64, columns], [64, 1], [64, 16])
    out.store([0, (first + tl.program_id(0)) * 16], tl.full([64, 16], 1, tl.float16))


@pytest.mark.parametrize(("columns", "first"), [(43, -3), (-5, -1), (43, 2**27 - 2)])
def test_blocks_of_ragged_rows_are_stored_in_whole_vectors(device, columns, first):
    out = torch.zeros(64, 64, dtype=torch.float16, device=device)
    kernel = fill_blocks[(7,)](out, columns, first)
    filled = torch.arange(64, device=device) < (columns if first < 0 else 0)
    assert torch.equal(out, filled.half().expand(64, 64))
    assert re.search(r"st\.global\.v\d", kernel.asm["ptx"])


@pytest.mark.parametrize("columns", [48, 59])
def test_a_store_ends_where_its_row_does(device, target, columns):
    out = torch.zeros(8, 64, dtype=torch.float16, device=device)
    kernel = fill_rows[(1,)](out, columns)
    assert torch.equal(out, (torch.arange(64, device=device) < columns).half().expand(8, 64))
    assert ("cp.async.bulk" in kernel.asm["ptx"]) == (target == "sm_90a" and columns == 48)
