"""A descriptor whose base differs between programs is still served by TMA."""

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
