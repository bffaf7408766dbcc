"""Compiled kernels, errors, timing, and the small functions around them."""

import pickle
import sys
import time

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula import errors, testing
from tegula.compiler import _toolchain
from tegula.runtime import cache, driver

needs_ptxas = pytest.mark.skipif(not _toolchain.find().ptxas, reason="needs ptxas")


def copy(x, target, BLOCK: tl.constexpr = 512):
    i = tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(x + i))


@needs_ptxas
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a"])
def test_warmup_compiles_for_a_gpu_that_is_not_there(architecture):
    kernel = tegula.jit(copy).warmup(torch.float32, np.float32, grid=(1,), target=architecture)
    assert list(kernel.asm) == ["tile", "gpu", "thread", "llvm", "ptx", "cubin"]
    assert "tile.load" in kernel.asm["tile"]
    assert "#tile.layout" in kernel.asm["gpu"]
    assert kernel.asm["ttgir"] == kernel.asm["gpu"]
    assert "define" in kernel.asm["llvm"]
    assert f".target {architecture}" in kernel.asm["ptx"]
    assert kernel.asm["cubin"].startswith(b"\x7fELF")
    assert kernel.n_regs > 0
    assert kernel.n_spills == 0


@needs_ptxas
def test_sass_needs_the_disassembler(monkeypatch):
    kernel = tegula.jit(copy).warmup(torch.float32, torch.float32, grid=(1,), target="sm_80")
    assert "STG.E" in kernel.asm["sass"]
    monkeypatch.setattr(_toolchain, "find_tool", lambda tool: "")
    monkeypatch.setenv("PATH", "")
    assert "sass" not in kernel.asm
    with pytest.raises(KeyError, match="needs nvdisasm"):
        kernel.asm["sass"]


