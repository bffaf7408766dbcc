"""The code of the benchmark suite's kernels: what must hold for them to stay fast.

The tests hold invariants, such as "no barrier in the loop" or "only 16-byte accesses". Where they
count, the number is a bound that follows from the size of the tile, so better code passes too.
"""

import re
import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from ptx_loops import find_loops

import tegula
import tegula.compat
import tegula.language as tl

pytestmark = pytest.mark.slow

tegula.compat.redirect("benchmark_kernels")
SOURCE = Path(__file__).parents[3] / "benchmarks" / "kernels" / "tuned.py"
KERNELS = runpy.run_path(str(SOURCE), run_name="benchmark_kernels")

BF16, N = tl.bfloat16, 4096
each_target = pytest.mark.parametrize("architecture", ["sm_90a", "sm_80"])


def count(ptx, instruction):
    return len(re.findall(rf"\s{re.escape(instruction)}[.:\s]", ptx))


def forms(ptx, instruction):
    """The different ways in which `instruction` is spelled out, without its own name."""
    return set(re.findall(rf"\s{re.escape(instruction)}\.(\S+)", ptx))


class Code(NamedTuple):
    compiled: tegula.runtime.CompiledKernel
    ptx: str

    def loop(self, instruction):
        """The innermost loop that holds `instruction`."""
        return min((loop for loop in find_loops(self.ptx) if count(loop, instruction)), key=len)

    def bytes_moved(self, access, threads):
        """By a whole program, if it has no loop and all of its accesses take 16 bytes."""
        return count(self.ptx, f"{access}.global.v4") * 16 * threads

    @property
    def global_accesses(self):
        return set(re.findall(r"\b(?:ld|st)\.global\S*?((?:\.v\d)?\.b\d+)\s", self.ptx))


def build(kernel, *arguments, architecture="sm_90a", **options):
    """Also checks that ptxas neither spills nor serializes."""
    kernel = KERNELS[kernel] if isinstance(kernel, str) else kernel
    compiled = kernel.warmup(*arguments, grid=(1,), target=architecture, **options)
    assert compiled.n_spills == 0
    assert not compiled.wgmma_serialized
    return Code(compiled, compiled.asm["ptx"])


def test_spills_and_serialized_wgmma_would_be_noticed():
    """Attention cannot keep two accumulators and its probabilities in so few registers."""
    arguments = BF16, BF16, BF16, BF16, N, 64, 64, 128
    options = {"target": "sm_90a", "num_stages": 1, "maxnreg": 96}
    compiled = KERNELS["attend"].warmup(*arguments, grid=(1,), **options)
    assert compiled.n_spills > 0
    assert compiled.wgmma_serialized


def matmul(dtype=BF16, tile=(128, 256, 64), **options):
    return build("matmul", dtype, dtype, BF16, N, N, *tile, num_warps=8, **options)


@each_target
def test_add_is_vector_accesses_and_packed_arithmetic(architecture):
    code = build("add", BF16, BF16, BF16, N, 2048, architecture=architecture)
    assert code.global_accesses == {".v4.b32"}
    assert code.bytes_moved("ld", threads=128) <= 2 * 2048 * 2
    assert set(re.findall(r"(?:add|fma)\S*\.(bf16\w*|f32)", code.ptx)) == {"bf16x2"}
    assert count(code.ptx, "cvt.f32") == count(code.ptx, "bar") == 0


@tegula.jit
def wrapped(x, out, n, BLOCK: tl.constexpr):
    i = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)) % n
    tl.store(out + i, tl.load(x + i))


@pytest.mark.parametrize(("n", "access"), [(N, ".v4.b32"), (N + 1, ".b16")])
def test_offsets_modulo_a_size_are_as_wide_as_the_size_allows(n, access):
    assert build(wrapped, BF16, BF16, n, 1024).global_accesses == {access}


@pytest.mark.parametrize(
    ("c", "wide", "rows", "barriers"),
    [(128, 128, 32, 0), (256, 256, 16, 0), (384, 512, 8, 0), (4096, 4096, 1, 2)],
)
def test_a_norm_has_barriers_only_if_its_rows_span_warps(c, wide, rows, barriers):
    code = build("norm", BF16, BF16, BF16, BF16, N, c, wide, rows)
    assert code.global_accesses == {".v4.b32"}
    assert count(code.ptx, "bar") <= barriers


