"""Loads, stores, block pointers, tensor descriptors, atomics and hints."""

import pytest
import torch
import torch.nn.functional as F
from tile_checks import TL, blank, name, same, whole

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor


@pytest.mark.parametrize(("block", "n", "num_warps"), [(256, 208, 1), (100, 77, 4)])
def test_masked_copies_of_every_type(device, block, n, num_warps):
    @tegula.jit
    def kernel(sources, targets, n, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        for source, target in zip(sources, targets, strict=True):
            tl.store(target + i, tl.load(source + i, i < n, other=1), i < n + 16)

    sources = [whole(n, dtype=dtype) for dtype in TL]
    targets = tuple(blank(device, block, dtype=dtype) for dtype in TL)
    kernel[(1,)](tuple(x.to(device) for x in sources), targets, n, block, num_warps=num_warps)
    for x, got in zip(sources, targets, strict=True):
        wanted = torch.cat([x.double(), torch.ones(16), torch.full((block - n - 16,), 77)])
        same(got, wanted.to(x.dtype), label=x.dtype)


def test_cache_options_and_hints_change_no_value(device):
    @tegula.jit
    def kernel(x, out, start):
        tl.assume(start >= 0)
        tl.multiple_of(start, 8)
        i = tl.max_contiguous(tl.multiple_of(start + tl.arange(0, 64), 8), 8)
        total = tl.load(x + i, volatile=True) + tl.load(x + tl.max_constancy(i // 8, 8))
        for cache in (".ca", ".cg", ".cv"):
            total += tl.load(x + i, cache_modifier=cache)
        total += tl.load(x + i, eviction_policy="evict_first")
        tl.debug_barrier()
        for row, cache in enumerate((".wb", ".cg", ".cs", ".wt")):
            tl.store(out + row * 64 + i - start, total, cache_modifier=cache)
        tl.store(out + 4 * 64 + i - start, total, eviction_policy="evict_last")

    x, out = whole(72), blank(device, 5, 64)
    kernel[(1,)](x.to(device), out, 8)
    same(out, (5 * x[8:] + x[1:9].repeat_interleave(8)).expand(5, 64))


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0.0), ("nan", float("nan"))])
def test_block_pointers(device, padding, fill):
    @tegula.jit
    def kernel(x, padded, turned, m, n, PADDING: tl.constexpr):
        source = tl.make_block_ptr(x, (m, n), (n, 1), (-2, 0), (8, 24), (1, 0))
        target = tl.make_block_ptr(turned, (m, n), (1, m), (-2, 0), (8, 24), (0, 1))
        for row in range(0, 24, 8):
            block = tl.load(source, boundary_check=(0, 1), padding_option=PADDING)
            tl.store(tl.make_block_ptr(padded, (24, 24), (24, 1), (row, 0), (8, 24), (1, 0)), block)
            tl.store(target, block.to(target.dtype.element_ty), boundary_check=(0, 1))
            source, target = tl.advance(source, (8, 0)), target.advance((8, 0))

    x, padded, turned = (
        whole(19, 21),
        blank(device, 24, 24),
        blank(device, 21, 19, dtype=torch.half),
    )
    kernel[(1,)](x.to(device), padded, turned, 19, 21, padding)
    same(padded, F.pad(x, (0, 3, 2, 3), value=fill))
    same(turned, x.T.half())


@tegula.jit
def copy_blocks(source, target):
    rows, columns = source.block_shape
    for column in range(0, target.shape[1], columns):
        corner = [tl.program_id(0) * rows, column]
        tl.store_tensor_descriptor(target, corner, tl.load_tensor_descriptor(source, corner) + 1)