def test_a_compiled_kernel_launches_with_its_options(device):
    @tegula.jit
    def fill(out, n, num_stages: tl.constexpr, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(out + i, num_stages, mask=i < n)

    out = torch.zeros(64, device=device)
    compiled = fill.warmup(out, 48, BLOCK=64, num_stages=2, num_warps=1, grid=(1,))
    assert compiled[(1, 1, 1)](out, 32, 2, 64) is compiled
    assert out.sum() == 64
    other = compiled[(1,)](out, 33, 2, 64)
    assert (out.sum(), other.metadata.num_warps) == (66, 1)


@needs_ptxas
def test_a_launch_returns_the_kernel_that_warmup_compiled(device, target):
    kernel = tegula.jit(copy)
    x, out = torch.ones(512, device=device), torch.zeros(512, device=device)
    compiled = kernel.warmup(x, target=out, grid=(1,))
    assert not out.any()
    assert kernel[(1,)](x, out) is compiled
    assert ".entry copy" in compiled.asm["ptx"]
    assert compiled.metadata.target == target
    assert (
        f"128 threads, 0 bytes of shared memory, {compiled.n_regs} registers" in compiled.explain()
    )


def test_a_dump_has_every_stage_even_of_a_cached_kernel(tmp_path, monkeypatch):
    x = np.ones(512, np.float32)
    tegula.jit(copy)[(1,)](x, x)
    monkeypatch.setenv("TEGULA_DUMP_DIR", str(tmp_path / "dump"))
    tegula.jit(copy)[(1,)](x, x)
    (folder,) = (tmp_path / "dump").iterdir()
    stages = {"copy.tile.mlir", "copy.gpu.mlir", "copy.thread.mlir", "copy.ll", "copy.ptx"}
    assert stages <= {path.name for path in folder.iterdir()}


def test_tools_are_found_in_nvidias_wheels(tmp_path, run_python, monkeypatch):
    for name in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        (path := tmp_path / "nvidia" / "cu13" / name).parent.mkdir(parents=True)
        path.touch()
        monkeypatch.delenv(f"TEGULA_{path.name.split('.')[0].upper()}", raising=False)
    shown = run_python("from tegula.__main__ import main; main()", "info")
    assert shown.count(str(tmp_path / "nvidia")) == 2


def test_importing_tegula_imports_no_framework(run_python):
    script = "import sys, tegula; print({'torch', 'numpy', 'triton'} & set(sys.modules))"
    assert run_python(script) == "set()\n"


def test_an_error_shows_its_call_chain_and_pickles():
    chain = [
        errors.SourceLocation("a.py", 3, 9, "outer", "    y = inner(x)"),
        errors.SourceLocation("b.py", 7),
    ]
    error = pickle.loads(pickle.dumps(tegula.CompilationError("no good", chain)))
    assert str(error).splitlines() == [
        "no good",
        '  File "a.py", line 3, in outer',
        "    y = inner(x)",
        "        ^",
        '  File "b.py", line 7',
    ]
    error = pickle.loads(pickle.dumps(tegula.OutOfResources(9, 8, "shared memory")))
    assert (error.required, error.limit, error.name) == (9, 8, "shared memory")


def test_integer_helpers():
    assert [tegula.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
    sizes = (0, 1, 2, 3, 2**40 + 1)
    assert [tegula.next_power_of_2(n) for n in sizes] == [0, 1, 2, 4, 2**41]
    assert [tegula.next_power_of_2(np.int64(n)) for n in sizes] == [0, 1, 2, 4, 2**41]


def test_tritons_attributes_of_a_kernel():
    kernel = tegula.jit(copy, do_not_specialize=["x"], repr=lambda specialization: "name")
    assert (kernel.fn, kernel.__name__, kernel.constexprs) == (copy, "copy", [2])
    assert [(p.name, p.do_not_specialize, p.has_default) for p in kernel.params] == [
        ("x", True, False),
        ("target", False, False),
        ("BLOCK", False, True),
    ]
    assert kernel.src.startswith("def copy(")
    assert isinstance(kernel, tegula.runtime.jit.JITFunction)


def test_the_cache_key_covers_callees_and_their_constants():
    def make(value):
        @tegula.jit
        def inner():
            return value

        @tegula.jit
        def outer(out):
            tl.store(out, inner())

        return outer

    assert make(1).cache_key == make(1).cache_key != make(2).cache_key


def test_the_driver_describes_a_gpu_real_or_simulated():
    assert driver.active.get_current_target().backend == "cuda"
    assert driver.active.utils.get_device_properties(0)["max_shared_mem"] > 48 * 1024
    kind = "cuda" if tegula.is_available() else "cpu"
    assert driver.active.get_active_torch_device().type == kind


def test_the_file_cache_manager():
    manager = cache.get_cache_manager("a-library")
    assert manager.get_file("notes") is None
    assert manager.put("text", "notes", binary=False) == manager.get_file("notes")


def test_do_bench_summarizes_its_calls(monkeypatch):
    now, durations = [0.0], iter([9, 1, 2, 6] * 4)

    def work():
        now[0] += next(durations) / 1e3

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    leaf = torch.ones(1, requires_grad=True)
    leaf.grad = torch.ones(1)
    assert testing.do_bench(work, 0, 5, [leaf]) == pytest.approx(3)
    assert leaf.grad is None
    assert testing.do_bench(work, 0, 5, return_mode="median") == pytest.approx(2)
    assert testing.do_bench(work, 0, 5, return_mode="all") == pytest.approx([1, 2, 6])
    assert testing.do_bench(work, 0, 5, quantiles=[0, 0.75]) == pytest.approx([1, 4])
    with pytest.raises(ValueError, match="return_mode"):
        testing.do_bench(work, return_mode="mode")


@pytest.mark.gpu
@pytest.mark.parametrize("bench", [testing.do_bench, testing.do_bench_cudagraph])
def test_timing_on_a_gpu_runs_the_kernel(bench):
    kernel = tegula.jit(copy)
    x, out = torch.ones(512, device="cuda"), torch.zeros(512, device="cuda")
    low, high = bench(lambda: kernel[(1,)](x, out), rep=2, quantiles=[0.2, 0.8])
    assert 0 < low <= high
    assert out.all()


@pytest.mark.slow
def test_perf_report_makes_a_table(tmp_path):
    table = testing.Benchmark(["n"], [1, 2], "power", [2, 3], ["square", "cube"], "powers", {})
    testing.perf_report(table)(lambda n, power: n**power).run(save_path=str(tmp_path))
    assert (tmp_path / "powers.csv").read_text().split() == ["n,square,cube", "1,1,1", "2,4,8"]


def test_perf_report_draws_each_line_with_its_range(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gca()))
    table = testing.Benchmark(
        *(["n"], [1, 2], "power", [2, 3], ["square", "cube"], "powers", {}),
        ylabel="ms",
        x_log=True,
        styles=[("red", "-"), ("blue", "--")],
    )
    report = testing.perf_report(table)(lambda n, power: (n**2, 0, 9) if power == 2 else n**3)
    report.run(save_path=str(tmp_path))
    assert (tmp_path / "powers.png").read_bytes().startswith(b"\x89PNG") and not shown
    report.run(show_plots=True)
    (axes,) = shown
    lines = [(line.get_label(), list(line.get_ydata()), line.get_color()) for line in axes.lines]
    assert lines == [("square", [1, 4], "red"), ("cube", [1, 8], "blue")]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_xscale()) == ("n", "ms", "log")
    assert len(axes.collections) == 1
    pyplot.close(axes.figure)


def test_perf_report_says_that_it_cannot_show_plots(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    table = testing.Benchmark(["n"], [1], "power", [2], ["square"], "powers", {})
    with pytest.warns(RuntimeWarning, match="needs matplotlib"):
        testing.perf_report(table)(lambda n, power: n**power).run(show_plots=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tegula.Config({}, num_warp=2), "'num_warp'. Did you mean 'num_warps'\\?$"),
        (lambda: tegula.autotune([], keys=[]), "'keys'. Did you mean 'key'\\?$"),
        (lambda: tegula.jit(no_inline=True)(copy), "'no_inline'. Did you mean 'noinline'\\?$"),
        (
            lambda: tegula.Config({}, colour=2),
            r"^Config.. got .* 'colour'. It takes \(kwargs, num_",
        ),
        (lambda: tegula.Config(num_warps=2), "missing 1 required positional argument: 'kwargs'$"),
    ],
)
def test_decorators_and_configs_suggest_keywords(call, message):
    with pytest.raises(TypeError, match=message):
        call()
