"""Work that moves between the iterations of a warp-specialized loop, at every trip count."""

import pytest
import torch

import tegula
import tegula.language as tl

INT_MAX = 2**31 - 1
# The last ones end where the next index would wrap.
RANGES = [(0, 0), (5, -70), (0, 1), (0, 128), (-3, 300), (INT_MAX - 9, INT_MAX)]
RANGES += [(INT_MAX - 100, INT_MAX)]


def whole_numbers(*shape, device):
    return torch.randint(-1, 2, shape, device=device).half()


@tegula.jit(do_not_specialize=["start", "end"])
def chain(q_ptr, k_ptr, v_ptr, out_ptr, start, end, RESCALE: tl.constexpr):
    tile = tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64)[None, :]
    k = tl.make_tensor_descriptor(k_ptr, [320, 64], [64, 1], [64, 64])
    v = tl.make_tensor_descriptor(v_ptr, [320, 64], [64, 1], [64, 64])
    q, total = tl.load(q_ptr + tile), tl.full([128, 64], 3.0, tl.float32)
    for i in tl.range(start, end, 64, warp_specialize=True):
        scores = tl.dot(q, k.load([i - start, 0]).T)
        if RESCALE:
            total *= tl.where(tl.max(scores, 1) > 12, -1.0, 1.0)[:, None]
        total = tl.dot(scores.to(tl.float16), v.load([i - start, 0]), total)
    tl.store(out_ptr + tile, total)


@pytest.mark.parametrize("rescale", [False, True])
@pytest.mark.parametrize("stages", [1, 2, 3])
def test_a_delayed_dot(device, target, decided, rescale, stages):
    q, k, v = (whole_numbers(rows, 64, device=device) for rows in (128, 320, 320))
    for start, end in RANGES:
        want = torch.full((128, 64), 3.0, device=device, dtype=torch.float64)
        for row in range(0, end - start, 64):
            scores = q.double() @ k[row : row + 64].double().T
            if rescale:
                want *= torch.where(scores.amax(1, keepdim=True) > 12, -1, 1)
            want += scores @ v[row : row + 64].double()
        out = torch.empty(128, 64, device=device)
        compiled = chain[(1,)](q, k, v, out, start, end, rescale, num_warps=8, num_stages=stages)
        assert torch.equal(out.double(), want), (start, end)
    assert decided(compiled, "dot-delayed") == (target == "sm_90a" and stages > 1)


@tegula.jit(do_not_specialize=["start", "end"])
def scaled(a_ptr, b_ptr, scales_ptr, out_ptr, start, end, UPDATE: tl.constexpr):
    rows = tl.arange(0, 128)
    tile = rows[:, None] * 64 + tl.arange(0, 64)[None, :]
    b = tl.make_tensor_descriptor(b_ptr, [320, 64], [64, 1], [64, 64])
    a, total = tl.load(a_ptr + tile), tl.zeros([128, 64], tl.float32)
    for i in tl.range(start, end, 64, warp_specialize=True):
        total += tl.dot(a * tl.load(scales_ptr + rows)[:, None], b.load([i - start, 0]))
        scales_ptr += 128
        if UPDATE:
            tl.store(scales_ptr + rows, 2.0, i - start < end - start - 64)
    tl.store(out_ptr + tile, total)


@pytest.mark.parametrize("update", [False, True])
def test_a_carried_load_reads_nothing_more_and_nothing_stale(device, target, decided, update):
    a, b = whole_numbers(128, 64, device=device), whole_numbers(320, 64, device=device)
    for start, end in RANGES:
        trips = len(range(start, end, 64))
        scales, out = whole_numbers(trips, 128, device=device), torch.empty(128, 64, device=device)
        compiled = scaled[(1,)](a, b, scales, out, start, end, update, num_warps=8)
        blocks = b.view(5, 64, 64)[:trips].double()
        assert torch.equal(out.double(), ((a.double() * scales[..., None]) @ blocks).sum(0))
        assert not update or (scales[1:] == 2).all()
    assert decided(compiled, "register-prefetch") == (target == "sm_90a" and not update)