@tegula.jit
def describe_and_copy(x, out, m, n, BLOCK: tl.constexpr, PADDING: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [m, n], [n, 1], BLOCK, PADDING)
    copy_blocks(source, tl.make_tensor_descriptor(out, [m + 3, n + 16], [n + 32, 1], BLOCK))


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize(
    ("dtype", "block", "padding"),
    [
        (torch.float16, (16, 64), "nan"),
        (torch.int8, (5, 48), "zero"),
        (torch.float32, (8, 16), "zero"),
    ],
    ids=name,
)
def test_descriptors_pad_loads_and_clip_stores(device, on_host, dtype, block, padding):
    x, out = whole(21, 80, dtype=dtype), blank(device, 26, 112, dtype=dtype)
    grid = (tegula.cdiv(24, block[0]),)
    if on_host:
        source = TensorDescriptor.from_tensor(x.to(device), block, padding)
        copy_blocks[grid](source, TensorDescriptor.from_tensor(out[:24, :96], block))
    else:
        describe_and_copy[grid](x.to(device), out, 21, 80, block, padding)
    loaded = F.pad(x, (0, 16, 0, 3), value=float("nan") if padding == "nan" else 0)
    same(out, F.pad(loaded + 1, (0, 16, 0, 2), value=77))


def test_descriptor_atomics_gather_and_scatter(device):
    @tegula.jit
    def kernel(x, rows, totals, moved):
        picked = tl.load(rows + tl.arange(0, 3))
        block = tl.make_tensor_descriptor(x, [6, 8], [8, 1], [1, 8]).gather(picked, 4)
        tl.make_tensor_descriptor(moved, [6, 8], [8, 1], [1, 8]).scatter(block, picked, 0)
        sums = tl.make_tensor_descriptor(totals, [4, 8], [8, 1], [3, 8])
        sums.atomic_add([2, 0], block)
        sums.atomic_min([-2, 0], block)

    x, rows = whole(6, 8, dtype=torch.int32), torch.tensor([4, 9, 1])
    totals, moved = (blank(device, n, 8, dtype=torch.int32) for n in (4, 6))
    kernel[(1,)](x.to(device), rows.to(device), totals, moved)
    block, wanted = F.pad(x, (0, 4, 0, 4))[rows, 4:], torch.full((10, 8), 77).int()
    same(totals, torch.stack([block[2], wanted[0], block[0] + 77, block[1] + 77]))
    same(moved, wanted.index_put((rows,), block)[:6])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name)
def test_descriptors_keep_the_extremes_of_16_bit_floats(device, dtype):
    @tegula.jit
    def kernel(x, highest, lowest):
        source = tl.make_tensor_descriptor(x, [12, 8], [8, 1], [4, 8])
        block = source.load([tl.program_id(0) * 4, 0])
        tl.make_tensor_descriptor(highest, [3, 7], [8, 1], [4, 8]).atomic_max([0, 0], block)
        tl.make_tensor_descriptor(lowest, [3, 7], [8, 1], [4, 8]).atomic_min([0, 0], block)

    x = whole(3, 4, 8, dtype=dtype)
    wanted = torch.full((2, 4, 8), -1, dtype=dtype)
    highest, lowest = (each.clone().to(device) for each in wanted)
    kernel[(3,)](x.to(device), highest, lowest)
    wanted[0, :3, :7] = x.amax(0).clamp(min=-1)[:3, :7]
    wanted[1, :3, :7] = x.amin(0).clamp(max=-1)[:3, :7]
    same(torch.stack([highest, lowest]), wanted)


ATOMICS = {
    "add": torch.add,
    "max": torch.maximum,
    "min": torch.minimum,
    "xchg": lambda old, new: new,
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
}


@pytest.mark.parametrize(
    ("dtype", "kinds"),
    [
        (torch.int32, 7),
        (torch.int64, 7),
        (torch.uint32, 7),
        (torch.uint64, 7),
        (torch.float32, 4),
        (torch.float64, 4),
        (torch.float16, 3),
        (torch.bfloat16, 3),
    ],
    ids=name,
)
def test_atomics_update_memory_and_return_the_old_value(device, dtype, kinds):
    names = tuple(ATOMICS)[:kinds]

    @tegula.jit
    def kernel(memory, values, old):
        i = tl.arange(0, 40)
        for row, kind in enumerate(names):
            atomic = getattr(tl, "atomic_" + kind)
            before = atomic(memory + row * 40 + i, tl.load(values + i), mask=i < 33)
            tl.store(old + row * 40 + i, before, mask=i < 33)
        last = len(names) * 40 + i
        tl.store(old + last, tl.atomic_cas(memory + last, 2, tl.load(values + i)))

    start, values = whole(kinds + 1, 40, dtype=dtype), whole(40, dtype=dtype, seed=1)
    memory, old = start.to(device, copy=True), start.to(device, copy=True)
    old[:, :33] = blank(device, dtype=dtype)
    kernel[(1,)](memory, values.to(device), old, num_warps=2)
    wanted, new = start.to(torch.int64, copy=True), values.long()
    for row, kind in enumerate(names):
        wanted[row, :33] = ATOMICS[kind](wanted[row], new)[:33]
    wanted[-1] = torch.where(wanted[-1] == 2, new, wanted[-1])
    same(memory, wanted.to(dtype))
    same(old, start)