@pytest.mark.parametrize("c", [80, 96, 384])
def test_a_norm_costs_what_its_width_costs(c):
    code = build("norm", BF16, BF16, BF16, BF16, N, c, c, 64, num_warps=4)
    assert code.bytes_moved("st", threads=128) == 64 * c * 2
    assert 0 < count(code.ptx, "cvt.rn.bf16x2.f32") * 2 * 128 <= 64 * c
    assert code.compiled.metadata.shared == 0


def test_norm_backward_is_pipelined_though_it_has_no_dot():
    code = build("norm_backward", BF16, BF16, BF16, BF16, tl.float32, N, 256, 8, None)
    loop = code.loop("st.global")
    assert code.global_accesses == {".v4.b32"}
    assert count(loop, "cp.async.cg") and count(loop, "bar") <= 1
    assert count(loop, "ld.global") == count(loop, "st.shared") == 0


def test_softmax_has_one_barrier_for_each_reduction():
    code = build("softmax", BF16, BF16, N, N)
    assert code.global_accesses == {".v4.b32"}
    assert count(code.ptx, "bar") <= 2
    assert 0 < count(code.ptx, "ex2.approx") * 128 <= N  # One for each element.


@each_target
def test_transpose_moves_sixteen_bytes_at_a_time_throughout(architecture):
    code = build("transpose", BF16, BF16, N, 64, 64, architecture=architecture)
    assert code.global_accesses == {".v4.b32"}
    through_shared = re.findall(r"\s((?:ld|st)\S*\.shared\S*)", code.ptx)
    assert through_shared and all(re.search(r"\.[vx]4\.", access) for access in through_shared)
    assert count(code.ptx, "bar") <= 1


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_hopper_matmul_through_pointers_uses_tma(stages):
    code = matmul(num_stages=stages, persistent=False)
    loop = code.loop("wgmma.mma_async")
    assert code.compiled.metadata.shared == stages * ((128 + 256) * 64 * 2 + 16)
    assert forms(loop, "wgmma.mma_async") == {"sync.aligned.m64n256k16.f32.bf16.bf16"}
    assert re.findall(r"wgmma\.wait_group\S*\s+(\d+)", loop) == ["1"]
    assert count(loop, "ld") == count(loop, "st") == count(loop, "bar.sync") == 0
    assert count(code.ptx, "cp.async.bulk.tensor") and not count(code.ptx, "cp.async.cg")
    # The accumulators leave no room for a second block, so producer warps cost nothing.
    assert count(code.ptx, "setmaxnreg.inc")
    assert code.global_accesses == {".v4.b32"}


def test_hopper_matmul_stores_a_tile_between_the_dots_of_the_next():
    loop = matmul(num_stages=4).loop("wgmma.mma_async.sync.aligned.m64n256k16")
    assert count(loop, "st.global.v4") * 16 * 256 == 128 * 256 * 2
    assert re.findall(r"wgmma\.wait_group\S*\s+(\d+)", loop) == ["1"]
    assert count(loop, "bar.sync") == 0


@tegula.jit
def wrapped_matmul(a, b, out, n):
    i, j = tl.arange(0, 128)[:, None] % n, tl.arange(0, 256)[None, :] % n
    acc = tl.zeros((128, 256), tl.float32)
    for first in range(0, n, 64):
        k = first + tl.arange(0, 64)
        acc = tl.dot(tl.load(a + i * n + k[None, :]), tl.load(b + k[:, None] * n + j), acc)
    tl.store(out + i * n + j, acc)


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_hopper_matmul_that_tma_cannot_load(stages):
    code = build(wrapped_matmul, BF16, BF16, BF16, N, num_warps=8, num_stages=stages)
    loop = code.loop("wgmma.mma_async")
    assert code.compiled.metadata.shared == stages * (128 + 256) * 64 * 2
    assert forms(loop, "wgmma.mma_async") == {"sync.aligned.m64n256k16.f32.bf16.bf16"}
    assert re.findall(r"wgmma\.wait_group\S*\s+(\d+)", loop) == ["1"]
    assert count(loop, "ld") == count(loop, "st") == 0
    assert count(loop, "bar") <= 2
    assert count(loop, "cp.async.cg") and not count(loop, "cp.async.ca")  # Only 16 bytes.
    assert re.findall(r"cp\.async\.wait_group\s+(\d+)", loop) == [str(stages - 2)]
    assert code.global_accesses == {".v4.b32"}


def test_one_stage_means_no_pipeline(decided):
    code = matmul(num_stages=1)
    assert code.compiled.metadata.shared == (128 + 256) * 64 * 2
    assert decided(code.compiled, "not-pipelined")
    assert not decided(code.compiled, "pipelined")