@tegula.jit
def counting(a_ptr, b_ptr, old_ptr, new_ptr, out_ptr, n):
    rows = tl.arange(0, 128)
    tile = rows[:, None] * 64 + tl.arange(0, 64)[None, :]
    b = tl.make_tensor_descriptor(b_ptr, [320, 64], [64, 1], [64, 64])
    a, total = tl.load(a_ptr + tile), tl.zeros([128, 64], tl.float32)
    for i in tl.range(n, warp_specialize=True):
        product = tl.dot(a, b.load([i * 64, 0]))
        count = tl.load(old_ptr + rows)
        total += product * count[:, None]
        tl.store(new_ptr + rows, count + 1)
    tl.store(out_ptr + tile, total)


def test_a_state_that_is_updated_in_place_is_not_carried(device, decided):
    a, b = whole_numbers(128, 64, device=device), whole_numbers(320, 64, device=device)
    counts, out = torch.zeros(128, device=device), torch.empty(128, 64, device=device)
    compiled = counting[(1,)](a, b, counts, counts, out, 4, num_warps=8)
    assert not decided(compiled, "register-prefetch")
    assert (counts == 4).all()


@tegula.jit
def attend(
    q_ptr, k_ptr, v_ptr, out_ptr, n, ROWS: tl.constexpr, D: tl.constexpr, SEED: tl.constexpr
):
    q = tl.make_tensor_descriptor(q_ptr, [n, D], [D, 1], [ROWS, D]).load([0, 0])
    k = tl.make_tensor_descriptor(k_ptr, [n, D], [D, 1], [64, D])
    v = tl.make_tensor_descriptor(v_ptr, [n, D], [D, 1], [64, D])
    total = tl.zeros([ROWS, D], tl.float32)
    for j in tl.range(0, n, 64, warp_specialize=True):
        p = tl.exp2(tl.dot(q, k.load([j, 0]).T))
        if SEED is not None:
            places = tl.arange(0, ROWS)[:, None] * n + j + tl.arange(0, 64)[None, :]
            p = tl.where(tl.rand(SEED, places) > 0.1, p, 0.0)
        total = tl.dot(p.to(tl.float16), v.load([j, 0]), total)
    tl.make_tensor_descriptor(out_ptr, [n, D], [D, 1], [ROWS, D]).store(
        [0, 0], total.to(tl.float16)
    )


@pytest.mark.parametrize(
    ("rows", "head", "seed", "is_delayed"),
    [(128, 256, None, True), (128, 128, 7, False), (192, 128, None, False)],
)
@pytest.mark.slow
def test_a_dot_is_not_delayed_at_the_price_of_spills(decided, rows, head, seed, is_delayed):
    options = {"grid": (1,), "target": "sm_90a", "num_warps": 8, "num_stages": 2}
    compiled = attend.warmup(*[tl.float16] * 4, 4096, rows, head, seed, **options)
    assert decided(compiled, "dot-delayed") == is_delayed
    assert compiled.n_spills == 0


@tegula.jit
def product(a_ptr, b_ptr, out_ptr, M: tl.constexpr, N: tl.constexpr):
    a = tl.make_tensor_descriptor(a_ptr, [M, 96], [96, 1], [M, 32])
    b = tl.make_tensor_descriptor(b_ptr, [N, 96], [96, 1], [N, 32])
    total = tl.zeros([M, N], tl.float32)
    for k in tl.range(0, 96, 32, num_stages=2, warp_specialize=True):
        total = tl.dot(a.load([0, k]), b.load([0, k]).T, total)
    tl.make_tensor_descriptor(out_ptr, [M, N], [N, 1], [M, N]).store([0, 0], total.to(tl.float16))


@pytest.mark.parametrize(
    ("m", "n", "warps", "has_producer"),
    [(64, 256, 4, True), (64, 208, 4, True), (256, 128, 16, True), (256, 144, 16, False)],
)
def test_producer_warps_leave_a_wide_dot_its_registers(
    device, target, decided, m, n, warps, has_producer
):
    a, b = whole_numbers(m, 96, device=device), whole_numbers(n, 96, device=device)
    out = a.new_empty(m, n)
    compiled = product[(1,)](a, b, out, m, n, num_warps=warps)
    assert torch.equal(out.float(), a.float() @ b.float().T)
    if target == "sm_90a":
        assert compiled.asm["cubin"]
        assert decided(compiled, "pipelined", by="producers") == has_producer


