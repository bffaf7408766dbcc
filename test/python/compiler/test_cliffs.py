"""Small forms of other projects' kernels that were slow, each with what made it so."""

import re

import pytest
import torch
from ptx_loops import find_loops

import tegula
import tegula.language as tl


@tegula.jit(do_not_specialize=["divisor"])
def divide_by_one_number(x, out, divisor, N: tl.constexpr, TYPE: tl.constexpr):
    i = tl.arange(0, N)
    dividends, divisor = tl.load(x + i).to(TYPE), divisor.to(TYPE)
    tl.store(out + i, dividends // divisor)
    tl.store(out + N + i, dividends % divisor)


@pytest.mark.parametrize("signed", [True, False])
def test_a_shared_divisor_is_inverted_once_and_exactly(device, signed):
    ends = [0, 1, 2, 3, 7, 65535, 65536, 2**30, 2**31 - 1, -(2**31), -(2**31) + 1, -7, -2, -1]
    x = torch.randint(-(2**31), 2**31, (256,), generator=torch.Generator().manual_seed(0))
    x[: len(ends)] = torch.tensor(ends)
    given, out = x.to(device, torch.int32), torch.empty(2, 256, dtype=torch.int32, device=device)
    for divisor in ends[1:]:
        type = tl.int32 if signed else tl.uint32
        compiled = divide_by_one_number[(1,)](given, out, divisor, 256, type, num_warps=1)
        n, d = (x, divisor) if signed else (x % 2**32, divisor % 2**32)
        quotient = n.div(d, rounding_mode="trunc")
        assert torch.equal(out.cpu(), torch.stack([quotient, n - quotient * d]).int())
    assert len(re.findall(r"\b(?:div|rem)\.[su]32", compiled.asm["ptx"])) == 1


@tegula.jit
def grouped_sum(x, scales, out, n, group):
    i, total = tl.arange(0, 128), tl.zeros((128,), tl.float32)
    for k in range(n):
        total += tl.load(x + k * 128 + i) * tl.load(scales + k // group)
    tl.store(out + i, total)


def test_no_division_stays_in_a_loop_that_keeps_its_divisor(device):
    x, out = torch.ones(7, 128, device=device), torch.empty(128, device=device)
    compiled = grouped_sum[(1,)](x, torch.tensor([1.0, 10, 100], device=device), out, 7, 3)
    assert (out == 133).all()
    assert not any("div." in loop for loop in find_loops(compiled.asm["ptx"]))


@tegula.jit
def sum_and_difference(x, y, sums, differences):
    i = tl.arange(0, 1536)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(sums + i, a + b)
    tl.store(differences + i, a - b)


@pytest.mark.parametrize("overlaps", [False, True])
def test_stores_to_separate_tensors_take_turns(device, overlaps):
    x, y = torch.arange(3072.0, device=device).view(2, -1)
    sums = torch.empty_like(x)
    differences = sums if overlaps else torch.empty_like(x)
    compiled = sum_and_difference[(1,)](x, y, sums, differences)
    assert torch.equal(differences, x - y) and (overlaps or torch.equal(sums, x + y))
    bases = re.findall(r"st\.global\S*\s+\[(%\w+)", compiled.asm["ptx"])
    assert len(bases) == 6 and (bases[0] != bases[1]) != overlaps


@tegula.jit
def sum_and_place(x, out, N: tl.constexpr):
    row = tl.load(x + tl.arange(0, N))
    tl.store(out, tl.sum(row))
    tl.store(out + 1, tl.argmax(row, 0))


@pytest.mark.parametrize("warps", [16, 32])
def test_the_lanes_share_out_the_sums_of_many_warps(device, warps):
    x = torch.randint(100, (4096,), generator=torch.Generator().manual_seed(0)).to(device).float()
    out = torch.empty(2, device=device)
    compiled = sum_and_place[(1,)](x, out, 4096, num_warps=warps)
    assert out.tolist() == [x.sum(), (x == 99).nonzero()[0, 0]]
    # A thread that read every warp's result would need this many loads of whole vectors.
    assert 0 < compiled.asm["ptx"].count("ld.shared") < 3 * warps // 4


@tegula.jit
def scale_and_sum(x, out, sums, N: tl.constexpr):
    i = tl.arange(0, N)
    row = tl.load(x + i)
    total = tl.sum(row * row)
    tl.store(out + i, 2 * row)
    tl.store(sums, total)


def test_a_large_tile_is_stored_before_a_sum_that_it_does_not_need(device):
    x = torch.ones(4096, device=device)
    out, sums = torch.empty_like(x), x.new_empty(1)
    ptx = scale_and_sum[(1,)](x, out, sums, 4096).asm["ptx"]
    assert (out == 2).all() and sums == 4096
    assert ptx.rindex("st.global.v4") < ptx.index("shfl")


@tegula.jit
def add_rows(x, total, seen, WATCHES: tl.constexpr):
    i = tl.arange(0, 128)
    old = tl.atomic_add(total + i, tl.load(x + i))
    if WATCHES:
        tl.store(seen + i, old)


@pytest.mark.parametrize("watches", [False, True])
def test_an_atomic_acquires_only_if_a_program_could_tell(watches):
    ptx = add_rows.warmup(tl.float32, tl.float32, tl.float32, watches).asm["ptx"]
    assert ("atom.acq_rel" if watches else "red.release") in ptx


@tegula.jit
def two_passes(x, out, TRIPS: tl.constexpr, BLOCK: tl.constexpr, PASSES: tl.constexpr):
    first, i = tl.program_id(0) * TRIPS, tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for _ in tl.static_range(PASSES):
        for trip in range(first, first + TRIPS):
            total = total * total + tl.load(x + trip * BLOCK + i)
    tl.store(out + i, total)


@pytest.mark.parametrize(
    ("trips", "block", "passes", "pipelined"),
    [(2, 1024, 2, False), (32, 1024, 2, True), (4, 16384, 1, False)],
)
def test_a_stream_gets_a_ring_unless_l1_or_its_size_hides_latency(
    decided, trips, block, passes, pipelined
):
    compiled = two_passes.warmup(tl.float32, tl.float32, trips, block, passes, num_warps=8)
    assert decided(compiled, "pipelined") == pipelined


@tegula.jit
def gathered_product(a, b, rows, out, TRIPS: tl.constexpr, GATHERS: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    picked, total = tl.load(rows + i) if GATHERS else i, tl.zeros((64, 64), tl.float32)
    for first in range(0, 32 * TRIPS, 32):
        left = tl.load(a + picked[:, None] * 32 * TRIPS + first + k[None, :])
        total = tl.dot(left, tl.load(b + (first + k[:, None]) * 64 + i[None, :]), total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


@pytest.mark.parametrize("gathers", [False, True])
def test_a_short_loop_has_memory_for_its_trips_alone(device, target, decided, gathers):
    a, b = torch.randint(3, (2, 64, 64), generator=torch.Generator().manual_seed(0)).to(device)
    rows, out = torch.arange(64, device=device).int(), torch.empty(64, 64, device=device)
    compiled = gathered_product[(1,)](a.half(), b.half(), rows, out, 2, gathers, num_stages=5)
    assert torch.equal(out, a.float() @ b.float())
    assert compiled.metadata.shared < 4 * 8192
    # Beside a gather, a small block is cheaper to copy than to describe.
    assert decided(compiled, "tma") == (target == "sm_90a" and not gathers)


@tegula.jit
def exact_product(a, b, out):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    tl.store(out + tile, tl.dot(tl.load(a + tile).T, tl.load(b + tile), input_precision="ieee"))


def test_fma_reads_a_transposed_operand_in_vectors(device):
    a, b = (
        torch.randint(9, (2, 64, 64), generator=torch.Generator().manual_seed(0)).to(device) * 1.0
    )
    out = torch.empty_like(a)
    ptx = exact_product[(1,)](a, b, out).asm["ptx"]
    assert torch.equal(out, a.T @ b)
    assert "ld.shared.v4" in ptx and not re.search(r"ld\.shared\.[bf]32", ptx)


@tegula.jit
def streamed_product(a, b, out, n):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    tile = i[:, None] * 64 + i[None, :]
    for block in range(n):
        left = tl.load(a + block * 4096 + tile, eviction_policy="evict_first")
        total = tl.dot(left, tl.load(b + block * 4096 + tile), total)
    tl.store(out + tile, total)


def test_tma_keeps_a_loads_eviction_policy(device, target):
    a, out = torch.ones(3, 64, 64, device=device).half(), torch.empty(64, 64, device=device)
    ptx = streamed_product[(1,)](a, a, out, 3).asm["ptx"]
    assert (out == 192).all()
    hinted = {"cache_hint" in copy for copy in re.findall(r"cp\.async\.bulk\.tensor\S*", ptx)}
    assert hinted == ({False, True} if target == "sm_90a" else set())


@tegula.jit
def kept_product(a, out, n):
    rows, results = [
        tl.make_tensor_descriptor(ptr, [64 * n, 64], [64, 1], [64, 64]) for ptr in (a, out)
    ]
    for block in range(n):
        tile = rows.load([block * 64, 0])
        results.store([block * 64, 0], tl.dot(tile, tile), eviction_policy="evict_last")


def test_a_descriptors_store_keeps_its_eviction_policy(device):
    a, out = torch.ones(3, 64, 64, device=device).half(), torch.empty(3, 64, 64, device=device)
    ptx = kept_product[(1,)](a, out, 3).asm["ptx"]
    assert (out == 64).all()
    stores = re.findall(r"cp\.async\.bulk\.tensor\S*global\.shared\S*|st\.global\S*", ptx)
    assert "evict_last" in ptx
    assert {"cache_hint" in store or "evict_last" in store for store in stores} == {True}


@tegula.jit
def widen_twice(x, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i).to(tl.float16).to(tl.bfloat16))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_bytes_reach_bfloat16_without_fp32_by_way_of_fp16_too(device, dtype):
    x = torch.arange(256, device=device).to(dtype)
    out = torch.empty(256, dtype=torch.bfloat16, device=device)
    ptx = widen_twice[(1,)](x, out).asm["ptx"]
    assert torch.equal(out, x.bfloat16()) and "f32" not in ptx


@tegula.jit
def widen(x, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i).to(tl.bfloat16))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_fp8_reaches_bfloat16_without_fp32(device, dtype):
    x = torch.arange(256).to(torch.uint8).view(dtype)
    out, nan = torch.empty(256, dtype=torch.bfloat16, device=device), x.float().isnan()
    assert "f32" not in widen[(1,)](x.to(device), out, num_warps=1).asm["ptx"]
    assert torch.equal(out.cpu().isnan(), nan)
    assert torch.equal(out.cpu().view(torch.int16)[~nan], x.bfloat16().view(torch.int16)[~nan])


@tegula.jit
def narrow_and_transpose(x, out):
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    tl.store(out + i + j * 128, tl.load(x + i * 128 + j).to(tl.int8))


def test_bytes_are_transposed_by_words(device):
    x = torch.arange(128 * 128, device=device).view(128, 128) % 101
    out = torch.empty(128, 128, dtype=torch.int8, device=device)
    ptx = narrow_and_transpose[(1,)](x.half(), out, num_warps=8).asm["ptx"]
    assert torch.equal(out.long(), x.T) and not re.search(r"\.shared\S*\.[bu]8", ptx)


@tegula.jit
def sum_through_table(table, out, n):
    first = tl.load(table).to(tl.pointer_type(tl.float16))
    second = tl.load(table + 1).to(tl.pointer_type(tl.float16))
    i, total = tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    for start in range(0, n, 1024):
        total += tl.load(first + start + i) * tl.load(second + start + i)
    tl.store(out + i, total)


@pytest.mark.parametrize("skipped", [0, 1])
def test_pointers_from_a_table_get_vectors_if_they_are_aligned(device, decided, skipped):
    x, out = (torch.arange(4200, device=device) % 7).half(), torch.empty(1024, device=device)
    first, second = x[:2048], x[2048 + skipped : 4096 + skipped]
    table = torch.tensor([first.data_ptr(), second.data_ptr()], device=device)
    compiled = sum_through_table[(1,)](table, out, 2048)
    assert torch.equal(out, (first * second).view(2, -1).sum(0).float())
    assert decided(compiled, "versioned") and not decided(compiled, "access-width", bytes=2)


@tegula.jit
def place_of_largest(x, out):
    tl.store(out, tl.argmax(tl.load(x + tl.arange(0, 256)), 0))


def test_argmax_finds_its_index_by_one_instruction(device):
    x = (torch.arange(256, device=device) % 100).float()
    out = torch.empty(1, dtype=torch.int32, device=device)
    ptx = place_of_largest[(1,)](x, out, num_warps=1).asm["ptx"]
    assert out == 99 and "redux.sync.min" in ptx


@tegula.jit
def widened_product(a, b, out, PRECISION: tl.constexpr):
    tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    left, right = tl.load(a + tile).to(tl.float32), tl.load(b + tile).to(tl.float32)
    tl.store(out + tile, tl.dot(left, right.T, input_precision=PRECISION))


@pytest.mark.parametrize(
    ("right", "precision", "operands"),
    [
        (torch.bfloat16, "tf32", {"bf16"}),
        (torch.half, "tf32", {"tf32"}),
        (torch.bfloat16, "ieee", set()),
    ],
)
def test_widened_operands_are_multiplied_as_they_were(device, right, precision, operands):
    a, b = torch.randint(-99, 99, (2, 32, 32), generator=torch.Generator().manual_seed(0)).float()
    out = torch.empty(32, 32, device=device)
    # The factor is beyond fp16's range.
    left = (a * 2.0**40).to(device, torch.bfloat16)
    compiled = widened_product[(1,)](left, b.to(device, right), out, precision)
    assert torch.equal(out.cpu(), a @ b.T * 2.0**40)
    assert set(re.findall(r"mma\.sync\S*\.f32\.(\w+)\.", compiled.asm["ptx"])) == operands


@tegula.jit
def order_neighbours(x, values, places):
    """Some steps of a sorting network, which finds each partner by a sum over the pair."""
    i = tl.arange(0, 1024)
    value, place = tl.load(x + i), i
    for step in tl.static_range(4):
        shape: tl.constexpr = (512 >> step, 2, 1 << step)
        is_right = tl.arange(0, 2)[None, :, None]
        left = tl.sum(value.reshape(shape) * (1 - is_right), 1, keep_dims=True)
        right = tl.sum(value.reshape(shape) * is_right, 1, keep_dims=True)
        both = tl.xor_sum(place.reshape(shape), 1, keep_dims=True)
        left, right = (
            left.broadcast_to(shape).reshape(1024),
            right.broadcast_to(shape).reshape(1024),
        )
        value ^= tl.where(left > right, left ^ right, 0)
        place ^= tl.where(left > right, both.broadcast_to(shape).reshape(1024), 0)
    tl.store(values + i, value)
    tl.store(places + i, place)


def test_a_sorting_network_keeps_one_layout(device):
    x = torch.randperm(1024, generator=torch.Generator().manual_seed(0)).int().to(device)
    values, places = torch.empty_like(x), torch.empty(1024, dtype=torch.int64, device=device)
    compiled = order_neighbours[(1,)](x, values, places, num_warps=2)
    assert torch.equal(values, x[places])
    assert torch.equal(values[::16], x.view(-1, 16).amin(1))
    assert compiled.asm["gpu"].count("convert_layout") <= 2


@tegula.jit
def thin_product(a, b, out, depth):
    i, k = tl.arange(0, 16), tl.arange(0, 128)
    total = tl.load(out + i[:, None] * 16 + i[None, :])
    for first in range(0, depth, 128):
        at = i[:, None] * depth + first + k[None, :]
        total = tl.dot(tl.load(a + at), tl.load(b + at).T, total)
    tl.store(out + i[:, None] * 16 + i[None, :], total)


def test_warps_divide_the_depth_of_a_small_dot(device, decided):
    for depth in (0, 128, 384):
        a, b = torch.randint(-3, 4, (2, 16, depth), device=device).half()
        out = torch.ones(16, 16, device=device)
        compiled = thin_product[(1,)](a, b, out, depth, num_stages=2)
        assert torch.equal(out, a.float() @ b.float().T + 1)
    assert decided(compiled, "split-depth", parts=4)
    # Both slots are on their way while the loop waits.
    assert "cp.async.wait_group \t1" in compiled.asm["ptx"]


@tegula.jit
def transpose_block(x, out, WIDTH: tl.constexpr):
    i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tl.store(out + i + j * WIDTH, tl.load(x + i * 512 + j))


@pytest.mark.parametrize("width", [512, 197])
def test_a_transpose_of_halves_writes_whole_sectors(device, decided, width):
    x = (torch.arange(32 * 512, device=device) % 1999).half().view(32, 512)
    out = torch.empty(32, width, dtype=torch.half, device=device)
    compiled = transpose_block[(1,)](x, out, width)
    assert torch.equal(out[:, :32], x[:, :32].T)
    assert "st.global.v4" in compiled.asm["ptx"] or decided(compiled, "layout-conversion")


@tegula.jit
def hadamard(x, out):
    i = tl.arange(0, 1024)
    row = tl.load(x + i)
    for stage in tl.static_range(10):
        a, b = row.reshape(1 << stage, 2, 512 >> stage).permute(0, 2, 1).split()
        row = tl.join(a + b, a - b).permute(0, 2, 1).reshape(1024)
    tl.store(out + i, row)


def test_a_butterfly_converts_at_most_once_in_each_stage(device):
    x = torch.randint(-9, 9, (1024,), generator=torch.Generator().manual_seed(0)).float()
    out, matrix = torch.empty(1024, device=device), torch.ones(1, 1)
    compiled = hadamard[(1,)](x.to(device), out)
    for _ in range(10):
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1], [1, -1]]))
    assert torch.equal(out.cpu(), matrix @ x)
    assert len(re.findall(r"\bbar(?:rier)?\.sync", compiled.asm["ptx"])) <= 10


