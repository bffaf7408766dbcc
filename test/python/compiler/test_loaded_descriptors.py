"""A descriptor whose shape, strides or base are loaded from memory is encoded by the kernel."""

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def describe(table_ptr, dtype: tl.constexpr, ROWS: tl.constexpr, PADDING: tl.constexpr = "zero"):
    """A row of the table holds an address, two extents and a stride."""
    base = tl.load(table_ptr).to(tl.pointer_type(dtype))
    shape = [tl.load(table_ptr + 1), tl.load(table_ptr + 2)]
    return tl.make_tensor_descriptor(base, shape, [tl.load(table_ptr + 3), 1], [ROWS, 32], PADDING)


def tabulate(tensors, device):
    return torch.tensor([[x.data_ptr(), *x.shape, x.stride(0)] for x in tensors], device=device)


@tegula.jit
def multiply_groups(a_table, b_table, out_ptr, groups, SPECIALIZE: tl.constexpr):
    for group in range(tl.program_id(0), groups, tl.num_programs(0)):
        a = describe(a_table + 4 * group, tl.float16, 64)
        b = describe(b_table + 4 * group, tl.float16, 16)
        total = tl.zeros([64, 16], tl.float32)
        for k in tl.range(0, a.shape[1], 32, warp_specialize=SPECIALIZE):
            total = tl.dot(a.load([0, k]), b.load([0, k]).T, total)
        tl.store(out_ptr + (group * 64 + tl.arange(0, 64)[:, None]) * 16 + tl.arange(0, 16), total)


@pytest.mark.parametrize("specialize", [False, True])
def test_each_group_has_its_own_tensors(device, target, specialize):
    torch.manual_seed(0)
    sizes = [(64, 16, 96), (5, 9, 43), (0, 16, 64), (64, 3, 0), (33, 16, 130)]

    def draw(rows, depth):
        return torch.randint(-3, 4, (rows, depth // 8 * 8 + 8), device=device).half()[:, :depth]

    left, right = [draw(m, k) for m, _, k in sizes], [draw(n, k) for _, n, k in sizes]
    out = torch.empty(len(sizes), 64, 16, device=device)
    kernel = multiply_groups[(2,)](
        tabulate(left, device), tabulate(right, device), out, len(sizes), specialize
    )
    for a, b, got in zip(left, right, out, strict=True):
        expected = torch.zeros_like(got)
        expected[: len(a), : len(b)] = a.float() @ b.float().T
        assert torch.equal(got, expected)
    assert ("cp.async.bulk.tensor" in kernel.asm["ptx"]) == (target == "sm_90a")


@tegula.jit
def copy_rows(table_ptr, out_ptr, rows, PADDING: tl.constexpr):
    x = describe(table_ptr + 4 * tl.program_id(0), out_ptr.dtype.element_ty, 4, PADDING)
    out_ptr += (tl.program_id(0) * rows + tl.arange(0, 4)[:, None]) * 32 + tl.arange(0, 32)
    for row in range(0, rows, 4):
        tl.store(out_ptr + row * 32, x.load([row, 0]))


@tegula.jit
def add_rows(table_ptr, out_ptr, rows, PADDING: tl.constexpr = "zero"):
    x = describe(table_ptr + 4 * tl.program_id(0), out_ptr.dtype.element_ty, 4, PADDING)
    total = x.load([0, 0])
    for row in range(4, rows, 4):
        total += x.load([row, 0])
    tl.store(
        out_ptr + (tl.program_id(0) * 4 + tl.arange(0, 4)[:, None]) * 32 + tl.arange(0, 32), total
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.int8])
def test_padding_for_each_size_of_element(device, target, decided, dtype):
    padding = "nan" if dtype.is_floating_point else "zero"
    x = torch.ones(12, 32, dtype=dtype, device=device)
    out = torch.empty(4, 32, dtype=dtype, device=device)
    kernel = add_rows[(1,)](tabulate([x[:10, :27]], device), out, 12, padding)
    x[10:] = x[:, 27:] = float("nan") if padding == "nan" else 0
    torch.testing.assert_close(out, x.view(3, 4, 32).sum(0).to(dtype), equal_nan=True)
    assert decided(kernel, "tma") == (target == "sm_90a")


def test_a_loop_that_may_store_to_its_own_tensor_keeps_plain_loads(device, decided):
    x = torch.arange(3 * 4 * 32.0, device=device).view(12, 32)
    expected = x[:4].repeat(3, 1)
    kernel = copy_rows[(1,)](tabulate([x], device), x[4:], 8, "zero")
    assert torch.equal(x, expected)
    assert not decided(kernel, "tma")


@tegula.jit
def add_what_was_stored(x_ptr, rows, rounds):
    x = tl.make_tensor_descriptor(x_ptr, [rows, 32], [32, 1], [4, 32])
    for _ in range(rounds):
        total = tl.zeros([4, 32], tl.float32)
        for row in range(0, rows, 4):
            total += x.load([row, 0])
        tl.store(x_ptr + (3 - tl.arange(0, 4)[:, None]) * 32 + tl.arange(0, 32), total)


def test_tma_sees_what_the_program_stored_before_the_loop(device, target):
    x = torch.arange(12 * 32.0, device=device).view(12, 32)
    expected = x.clone()
    for _ in range(3):
        expected[:4] = expected.view(3, 4, 32).sum(0).flip(0)
    kernel = add_what_was_stored[(1,)](x, 12, 3)
    assert torch.equal(x, expected)
    assert ("fence.proxy.async.global;" in kernel.asm["ptx"]) == (target == "sm_90a")


@pytest.mark.parametrize("stride", [33, -32])
def test_a_stride_that_tma_cannot_take_is_reported(monkeypatch, stride):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    x = torch.zeros(4000)
    table = torch.tensor([x[2000:].data_ptr(), 8, 32, stride])
    with pytest.raises(tegula.KernelError, match="16 bytes"):
        add_rows[(1,)](table, torch.empty(4, 32), 8)


@pytest.mark.gpu
def test_programs_on_several_streams_never_share_a_map():
    count = 20_000
    x = torch.arange(count, device="cuda").float()[:, None, None].repeat(1, 16, 32)
    table = torch.tensor([0, 16, 32, 32], device="cuda").repeat(count, 1)
    table[:, 0] = x.data_ptr() + torch.arange(count, device="cuda") * x[0].nbytes
    orders = [torch.randperm(count, device="cuda") for _ in range(4)]
    launches = [(table[order], torch.empty(count, 4, 32, device="cuda")) for order in orders]
    torch.cuda.synchronize()
    for shuffled, out in launches:
        with torch.cuda.stream(torch.cuda.Stream()):
            add_rows[(count,)](shuffled, out, 16)
    torch.cuda.synchronize()
    for order, (_, out) in zip(orders, launches, strict=True):
        assert torch.equal(out, 4 * x[order, :4])
