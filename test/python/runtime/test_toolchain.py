"""Architectures, ptxas, the names of kernels, and interrupting a compilation."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import ToolError

TEGULA_OPT = Path(__file__).parents[3] / "build/bin/tegula-opt"

pytestmark = pytest.mark.usefixtures("compilations")


def store_one(out):
    tl.store(out, 1)


@pytest.mark.parametrize(
    ("name", "shared_kib", "threads", "programs"),
    [
        ("sm_80", 163, 2048, 32),
        ("sm_86", 99, 1536, 16),
        ("sm_87", 163, 1536, 16),
        ("sm_89", 99, 1536, 24),
        ("sm_90a", 227, 2048, 32),
        ("sm_100", 227, 2048, 32),
        ("sm_120", 99, 1536, 24),
    ],
)
def test_the_simulator_has_the_limits_of_its_target(
    monkeypatch, name, shared_kib, threads, programs
):
    monkeypatch.setenv("TEGULA_TARGET", name)
    gpu = tegula.get_architecture()
    assert gpu == tegula.get_architecture(name)
    assert gpu.max_shared_bytes == shared_kib * 1024
    assert gpu.max_threads_per_multiprocessor == threads
    assert gpu.max_programs_per_multiprocessor == programs
    if not tegula.is_available():
        properties = tegula.runtime.driver.active.utils.get_device_properties(0)
        assert properties["max_shared_mem"] == shared_kib * 1024


@pytest.mark.gpu
def test_the_table_agrees_with_the_driver():
    device = tegula._core.device_info(0)
    row = tegula.get_architecture(device["architecture"])
    assert row.max_shared_bytes == device["max_shared_bytes"]
    assert row.registers_per_multiprocessor == device["registers_per_multiprocessor"]


def test_an_unknown_architecture_is_refused():
    with pytest.raises(ValueError, match="'sm_101': use one of sm_80, sm_86"):
        tegula.get_architecture("sm_101")


@pytest.mark.parametrize("variable", ["TEGULA_PTXAS", "TMPDIR"])
def test_a_failure_to_run_ptxas_is_raised_and_not_cached(tmp_path, monkeypatch, variable):
    kernel = tegula.jit(store_one)
    with monkeypatch.context() as broken:
        broken.setenv(variable, str(tmp_path / "missing"))
        with pytest.raises(ToolError, match=r"(?s)cannot run ptxas.*No such file"):
            kernel.warmup(tl.int32, target="sm_80")
    assert kernel.warmup(tl.int32, target="sm_80").n_regs > 0


@pytest.mark.parametrize(
    "name", ["3d_conv", "größe", "../a b\n", "<lambda>", "_", "vprintf", "x" * 300]
)
def test_a_kernel_may_have_any_name(tmp_path, monkeypatch, name):
    def kernel(out):
        tl.store(out, 1)

    kernel.__name__ = name
    monkeypatch.setenv("TEGULA_DUMP_DIR", str(tmp_path / "dumps"))
    compiled = tegula.jit(kernel)[(1,)](out := np.zeros(1, np.int32))
    assert (out[0], compiled.name) == (1, name)
    assert compiled.n_regs > 0
    assert len(list(tmp_path.glob("dumps/*/*.ptx"))) == 1


def test_a_signal_stops_a_compilation_and_leaves_the_kernel_usable(tmp_path, monkeypatch):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(f"#!/bin/sh\nkill -USR1 {os.getpid()}\nsleep 600\n")
    ptxas.chmod(0o755)
    kernel = tegula.jit(store_one)
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with monkeypatch.context() as slow, pytest.raises(KeyboardInterrupt):
            slow.setenv("TEGULA_PTXAS", str(ptxas))
            kernel.warmup(tl.int32, target="sm_80")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert kernel.warmup(tl.int32, target="sm_80").n_regs > 0


@pytest.mark.skipif(not TEGULA_OPT.exists(), reason="tegula-opt is not built")
def test_tegula_opt_reproduces_a_compilation(tmp_path):
    @tegula.jit
    def dots(a, b, out, count):
        i = tl.arange(0, 128)
        tile = i[:, None] * 128 + i[None, :]
        total = tl.zeros([128, 128], tl.float32)
        for k in range(count):
            total = tl.dot(tl.load(a + k * 16384 + tile), tl.load(b + k * 16384 + tile), total)
        tl.store(out + tile, total)

    # Its pipeline does not fit into this card's shared memory at the first attempt.
    compiled = dots.warmup(
        tl.float16, tl.float16, tl.float32, 5, num_warps=8, num_stages=4, target="sm_120"
    )
    (source := tmp_path / "dots.tile.mlir").write_text(compiled.asm["tile"])
    command = [TEGULA_OPT, source, "--compile-to=ptx", "--architecture=sm_120"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == compiled.asm["ptx"]


@pytest.mark.gpu
def test_a_launch_runs_in_a_context_of_the_users(run_python):
    script = """
        import ctypes, tegula, tegula.language as tl

        @tegula.jit
        def fill(out, value):
            tl.store(out, value)

        cuda = ctypes.CDLL("libcuda.so.1")
        assert cuda.cuInit(0) == 0
        for value in 5, 7:
            context, pointer, result = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_int32()
            assert cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
            assert cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(4)) == 0

            class Array:
                __cuda_array_interface__ = {
                    "shape": (1,), "typestr": "<i4", "data": (pointer.value, False), "version": 3
                }

            fill[(1,)](Array(), value)
            assert cuda.cuMemcpyDtoH_v2(ctypes.byref(result), pointer, ctypes.c_size_t(4)) == 0
            assert cuda.cuCtxDestroy_v2(context) == 0
            print(result.value)
    """
    assert run_python(script).split() == ["5", "7"]
