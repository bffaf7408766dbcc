"""Which compiler gets a graph's kernels, through caches, workers and the backward."""

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.runtime import triton_heuristics

import tegula
from tegula.inductor import _hooks

pytestmark = pytest.mark.slow

WHERE = "cuda" if tegula.is_available() else "cpu"
SIMULATE = {"tegula.simulate": True}


class LeftToTriton(Exception):
    pass


@pytest.fixture
def triton_refuses(monkeypatch):
    """Sends CPU graphs to Triton too, and raises where it would be asked for a kernel."""

    def refuse(*args, **kwargs):
        raise LeftToTriton

    monkeypatch.setattr(torch.utils._triton, "triton_backend", refuse)
    monkeypatch.setattr(triton_heuristics.triton, "compile", refuse)
    with config.patch(cpu_backend="triton"):
        yield lambda: pytest.raises(Exception, match="LeftToTriton")


def wave(x):
    return (x * 3).sin()


def check_step(compiled):
    x = torch.arange(20.0, device=WHERE).requires_grad_()
    compiled(x).sum().backward()
    torch.testing.assert_close(x.grad, 3 * (3 * x.detach()).cos())


def test_disable_undoes_enable_and_the_caches_keep_both_apart(launched, restart, triton_refuses):
    compiled = torch.compile(wave)
    tegula.inductor.enable(simulate=True)
    try:
        check_step(compiled)
        restart()
        hits = counters["aot_autograd"]["autograd_cache_hit"]
        check_step(compiled)
        assert counters["aot_autograd"]["autograd_cache_hit"] == hits + 1
    finally:
        tegula.inductor.disable()
    assert len(launched) >= 4
    # The config is the same as in the simulation, so only tegula's part of the keys differs.
    with config.patch(_hooks._SIMULATION), triton_refuses():
        check_step(compiled)


def test_the_backend_serves_one_model_and_its_backward(launched, triton_refuses):
    x = torch.ones(9, device=WHERE, requires_grad=True)
    y = torch.compile(torch.tanh, backend="tegula", options=SIMULATE)(x)
    forward = len(launched)
    with triton_refuses():
        torch.compile(torch.cos)(x)
    y.sum().backward()
    assert len(launched) > forward > 0
    torch.testing.assert_close(x.grad, 1 - y.detach() ** 2)


def test_a_worker_compiles_and_the_parent_adds_a_binary_for_overlap(enabled, launched, monkeypatch):
    from torch._inductor import async_compile

    def bump(x, y):
        x.copy_(x * 2 + y)
        return y.exp()

    built, compile = [], tegula._core.compile
    monkeypatch.setattr(
        tegula._core, "compile", lambda *a, **k: built.append(a) or compile(*a, **k)
    )
    x = torch.ones(24, device=WHERE)
    with config.patch(compile_threads=2):
        try:
            async_compile.AsyncCompile.wait_pool_ready()
            assert torch.equal(torch.compile(lambda x: x + 4)(x), x + 4)
            assert launched and not built
            torch.testing.assert_close(torch.compile(bump)(x, x.clone()), x.new_ones(24).exp())
        finally:
            async_compile.shutdown_compile_workers()
    assert x.tolist() == [3] * 24 and built


def test_an_index_out_of_range_fails_its_assertion(enabled, launched):
    with pytest.raises(tegula.KernelError, match="index out of bounds"):
        torch.compile(lambda x, i: x[i] + 1)(torch.ones(5), torch.tensor([0, 5, 1]))


def test_a_config_that_does_not_fit_is_passed_over(enabled, launched, monkeypatch):
    from tegula.compiler._program import Program

    tried, build = [], Program.build

    def first_is_too_large(program):
        tried.append(program)
        if program is tried[0]:
            raise tegula.OutOfResources(2**20, 2**16, "shared memory")
        return build(program)

    monkeypatch.setattr(Program, "build", first_is_too_large)
    x = torch.arange(3000.0, device=WHERE)
    options = {"max_autotune_pointwise": True, "coordinate_descent_tuning": True}
    assert torch.equal(torch.compile(torch.neg, options=options)(x), -x)
    assert len(tried) > 2


def test_a_wrapper_in_cpp_is_refused(enabled):
    with pytest.raises(Exception, match=r"tegula does not support .* cpp_wrapper"):
        torch.compile(wave, options={"cpp_wrapper": True})(torch.ones(4, device=WHERE))


def test_an_inductor_that_does_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(_hooks, "install", _hooks.install.__wrapped__)
    monkeypatch.setattr(triton_heuristics.CompileResult, "_get_arg_lists", lambda self: None)
    with pytest.raises(tegula.TegulaError, match=r"Inductor of torch .*_get_arg_lists takes"):
        tegula.inductor.enable()
    assert _hooks._enabled is None


@pytest.mark.gpu
def test_cuda_graphs_replay_the_kernels(launched):
    compiled = torch.compile(wave, backend="tegula", mode="reduce-overhead")
    for step in range(6):
        x, before = torch.full((50,), step / 8, device="cuda"), len(launched)
        torch.testing.assert_close(compiled(x), wave(x))
    assert len(launched) == before > 0


@pytest.mark.gpu
def test_a_kernel_of_tritons_in_the_graph_is_compiled_by_tegula(launched):
    from triton_functions import scaled

    def function(x):
        scaled[(1,)](x, out := torch.empty_like(x), 1, 2.5, N=16)
        return out + 1

    x = torch.arange(16.0, device="cuda")
    result = torch.compile(function, backend="tegula", fullgraph=True)(x)
    assert torch.equal(result, x * 2.5 + 1) and any("scaled" in name for name in launched)
