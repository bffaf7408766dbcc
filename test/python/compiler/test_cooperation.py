"""Dependent launches, cooperative grids, and loads that neighbouring programs share."""

import re

import numpy as np
import pytest
from numpy_launch import launch

import tegula
import tegula.language as tl
from tegula.language.extra.cuda import gdc_launch_dependents, gdc_wait

RANDOM = np.random.default_rng(0)


def whole_numbers(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float16)


def outline(compiled):
    """The waits and the loads from global memory, in the order of the PTX, without repeats."""
    found = re.findall(r"griddepcontrol\.\w+|ld\.global|cp\.async\.(?:c|bulk)", compiled.asm["ptx"])
    kinds = [each.partition(".")[2] if "grid" in each else "load" for each in found]
    return [kind for kind, last in zip(kinds, [None, *kinds], strict=False) if kind != last]


@tegula.jit
def increment(x, out, WAITS: tl.constexpr = True):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    early = tl.load(x + i)
    if WAITS:
        gdc_wait()
    late = tl.load(x + i)
    gdc_launch_dependents()
    tl.store(out + i, early + late)


def test_loads_stay_on_their_side_of_the_wait():
    def compile(waits, target="sm_90a"):
        return increment.warmup(tl.int32, tl.int32, waits, launch_pdl=True, target=target)

    assert outline(compile(True))[:3] == ["load", "wait", "load"]
    assert "launch_dependents" in outline(compile(True, "sm_120"))
    assert outline(compile(False))[:2] == ["wait", "load"]
    assert outline(compile(True, "sm_80")) == ["load"]


@tegula.jit
def waiting_product(a, b, out, depth, IN_LOOP: tl.constexpr, SPECIALIZE: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    if not IN_LOOP:
        gdc_wait()
    for k in tl.range(depth, warp_specialize=SPECIALIZE):
        right = tl.load(b + k * 4096 + tile)
        if IN_LOOP:
            gdc_wait()
        total = tl.dot(tl.load(a + k * 4096 + tile), right, total)
    tl.store(out + tile, total)


@pytest.mark.parametrize("specialize", [False, True])
@pytest.mark.parametrize("in_loop", [False, True])
def test_a_wait_precedes_the_pipeline(decided, in_loop, specialize):
    types = (tl.float16, tl.float16, tl.float32)
    compiled = waiting_product.warmup(*types, 5, in_loop, specialize, target="sm_90a")
    assert decided(compiled, "pipelined", by="producers" if specialize else "all")
    assert not decided(compiled, "not-pipelined")
    assert outline(compiled)[0] == "wait"
    # Producers run ahead of the consumers' wait, and so need their own.
    assert compiled.asm["ptx"].count("griddepcontrol.wait") > specialize


@tegula.jit
def copy_block(source, target):
    blocks = [tl.make_tensor_descriptor(p, [64, 64], [64, 1], [64, 64]) for p in (source, target)]
    blocks[1].store([0, 0], blocks[0].load([0, 0]))


def test_a_dependent_launch_is_set_up_before_its_wait():
    compiled = copy_block.warmup(tl.float16, tl.float16, launch_pdl=True, target="sm_90a")
    before, _ = compiled.asm["ptx"].split("griddepcontrol.wait", 1)
    assert "prefetch.tensormap" in before and "mbarrier.init" in before
    assert outline(compiled)[:2] == ["wait", "load"]


@tegula.jit
def rotate(source, target):
    """Each program reads what another wrote in the launch before, which started this one early."""
    gdc_launch_dependents()
    gdc_wait()
    i = tl.arange(0, 1024)
    other = (tl.program_id(0) + 1) % tl.num_programs(0)
    tl.store(target + tl.program_id(0) * 1024 + i, tl.load(source + other * 1024 + i) + 1)


@pytest.mark.gpu
def test_a_chain_of_dependent_launches_in_a_graph():
    import torch

    x, y = torch.zeros(2, 64 * 1024, dtype=torch.int32, device="cuda")

    def chain():
        for _ in range(50):
            rotate[(64,)](x, y, launch_pdl=True)
            rotate[(64,)](y, x, launch_pdl=True, launch_cooperative_grid=True)

    chain()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        chain()
    graph.replay()
    assert (x == 200).all()


@tegula.jit
def meet(arrived, x, out):
    me, count = tl.program_id(0), tl.num_programs(0)
    tl.store(x + me, me)
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < count:
        pass
    tl.store(out + me, tl.load(x + count - 1 - me))


def test_a_cooperative_grid(device):
    arrived, x, out = (np.zeros(size, np.int32) for size in (1, 12, 12))
    options = {"launch_cooperative_grid": True, "num_warps": 1, "num_ctas": 2}
    launch(meet, device, (12,), arrived, x, out, **options)
    assert out.tolist() == list(reversed(range(12)))
    with pytest.raises(tegula.OutOfResources, match=r"resident programs: .*needs 100000 and"):
        launch(meet, device, (100_000,), arrived, x, out, **options)


@tegula.jit(do_not_specialize=["tiles"])
def products(a, b, plan, out, tiles):
    """Each row of `plan` has a tile's rows of `a` and of `b`, and its depth."""
    a = tl.make_tensor_descriptor(a, [256, 128], [128, 1], [64, 32])
    b = tl.make_tensor_descriptor(b, [256, 128], [128, 1], [16, 32])
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=True):
        i, j = tl.load(plan + 3 * tile), tl.load(plan + 3 * tile + 1)
        total = tl.zeros((64, 16), tl.float32)
        for k in range(0, tl.load(plan + 3 * tile + 2), 32):
            total = tl.dot(a.load([i, k]), b.load([j, k]).T, total)
        tl.store(out + tile * 1024 + tl.arange(0, 64)[:, None] * 16 + tl.arange(0, 16), total)


