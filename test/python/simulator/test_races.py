"""TEGULA_CHECK=races on global memory: within a program, and between programs by PTX's model."""

import numpy as np
import pytest
from thread_code import Failure, Kernel, aligned

import tegula
import tegula.language as tl


@pytest.fixture(autouse=True)
def _checks(monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK", "races")


def expect_race(k, text, without):
    memory = aligned(np.zeros(4096, np.float32))
    k.run(memory)
    with pytest.raises(Failure, match=f"race: .*race within a program: {text}"):
        k.run(memory, without=without)


@pytest.mark.parametrize(
    ("first", "second"), [("store", "load"), ("load", "store"), ("store", "store")]
)
@pytest.mark.parametrize("distance", [1, 32])
def test_two_threads_need_a_barrier(first, second, distance):
    k = Kernel("x", threads=64)
    access = {"load": k.load, "store": lambda *place: k.store("%tid", *place)}
    access[first]("%x", "%tid", 4)
    k.do("nvvm.barrier" if distance == 32 else f"nvvm.bar.warp.sync {k.constant(-1)} : i32")
    access[second]("%x", k.op("xor", "%tid", distance), 4)
    expect_race(k, "this .* of 'x' is not ordered against the .* of thread", without="nvvm.bar")


def test_a_thread_is_ordered_against_itself_and_reads_do_not_race():
    k = Kernel("x", threads=64)
    k.store(k.load("%x", 1024), "%x", "%tid", 4)
    k.store(k.op("add", k.load("%x", "%tid", 4), 1), "%x", "%tid", 4)
    memory = aligned(np.zeros(512, np.int32))
    k.run(memory)
    assert (memory[:64] == 1).all()


def send(k, out, leader):
    k.tma_store(out, k.constant(0), leader)
    k.do("nvvm.cp.async.bulk.commit.group")


@pytest.mark.parametrize("then", ["load", "TMA store"])
def test_a_tma_store_writes_until_a_wait_that_is_not_only_for_reading(then):
    k = Kernel("x", shared=128)
    out, leader = k.tensor_map(0, [4096], [32], 0), k.where("eq", "%tid", 0)
    send(k, out, leader)
    k.do("nvvm.cp.async.bulk.wait_group 0 {read}")
    k.do("nvvm.cp.async.bulk.wait_group 0 // written")
    k.do("nvvm.barrier")
    k.load("%x", "%tid", 4) if then == "load" else send(k, out, leader)
    expect_race(k, f"this {then} .* against the TMA store", without="written")


def test_an_asynchronous_copy_reads_until_its_wait():
    k = Kernel("x", shared=512)
    k.do(f"thread.cp_async {k.at('%smem', '%tid', 16)}, {k.at('%x', '%tid', 16)}, 16")
    k.do("nvvm.cp.async.commit.group")
    k.do("nvvm.cp.async.wait.group 0")
    k.store("%tid", "%x", "%tid", 16)
    expect_race(k, "this store .* against the cp.async", without="wait.group")


def test_the_elements_of_one_store_may_share_an_address():
    @tegula.jit
    def scatter(out, places):
        i = tl.arange(0, 1024)
        tl.store(out + tl.load(places + i), i % 4)

    out = np.zeros(4, np.int32)
    scatter[(1,)](out, np.arange(1024, dtype=np.int32) % 4)
    assert list(out) == [0, 1, 2, 3]


@tegula.jit
def hand_over(data, flag, out, RELEASE: tl.constexpr, ACQUIRE: tl.constexpr, N: tl.constexpr):
    """With more flags than threads, an ordered atomic is a fence and several relaxed ones."""
    flags = flag + tl.arange(0, N)
    if tl.program_id(0) == 0:
        tl.store(data, 42)
        if RELEASE == "store":
            tl.store(flags, 1)
        else:
            tl.atomic_xchg(flags, 1, sem=RELEASE[0], scope=RELEASE[1])
    else:
        if ACQUIRE == "volatile":
            while tl.min(tl.load(flags, volatile=True)) == 0:
                pass
        else:
            while tl.min(tl.atomic_add(flags, 0, sem=ACQUIRE[0], scope=ACQUIRE[1])) == 0:
                pass
        tl.store(out, tl.load(data))


RELEASE, ACQUIRE = ("release", "gpu"), ("acquire", "gpu")


def hand(release, acquire, flags):
    data, flag, out = (np.zeros(flags, np.int32) for _ in range(3))
    hand_over[(2,)](data, flag, out, release, acquire, flags, num_warps=1)
    return out[0]


@pytest.mark.parametrize("flags", [1, 64])
@pytest.mark.parametrize("acquire", [ACQUIRE, ("acquire", "sys"), "volatile"])
def test_release_and_acquire_order_two_programs(acquire, flags):
    assert hand(RELEASE, acquire, flags) == 42


@pytest.mark.parametrize("flags", [1, 64])
@pytest.mark.parametrize(
    ("release", "acquire"),
    [
        (("release", "cta"), ACQUIRE),
        (RELEASE, ("acquire", "cta")),
        (("relaxed", "gpu"), ACQUIRE),
        (RELEASE, ("relaxed", "gpu")),
        ("store", "volatile"),
    ],
)
def test_anything_weaker_does_not(release, acquire, flags):
    with pytest.raises(tegula.KernelError, match="race between programs"):
        hand(release, acquire, flags)


def test_atomics_of_the_scope_cta_race_between_programs():
    @tegula.jit
    def count(total):
        tl.atomic_add(total, 1, scope="cta")

    count[(1,)](np.zeros(1, np.int32))
    with pytest.raises(tegula.KernelError, match="race between programs: this atomic"):
        count[(2,)](np.zeros(1, np.int32))
