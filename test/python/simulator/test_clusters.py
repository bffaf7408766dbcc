"""The instructions of clusters: what they do, on a GPU too, and what the simulator checks."""

import numpy as np
import pytest
from thread_code import Failure, Kernel, aligned

BOX_BYTES = 512


@pytest.fixture
def hopper(device, target):
    if target != "sm_90a":
        pytest.skip("needs sm_90a")
    return device


def start(k, *barriers):
    """Makes mbarriers that expect one arrival, for all of the cluster. Returns rank and leader."""
    leader = k.where("eq", "%tid", 0)
    for barrier in barriers:
        k.mbarrier_init(barrier, 1, leader)
    k.do("nvvm.fence.mbarrier.init")
    k.do("nvvm.cluster.arrive.relaxed {aligned}")
    k.do("nvvm.cluster.wait {aligned}")
    return k.value("nvvm.read.ptx.sreg.cluster.ctarank : i32"), leader


def part_of(k, pointer, size):
    """The program's own `size` bytes."""
    return k.at(pointer, k.value("nvvm.read.ptx.sreg.ctaid.x : i32"), size)


def passing_on(cluster):
    """Each thread sends the next block of the cluster a word, and stores the one that it gets."""
    k = Kernel("x", shared=136, cluster=cluster)
    barrier, own = k.at("%smem", 128), part_of(k, "%x", 128)
    rank, leader = start(k, barrier)
    size = k.value("nvvm.read.ptx.sreg.cluster.nctarank : i32")
    to, word = k.op("urem", k.op("add", rank, 1), size), k.load(own, "%tid", 4)
    k.do(f"thread.remote_store {k.at('%smem', '%tid', 4)}[{word}] in {to} signalling {barrier}")
    k.do(f"thread.remote_arrive {barrier} in {to} expecting 128 if {leader}")
    k.do(f"thread.mbarrier_wait {barrier}, {k.constant(0)} // receive")
    k.store(k.load("%smem", "%tid", 4), own, "%tid", 4)
    return k


@pytest.mark.parametrize(("cluster", "programs"), [(2, 6), (4, 8)])
def test_remote_stores_and_arrivals(hopper, cluster, programs):
    x = aligned(np.arange(32 * programs, dtype=np.int32).reshape(-1, cluster, 32))
    expected = np.roll(x, 1, axis=1)
    passing_on(cluster).run(x, programs=programs, device=hopper)
    np.testing.assert_array_equal(x, expected)


def test_a_grid_that_clusters_do_not_divide(hopper):
    k = Kernel("x", cluster=2)
    rank, leader = start(k)
    size = k.value("nvvm.read.ptx.sreg.cluster.nctarank : i32")
    word = k.op("add", k.op("mul", size, 10), rank)
    k.do(f"thread.store {part_of(k, '%x', 4)}[{word}] if {leader} : !llvm.ptr<1>, i32")
    for expected in [[20, 21, 20, 21], [10, 10, 10]]:
        x = np.zeros(len(expected), np.int32)
        k.run(x, programs=len(x), device=hopper)
        assert x.tolist() == expected


def multicasting():
    """Twice, one block of a pair loads a box for both into the same buffer."""
    k = Kernel("x", "out", shared=BOX_BYTES + 24, cluster=2)
    source, own = k.tensor_map(0, [256], [128], 0), part_of(k, "%out", 2 * BOX_BYTES)
    full, *frees = (k.at("%smem", BOX_BYTES + 8 * index) for index in range(3))
    rank, leader = start(k, full, *frees)
    for turn, free in enumerate(frees):
        k.do("nvvm.barrier")
        k.expect_bytes(full, BOX_BYTES, leader)
        k.do(f"thread.remote_arrive {free} in {k.op('xor', rank, 1)} expecting 0 if {leader}")
        k.do(f"thread.mbarrier_wait {free}, {k.constant(0)} // wait for free {turn}")
        issues = k.op("and", leader, k.where("eq", rank, turn), "i1")
        k.tma_load(source, k.constant(128 * turn), full, issues, ranks=0b11)
        k.do(f"thread.mbarrier_wait {full}, {k.constant(turn)} // wait for full {turn}")
        k.copy("%smem", k.at(own, turn * BOX_BYTES), BOX_BYTES)
        k.fence_proxy()
    return k


def test_multicast(hopper):
    x, out = aligned(np.arange(256, dtype=np.float32)), aligned(np.zeros((4, 256), np.float32))
    multicasting().run(x, out, programs=4, device=hopper)
    np.testing.assert_array_equal(out, np.tile(x, (4, 1)))


@pytest.mark.parametrize(
    ("without", "fault"),
    [
        ("fence.mbarrier.init", r"shared-race: .*initialization of thread 0 of program \(\d"),
        ("cluster.wait", "uninitialized|shared-race"),
        ("cluster.arrive", "deadlock: .*cluster wait"),
        ("remote_arrive", "deadlock: .*mbarrier wait"),
        ("wait for free 1", "missing-wait: .*this TMA multicast .* before the wait for"),
        ("wait for full 1", "missing-wait|shared-race"),
    ],
)
def test_the_checks_reach_across_blocks(monkeypatch, without, fault):
    monkeypatch.setenv("TEGULA_CHECK", "compiler")
    x, out = aligned(np.ones(256, np.float32)), aligned(np.zeros(512, np.float32))
    with pytest.raises(Failure, match=fault):
        multicasting().run(x, out, programs=2, without=without)


def test_a_block_must_outlive_what_it_is_sent(monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK", "compiler")
    k = Kernel("x", shared=8, cluster=2)
    rank, leader = start(k, "%smem")
    k.do(f"thread.remote_arrive %smem in {k.op('xor', rank, 1)} expecting 0 if {leader}")
    with pytest.raises(Failure, match=r"missing-wait: .*ends while this remote arrival"):
        k.run(np.zeros(1, np.int32), programs=2)
    with pytest.raises(Failure, match=r"illegal-instruction: .*block 1 of a cluster that has 1"):
        k.run(np.zeros(1, np.int32), programs=1)