PLANS = {
    "left, right, both and none": [
        *[(0, 0, 128), (0, 16, 128), (0, 32, 64), (64, 32, 64)],
        *[(8, 8, 96), (8, 8, 96), (0, 0, 32), (64, 16, 32)],
    ],
    "one tile more": [(0, 0, 128), (64, 0, 128), (128, 0, 128)],
    "out of step": [(0, 0, 32), (0, 0, 96), (0, 0, 128), (0, 0, 64), (0, 0, 64), (0, 0, 64)],
    "one is idle": [(0, 0, 128)],
}


@pytest.mark.parametrize("programs", [2, 3])
def test_neighbours_share_what_they_can(device, target, decided, programs):
    a, b = whole_numbers(256, 128), whole_numbers(256, 128)
    for name, plan in PLANS.items():
        out = np.zeros((len(plan), 64, 16), np.float32)
        arguments = (a, b, np.array(plan, np.int32), out, len(plan))
        compiled = launch(products, device, (programs,), *arguments, multicast=True)
        expected = [a[i : i + 64, :k] @ b[j : j + 16, :k].T for i, j, k in plan]
        np.testing.assert_array_equal(out, expected, name)
    assert decided(compiled, "multicast" if target == "sm_90a" else "no-multicast")


def test_a_shared_load_is_a_multicast(monkeypatch):
    """A fault names the instruction that made the access."""
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    a, short, out = whole_numbers(256, 128), whole_numbers(16, 128), np.zeros(2048, np.float32)
    for second, instruction in [(16, "TMA multicast"), (32, "TMA load")]:
        plan = np.int32([(0, 16, 32), (64, second, 32)])
        with pytest.raises(tegula.KernelError, match=f"out-of-bounds {instruction}"):
            products[(2,)](a, short, plan, out, 2, multicast=True)


def test_why_nothing_is_shared(decided):
    types = (tl.float16, tl.float16, tl.int32, tl.float32)
    options = {"multicast": True, "target": "sm_90a"}
    compiled = products.warmup(*types, 2, launch_cooperative_grid=True, **options)
    assert decided(compiled, "no-multicast", reason="the grid is cooperative")
    assert "multicast" not in compiled.asm["ptx"]
    assert decided(increment.warmup(tl.int32, tl.int32, **options), "no-multicast")


@pytest.mark.parametrize("architecture", ["sm_100", "sm_120"])
def test_blackwell_has_tma_beside_mma_sync(device, target, decided, monkeypatch, architecture):
    if target != "sm_90a":
        pytest.skip("an older card cannot run this code")
    monkeypatch.setenv("TEGULA_TARGET", architecture)
    a, b, out = whole_numbers(256, 128), whole_numbers(256, 128), np.zeros((64, 16), np.float32)
    compiled = launch(products, device, (1,), a, b, np.int32([8, 24, 128]), out, 1, launch_pdl=True)
    np.testing.assert_array_equal(out, a[8:72] @ b[24:40].T)
    assert decided(compiled, "tma") and decided(compiled, "dot", instruction="mma.sync")


@tegula.jit(do_not_specialize=["tiles"])
def ragged_products(a, b, plan, out, tiles):
    """Each row of `plan` has a tile's rows of `a`, and its eighth of the columns of `b`."""
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 256)[None, :]
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=True):
        m, n = tl.load(plan + 2 * tile), 8 * tl.load(plan + 2 * tile + 1)
        total = tl.zeros((64, 256), tl.float32)
        for first in range(0, 80, 16):
            k = first + tl.arange(0, 16)
            left = tl.load(a + i * 80 + k[None, :], i < m, 0.0)
            total = tl.dot(left, tl.load(b + k[:, None] * 256 + j, j < n, 0.0), total)
        tl.store(out + (tile * 64 + i) * 256 + j, total)


def test_boxes_outside_the_masks_hold_zeros(device, target):
    a, b = whole_numbers(64, 80), whole_numbers(80, 256)
    plan = [(64, 32), (64, 32), (9, 1), (64, 1), (9, 17), (9, 8), (33, 0), (0, 32), (32, 9)]
    out = np.ones((len(plan), 64, 256), np.float32)
    arguments = (a, b, np.array(plan, np.int32), out, len(plan))
    compiled = launch(ragged_products, device, (2,), *arguments, multicast=True, num_stages=4)
    for (m, n), tile in zip(plan, out, strict=True):
        expected = np.zeros_like(tile)
        expected[:m, : 8 * n] = a[:m] @ b[:, : 8 * n]
        np.testing.assert_array_equal(tile, expected)
    assert ("hw.issuers = 4" in compiled.asm["gpu"]) == (target == "sm_90a")