@tegula.jit(do_not_specialize=["tiles", "chunks"])
def layer(x_ptr, w_ptr, out_ptr, tiles, chunks, STAGES: tl.constexpr, IS_LATE: tl.constexpr):
    """A tile of x takes as many bytes as two chunks of the weights, which share a slot."""
    x = tl.make_tensor_descriptor(x_ptr, [512, 64], [64, 1], [128, 64])
    w = tl.make_tensor_descriptor(w_ptr, [384, 64], [64, 1], [64, 64])
    for tile in tl.range(tiles, num_stages=1, warp_specialize=True):
        rows = -x.load([tile * 128, 0])
        other, total = x.load([384, 0]), tl.zeros([128, 64], tl.float32)
        if not IS_LATE:
            total += other
        for chunk in tl.range(chunks, num_stages=STAGES):
            first, second = w.load([chunk * 128, 0]), w.load([chunk * 128 + 64, 0])
            total += tl.maximum(tl.dot(rows, first), tl.dot(rows, second))
        if IS_LATE:
            total += other
        at = tile * 128 + tl.arange(0, 128)[:, None]
        tl.store(out_ptr + at * 64 + tl.arange(0, 64)[None, :], total)


@pytest.mark.parametrize(
    ("stages", "is_late", "slots"), [(2, False, {"4"}), (13, False, {"13"}), (2, True, set())]
)
def test_loads_of_one_size_share_a_queue(device, target, stages, is_late, slots):
    """A pool gives up the slots that do not fit, and needs its loads to be used in order."""
    x, w = whole_numbers(4, 128, 64, device=device), whole_numbers(3, 2, 64, 64, device=device)
    stages = stages if target == "sm_90a" else 2
    for tiles, chunks in [(0, 1), (3, 0), (3, 3)]:
        out = torch.empty(3, 128, 64, device=device)
        compiled = layer[(1,)](x, w, out, tiles, chunks, stages, is_late, num_warps=8)
        products = -x[:tiles, None, None].double() @ w[:chunks].double()
        assert torch.equal(out[:tiles].double(), products.amax(2).sum(1) + x[3])
    pooled = {each.fields["buffers"] for each in compiled.remarks if each.id == "pooled"}
    assert pooled == (slots if target == "sm_90a" else set())


@tegula.jit
def gated(a_ptr, b_ptr, gates, out_ptr, steps):
    a = tl.make_tensor_descriptor(a_ptr, [64, 16], [16, 1], [64, 16])
    b = tl.make_tensor_descriptor(b_ptr, [steps * 16, 16], [16, 1], [16, 16])
    total = tl.zeros([64, 16], tl.float32)
    for step in tl.range(steps, warp_specialize=True):
        is_open = tl.sum(tl.load(gates + step * 512 + tl.arange(0, 512))) >= 1.0
        if is_open:
            total = tl.dot(a.load([0, 0]), b.load([step * 16, 0]), total)
        tl.store(out_ptr + 1024 + step, is_open)
    tl.store(out_ptr + tl.arange(0, 64)[:, None] * 16 + tl.arange(0, 16)[None, :], total)


def test_loads_follow_a_branch_that_the_last_bit_of_a_sum_decides(device):
    """Producer warps would add in another order, and then load for other trips."""
    gates = torch.rand(32, 512, generator=torch.Generator().manual_seed(0)).softmax(1)
    a, b = whole_numbers(64, 16, device=device), whole_numbers(32, 16, 16, device=device)
    out = torch.empty(1024 + 32, device=device)
    gated[(1,)](a, b, gates.to(device), out, 32)
    is_open = out[1024:].bool()
    assert 0 < is_open.sum() < 32
    assert torch.equal(out[:1024].view(64, 16), a.float() @ b[is_open].float().sum(0))