def test_ampere_matmul():
    loop = matmul(architecture="sm_80").loop("mma.sync")
    assert forms(loop, "mma.sync") == {"aligned.m16n8k16.row.col.f32.bf16.bf16.f32"}
    assert all(".x4" in form for form in forms(loop, "ldmatrix"))
    # Square shares of the tile let each fragment that a warp loads serve four products.
    assert 0 < 4 * count(loop, "ldmatrix") <= count(loop, "mma.sync")
    assert count(loop, "cp.async.cg") and not count(loop, "cp.async.ca")
    assert count(loop, "bar") <= 1
    assert count(loop, "ld") == count(loop, "st") == 0


@pytest.mark.parametrize(
    ("dtype", "depth", "instruction"),
    [(tl.float8e4nv, 128, "k32.f32.e4m3.e4m3"), (tl.float32, 32, "k8.f32.tf32.tf32")],
)
def test_other_types_go_straight_to_the_tensor_cores(dtype, depth, instruction):
    code = matmul(dtype, (128, 256, depth), B_TRANSPOSED=True, persistent=False)
    loop = code.loop("wgmma.mma_async")
    assert forms(loop, "wgmma.mma_async") == {f"sync.aligned.m64n256{instruction}"}
    assert count(loop, "ld") == count(loop, "st") == 0


def check_tma_matmul(code):
    loop = code.loop("wgmma.mma_async")
    assert count(loop, "bar.sync") == count(loop, "ld") == count(loop, "st") == 0
    assert re.findall(r"wgmma\.wait_group\S*\s+(\d+)", loop) == ["1"]
    assert forms(loop, "stmatrix") == {"sync.aligned.m8n8.x4.shared.b16"}
    assert count(code.ptx, "cp.async.bulk.tensor.2d.global")
    assert not code.global_accesses


def test_persistent_matmul_uses_tma_both_ways():
    blocks = [128, 64], [256, 64], [128, 256]
    tiles = (KERNELS["describe"](np.empty((256, 256), np.float16), block) for block in blocks)
    code = build("persistent_matmul", *tiles, N, N, 128, 256, 64, num_warps=8)
    check_tma_matmul(code)
    assert count(code.ptx, "cp.async.bulk.tensor.2d.shared")


def test_specialized_matmul_leaves_loading_to_the_producer():
    arguments = BF16, BF16, BF16, N, N, 128, 256, 64
    code = build("persistent_matmul", *arguments, SPECIALIZE=True, num_warps=8, num_stages=4)
    check_tma_matmul(code)
    assert count(code.ptx, "setmaxnreg.inc") and count(code.ptx, "setmaxnreg.dec")
    assert count(code.loop("wgmma.mma_async"), "cp.async.bulk.tensor.2d.shared") == 0
    assert count(code.loop("cp.async.bulk.tensor.2d.shared"), "wgmma") == 0


@pytest.mark.parametrize(
    ("kernel", "sizes"),
    [("attend", [N]), ("attend_causally", [N, 1024]), ("attend_specialized", [N, 64 * N])],
)
def test_attention_keeps_its_probabilities_in_registers(kernel, sizes):
    code = build(kernel, BF16, BF16, BF16, BF16, *sizes, 128, 128, 128, num_warps=8, num_stages=2)
    loop = code.loop("wgmma.mma_async")
    assert forms(loop, "wgmma.mma_async") == {"sync.aligned.m64n128k16.f32.bf16.bf16"}
    # A thread holds parts of two rows, which it shares with three other threads.
    scores, rows = 128 * 128 // 256, 2
    assert scores <= count(loop, "ex2.approx") <= scores + rows
    assert count(loop, "shfl") <= 2 * 2 * rows  # Two steps each, for the maximum and the sum.
    # The warpgroups ping-pong, with one turn for both dots.
    assert count(loop, "bar.arrive") and count(loop, "bar.sync") <= 1
    assert count(loop, "ld") == count(loop, "st") == count(loop, "stmatrix") == 0


def test_instructions_name_their_source_lines():
    ptx = matmul().ptx
    file = re.search(rf'\.file\s+(\d+)\s+"[^"]*{SOURCE.name}"', ptx)[1]
    before = ptx[: ptx.index("wgmma.mma_async")]
    line = int(re.findall(rf"\.loc\s+{file} (\d+)", before)[-1])
    assert "tl.dot(" in SOURCE.read_text().splitlines()[line - 1]