@pytest.mark.parametrize("kind", ["and", "or", "xor"])
@pytest.mark.parametrize(
    ("dtype", "bits"), [(torch.float32, torch.int32), (torch.float64, torch.int64)], ids=name
)
def test_bitwise_atomics_take_the_bits_of_floats(device, kind, dtype, bits):
    @tegula.jit
    def kernel(memory, values):
        i = tl.arange(0, 40)
        tl.store(values + i, getattr(tl, "atomic_" + kind)(memory + i, tl.load(values + i)))

    start, new = whole(40, dtype=dtype), whole(40, dtype=dtype, seed=1)
    memory, values = start.to(device, copy=True), new.to(device, copy=True)
    kernel[(1,)](memory, values)
    same(memory.view(bits), ATOMICS[kind](start.view(bits), new.view(bits)))
    same(values, start)


def test_a_lock_serializes_programs_under_every_ordering(device):
    @tegula.jit
    def kernel(lock, total, counts):
        while tl.atomic_cas(lock, 0, 1, sem="acquire") == 1:
            pass
        i = tl.arange(0, 50)
        tl.store(total + i, tl.load(total + i) + i)
        tl.atomic_xchg(lock, 0, sem="release")
        for sem in ("relaxed", "acquire", "release", "acq_rel"):
            for scope in ("gpu", "sys"):
                tl.atomic_add(counts + i % 2, 1, sem=sem, scope=scope)
        tl.atomic_add(counts + 2 + tl.program_id(0), 1, scope="cta")

    lock, total, counts = (torch.zeros(n, dtype=torch.int32, device=device) for n in (1, 50, 8))
    kernel[(6,)](lock, total, counts)
    same(total, 6 * torch.arange(50).int())
    same(counts, torch.tensor([6 * 8 * 25] * 2 + [1] * 6).int())


def test_print_and_assert(device, capfd):
    @tegula.jit
    def kernel(x):
        value = tl.load(x + tl.arange(0, 2))
        print("100% of", value)
        tl.device_assert(value != 8, "no eights", mask=value > 7)
        assert tl.sum(value) > 0

    kernel[(1,)](torch.tensor([-123, 456]).int().to(device), debug=True)
    if device == "cuda":
        torch.cuda.synchronize()
        return  # A failed assertion would end the use of the GPU for this process.
    assert capfd.readouterr().out == "100% of [-123  456]\n"
    with pytest.raises(tegula.KernelError, match="no eights"):
        kernel[(1,)](torch.tensor([8, 1]).int())
    with pytest.raises(tegula.KernelError, match=r"tl.sum\(value\) > 0"):
        kernel[(1,)](torch.tensor([-5, 1]).int(), debug=True)


def test_all_threads_agree_on_the_clock_and_on_volatile_loads(device):
    @tegula.jit
    def kernel(counter, out):
        if tl.program_id(0) % 2 == 0:
            for _ in range(200):
                tl.atomic_add(counter, 1, sem="relaxed")
        else:
            row = out + tl.program_id(0) * 256 + tl.arange(0, 256)
            tl.store(row - 256, tl.extra.cuda.globaltimer())
            tl.store(row, tl.load(counter, volatile=True))

    out = blank(device, 8, 256, dtype=torch.int64)
    kernel[(8,)](torch.zeros(1, dtype=torch.int64, device=device), out, num_warps=8)
    same(out, out[:, :1].cpu().expand(8, 256))