@tegula.jit
def crop(x, out, width, stride, first):
    i = first + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    row = i // width
    tl.store(out + i - first, tl.load(x + row * stride + (i - row * width)))


@pytest.mark.parametrize("first", [0, -512])
def test_a_remainder_that_is_written_out_keeps_its_vectors(device, first):
    x, out = torch.arange(8192.0, device=device), torch.empty(1024, device=device)
    ptx = crop[(1,)](x[4096:], out, 48, 64, first).asm["ptx"]
    i = torch.arange(first, first + 1024, device=device)
    assert torch.equal(out, 4096.0 + i.div(48, rounding_mode="trunc") * 64 + i.fmod(48))
    assert first or "ld.global.v4" in ptx


@tegula.jit
def take_zero_point(words, out):
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, 8)[None, :]
    weights, zero = tl.load(words + i) >> 4 * j & 15, tl.load(words + 128 + i) & 15
    tl.store(out + i * 8 + j, (weights - zero).to(out.dtype.element_ty))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_zero_point_takes_in_the_floats_exponent(device, dtype):
    words = torch.randint(-(2**31), 2**31, (2, 128, 1), dtype=torch.int32, device=device)
    out = torch.empty(128, 8, dtype=dtype, device=device)
    compiled = take_zero_point[(1,)](words, out)
    weights = words[0] >> 4 * torch.arange(8, device=device) & 15
    assert torch.equal(out, (weights - (words[1] & 15)).to(dtype))
    assert "xor" not in compiled.asm["ptx"] and "cvt.rn" not in compiled.asm["ptx"]
