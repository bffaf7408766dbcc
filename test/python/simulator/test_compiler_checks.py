"""Each check of TEGULA_CHECK=compiler: a kernel passes, and fails without one of its ops."""

import numpy as np
import pytest
from thread_code import SHARED, Failure, Kernel, aligned, run

import tegula
import tegula.language as tl


@pytest.fixture(autouse=True)
def _checks(monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK", "compiler")


def expect(k, fault, without=None):
    memory = aligned(np.zeros(4096, np.float32))
    if without:
        k.run(memory)
    with pytest.raises(Failure, match=fault):
        k.run(memory, without=without)


def exchange(k, distance):
    """Each thread stores a word. Returns a function that loads a partner's."""
    k.store("%tid", "%smem", "%tid", 4)
    return lambda: k.load("%smem", k.op("xor", "%tid", distance), 4)


def test_read_after_write():
    k = Kernel("x", threads=64, shared=256)
    k.store("%tid", "%smem", "%tid", 4)
    k.do("nvvm.barrier")
    k.load("%smem", 0)
    expect(k, "shared-race: .*load at offset 0 .* store of thread 0", without="nvvm.barrier")


def test_write_after_read():
    k = Kernel("x", threads=64, shared=256)
    read = exchange(k, 32)
    k.do("nvvm.barrier")
    read()
    k.do("nvvm.barrier // second")
    k.store("%tid", "%smem", "%tid", 4)
    expect(k, "shared-race", without="second")


def test_equal_stores_race():
    k = Kernel("x", shared=4)
    k.store(k.constant(1), "%smem")
    expect(k, "shared-race: .*store .* races with the store")


def test_neighbouring_bytes_do_not_race():
    k = Kernel("x", shared=32)
    k.store(k.constant(1, "i8"), "%smem", "%tid", type="i8")
    k.load("%smem", "%tid", type="i8")
    k.do("nvvm.barrier")
    k.load("%smem", 0)
    expect(k, "uninitialized|shared-race", without="nvvm.barrier")


@pytest.mark.parametrize("distance", [1, 32])
def test_warp_barrier_orders_one_warp(distance):
    k = Kernel("x", threads=64, shared=256)
    read = exchange(k, distance)
    k.do(f"nvvm.bar.warp.sync {k.constant(-1)} : i32")
    read()
    expect(k, "shared-race|uninitialized", without="warp.sync" if distance == 1 else None)


@pytest.mark.parametrize("distance", [32, 64])
def test_named_barrier_orders_its_warps(distance):
    k = Kernel("x", threads=128, shared=512)
    read = exchange(k, distance)
    half = k.op("add", k.op("udiv", "%tid", 64), 1)
    k.do(f"nvvm.barrier id = {half} number_of_threads = {k.constant(64)}")
    read()
    expect(k, "shared-race|uninitialized", without="nvvm.barrier" if distance == 32 else None)


def test_shared_atomics_race_only_with_plain_accesses():
    k = Kernel("x", shared=128)
    k.store("%tid", "%smem", "%tid", 4)
    k.do("nvvm.barrier")
    k.do(f"thread.atomic add relaxed cta %smem[%tid] : {SHARED}, i32")
    k.do("nvvm.barrier // second")
    k.load("%smem", 0)
    expect(k, "shared-race", without="second")


def test_reading_what_was_never_written():
    k = Kernel("x", shared=128)
    exchange(k, 0)()
    expect(k, "uninitialized: .*offset 0 .* never written", without="llvm.store")


def test_shared_bounds_and_alignment():
    k = Kernel("x", shared=124)
    exchange(k, 0)
    expect(k, "out-of-bounds: .*offset 124 of shared memory")
    k = Kernel("x", shared=256)
    k.store("%tid", "%smem", "%tid", 6)
    expect(k, "misaligned: .*offset 6 of shared memory")


def test_write_through_an_argument_marked_as_read():
    k = Kernel("x")
    k.store("%tid", "%x", "%tid", 4)
    k.parameters[0] = k.parameters[0].replace(", tile.written", "")
    expect(k, "undeclared-write: .*'x'")


def staged_product(second_wait=1):
    """Copies an operand in, multiplies it twice, uses the first product, and copies again."""
    k = Kernel("x", threads=128, shared=2048)
    copy = f"thread.cp_async {k.at('%smem', '%tid', 16)}, {k.at('%x', '%tid', 16)}, 16"
    k.do(copy)
    k.do("nvvm.cp.async.commit.group")
    k.do("nvvm.cp.async.wait.group 0")
    k.fence_proxy()
    k.do("nvvm.barrier")
    matrix, products = k.descriptor(0, 128, 256, 0), []
    for name in ["first", "second"]:
        products.append(
            k.values(f"thread.wgmma f16[{matrix} : i64], f16[{matrix}], [] : 4 x f32", 4)
        )
        k.do(f"nvvm.wgmma.commit.group.sync.aligned // {name} commit")
    first = k.value(f"thread.wgmma_wait pending {second_wait} [{products[0][0]}] : f32")
    k.store(first, "%x", "%tid", 4, type="f32")
    k.do("thread.wgmma_wait pending 0 [] // last wait")
    k.do(copy)
    return k, products


@pytest.mark.parametrize(
    ("without", "fault"),
    [
        ("cp.async.wait", "missing-wait: .*wgmma .* before the wait for the cp.async"),
        ("cp.async.commit", "missing-wait: .*wgmma .* before the wait for the cp.async"),
        ("fence.proxy", "missing-proxy-fence: .*wgmma .* after the cp.async"),
        ("nvvm.barrier", "shared-race: .*wgmma"),
        ("second commit", "missing-wait: .*accumulator"),
        ("last wait", "missing-wait: .*cp.async .* before the wait for the wgmma"),
    ],
)
def test_staged_product(without, fault):
    expect(staged_product()[0], fault, without)


def test_wait_that_leaves_too_many_groups():
    expect(staged_product(second_wait=2)[0], "missing-wait: .*accumulator")


def test_accumulator_that_bypasses_the_wait():
    k, products = staged_product()
    k.store(products[1][3], "%x", "%tid", 4, type="f32")
    expect(k, "missing-wait: .*accumulator")


@pytest.mark.parametrize("fence_first", [True, False])
def test_proxy_fence_on_either_side_of_the_barrier(fence_first):
    k = Kernel("x", threads=128, shared=2048)
    k.copy("%x", "%smem", 2048)
    steps = [k.fence_proxy, lambda: k.do("nvvm.barrier")]
    for step in steps if fence_first else reversed(steps):
        step()
    matrix = k.descriptor(0, 128, 256, 0)
    k.values(f"thread.wgmma f16[{matrix} : i64], f16[{matrix}], [] : 4 x f32", 4)
    expect(k, "missing-proxy-fence: .*after the store", without="fence.proxy")


@pytest.mark.parametrize("pending", [0, 1])
def test_accumulators_pass_around_a_loop(pending):
    k = Kernel("x", threads=128, shared=2048)
    k.copy("%x", "%smem", 2048)
    k.fence_proxy()
    k.do("nvvm.barrier")
    matrix, zero, types = k.descriptor(0, 128, 256, 0), k.constant(0.0, "f32"), "f32, " * 3 + "f32"
    k.do(f"llvm.br ^loop({k.constant(0)}, {', '.join([zero] * 4)} : i32, {types})")
    k.do("^loop(%i: i32, %a: f32, %b: f32, %c: f32, %d: f32):")
    d = ", ".join(k.values(f"thread.wgmma_fence[%a, %b, %c, %d] : {types}", 4))
    d = ", ".join(k.values(f"thread.wgmma f16[{matrix} : i64], f16[{matrix}], [{d}] : 4 x f32", 4))
    k.do("nvvm.wgmma.commit.group.sync.aligned")
    following = k.op("add", "%i", 1)
    k.do(f"llvm.cond_br {k.where('slt', '%i', 3)}, ^loop({following}, {d} : i32, {types}), ^end")
    k.do("^end:")
    k.store_row(k.values(f"thread.wgmma_wait pending {pending} [{d}] : {types}", 4), "%x", "f32")
    expect(k, "missing-wait", without="commit" if pending == 0 else None)


def ring(use_tma):
    """Warp 0 fills one buffer three times, and warp 1 reads it each time."""
    k = Kernel("x", threads=64, shared=528)
    source = k.tensor_map(0, [4096], [128], 0)
    full, empty, leader = k.at("%smem", 512), k.at("%smem", 520), k.where("eq", "%tid", 0)
    k.mbarrier_init(full, 1 if use_tma else 32, leader)
    k.mbarrier_init(empty, 32, leader)
    k.do("nvvm.barrier")
    k.do(f"llvm.cond_br {k.where('slt', '%tid', 32)}, ^producer, ^consumer")
    k.do("^producer:")
    for turn in range(3):
        parity = k.constant(1 - turn % 2)
        if use_tma:
            k.do(f"thread.mbarrier_wait {empty}, {parity} if {leader} // wait for empty")
            k.expect_bytes(full, 512, leader)
            k.tma_load(source, k.constant(0), full, leader)
        else:
            k.do(f"thread.mbarrier_wait {empty}, {parity} // wait for empty")
            k.do(f"thread.cp_async {k.at('%smem', '%tid', 16)}, {k.at('%x', '%tid', 16)}, 16")
            k.do(f"nvvm.cp.async.mbarrier.arrive {full} {{noinc = true}} : {SHARED}")
    k.do("llvm.return")
    k.do("^consumer:")
    for turn in range(3):
        k.do(f"thread.mbarrier_wait {full}, {k.constant(turn % 2)} // wait for full")
        k.load("%smem", "%tid", 4)
        k.do(f"thread.mbarrier_arrive {empty} // release")
    return k


@pytest.mark.parametrize("use_tma", [False, True])
@pytest.mark.parametrize(
    ("without", "fault"),
    [
        ("wait for full", "(missing-wait|uninitialized): .*this load"),
        ("wait for empty", "missing-wait"),
        ("release", "deadlock: .*mbarrier wait"),
        ("nvvm.barrier", "shared-race: .*mbarrier initialization"),
    ],
)
def test_producer_and_consumer(use_tma, without, fault):
    expect(ring(use_tma), fault, without)


@pytest.mark.parametrize(
    ("without", "fault"),
    [
        ("fence.proxy", "missing-proxy-fence: .*TMA store"),
        ("first wait", "missing-wait: .*store .* before the wait for the TMA store"),
        ("second barrier", "shared-race: .*TMA store"),
        ("last wait", "missing-wait: .*the program ends"),
    ],
)
def test_tma_store(without, fault):
    k = Kernel("x", shared=128)
    out, leader = k.tensor_map(0, [4096], [32], 0), k.where("eq", "%tid", 0)
    for name in ["first", "last"]:
        k.store("%tid", "%smem", "%tid", 4)
        k.fence_proxy()
        k.do("nvvm.barrier")
        k.tma_store(out, k.constant(0), leader)
        k.do("nvvm.cp.async.bulk.commit.group")
        k.do(f"nvvm.cp.async.bulk.wait_group 0 {{read}} // {name} wait")
        k.do("nvvm.barrier // second barrier")
    expect(k, fault, without)


@pytest.mark.parametrize(
    ("first", "other", "fault"),
    [
        (16, "", "divergent-barrier: .*16-63 have exited"),
        (32, "", "divergent-barrier: .*32-63 have exited"),
        (16, "nvvm.barrier", "divergent-barrier: .*must execute this barrier too"),
        (32, "nvvm.barrier id = %one number_of_threads = %all", "deadlock: .*0-31 wait"),
    ],
)
def test_barrier_in_a_branch(first, other, fault):
    k = Kernel("x", threads=64)
    k.do("%one = llvm.mlir.constant(1 : i32) : i32\n%all = llvm.mlir.constant(64 : i32) : i32")
    k.do(f"llvm.cond_br {k.where('slt', '%tid', first)}, ^some, ^others")
    k.do(f"^some:\nnvvm.barrier\nllvm.return\n^others:\n{other}")
    expect(k, fault)


def test_the_checks_are_off_by_default(monkeypatch):
    k = Kernel("x", shared=4)
    k.store(k.constant(1), "%smem")
    k.store(k.load("%smem"), "%x")
    x = np.zeros(1, np.int32)
    monkeypatch.delenv("TEGULA_CHECK")
    k.run(x)
    assert x[0] == 1
    monkeypatch.setenv("TEGULA_CHECK", "race")
    with pytest.raises(Failure, match="TEGULA_CHECK names 'race'"):
        k.run(x)


@tegula.jit
def _product(a, b, out, depth):
    rows, steps = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, depth, 32):
        wrapped = (k + steps) % depth  # Not a block, so cp.async loads it and not TMA.
        left = tl.load(a + rows[:, None] * depth + wrapped[None, :])
        right = tl.load(b + wrapped[:, None] * 64 + rows[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + rows[:, None] * 64 + rows[None, :], total)


@pytest.mark.parametrize(
    ("target", "removed", "fault"),
    [
        ("sm_90a", "nvvm.barrier", "shared-race|missing-wait|uninitialized"),
        ("sm_90a", "nvvm.cp.async.wait.group", "missing-wait"),
        ("sm_90a", "nvvm.fence.proxy", "missing-proxy-fence"),
        ("sm_90a", "nvvm.wgmma.commit", "missing-wait"),
        ("sm_80", "nvvm.barrier", "shared-race|missing-wait|uninitialized"),
        ("sm_80", "nvvm.cp.async.wait.group", "missing-wait"),
    ],
)
def test_the_compilers_own_code_needs_what_it_has(target, removed, fault):
    a, out = aligned(np.ones((64, 256), np.float16)), aligned(np.zeros((64, 64), np.float32))
    arguments = (a, a, out, np.int32(256))
    text = _product.warmup(a, a, out, 256, grid=(1,), target=target).asm["thread"]
    run(text, *arguments)
    assert (out == 256).all()
    with pytest.raises(Failure, match=fault):
        run("\n".join(line for line in text.splitlines() if removed not in line), *arguments)


@tegula.jit
def _specialized_product(a, out, depth):
    rows = tl.make_tensor_descriptor(a, [64, depth], [depth, 1], [64, 32])
    total = tl.zeros((64, 64), tl.float32)
    for k in tl.range(0, depth, 32, num_stages=2, warp_specialize=True):
        tile = rows.load([0, k])
        total = tl.dot(tile, tile.T, total)
    tl.make_tensor_descriptor(out, [64, 64], [64, 1], [64, 64]).store([0, 0], total)


@pytest.mark.parametrize(
    ("removed", "fault"),
    [
        ("nvvm.barrier", "uninitialized: .*mbarrier wait"),
        ("thread.mbarrier_wait", "uninitialized: .*wgmma"),
        ("thread.mbarrier_arrive", "deadlock"),
        ('"thread.wgmma_wait"()', "missing-wait"),
        ("nvvm.fence.proxy", "missing-proxy-fence"),
        ("nvvm.bar.warp.sync", "shared-race|missing-proxy-fence|uninitialized"),
        ("nvvm.cp.async.bulk.wait_group", "missing-wait"),
    ],
)
def test_producer_warps_and_tma_need_what_they_have(removed, fault):
    a, out = aligned(np.ones((64, 256), np.float16)), aligned(np.zeros((64, 64), np.float32))
    arguments = (a, out, np.int32(256))
    text = _specialized_product.warmup(a, out, 256, grid=(1,), target="sm_90a").asm["thread"]
    run(text, *arguments)
    assert (out == 256).all()
    with pytest.raises(Failure, match=fault):
        run("\n".join(line for line in text.splitlines() if removed not in line), *arguments)
