"""Launches under torch.compile, make_fx and FakeTensorMode."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor


@tegula.jit
def axpy(x, y, out, n, alpha=1.0, TYPE: tl.constexpr = tl.float32, BLOCK: tl.constexpr = 32):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = alpha * tl.load(x + i, mask=i < n).to(TYPE)
    if y is not None:
        value += tl.load(y + i, mask=i < n)
    tl.store(out + i, value, mask=i < n)


def covering(n):
    return lambda meta: (tegula.cdiv(n, meta["BLOCK"]),)


def scaled_sum(x, y, alpha):
    out = torch.empty_like(x)
    axpy[covering(x.numel())](x, y, out, x.numel(), alpha)
    return out


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch._dynamo.reset()


@pytest.fixture
def where():
    """The code path does not matter here, so each test runs once."""
    return "cuda" if tegula.is_available() else "cpu"


def traced(fn, backend="aot_eager", **options):
    return torch.compile(fn, backend=backend, fullgraph=True, **options)


def test_one_graph_serves_all_sizes(where):
    compiled = traced(scaled_sum, dynamic=True)
    for n in (7, 33, 64, 705):
        x, y = torch.arange(float(n), device=where), torch.ones(n, device=where)
        with torch.compiler.set_stance("default" if n == 7 else "fail_on_recompile"):
            assert torch.equal(compiled(x, y, 2.0), 2 * x + y)


def test_constants_none_tuples_and_functions(where):
    @tegula.jit
    def negate(x):
        return -x

    @tegula.jit
    def apply(pointers, flip, FN: tl.constexpr, N: tl.constexpr):
        i = tl.arange(0, N)
        x = tl.load(pointers[0] + i)
        tl.store(pointers[1] + i, FN(x) if flip else x)

    def program(x):
        whole, out = torch.empty_like(x), torch.empty_like(x)
        axpy[(1,)](x, None, whole, x.numel(), TYPE=tl.int32, num_warps=1)
        apply[(1,)]((whole, out), True, negate, x.shape[0])
        return out

    x = torch.arange(8.0, device=where) + 0.5
    assert torch.equal(traced(program, dynamic=True)(x), -x.floor())


def test_autotune_heuristics_and_hooks(where):
    def prefer_last(call, quantiles, times=iter([2, 1] * 9)):  # noqa: B008
        return next(times)

    configs = [tegula.Config({"BLOCK": 64}), tegula.Config({"BLOCK": 16})]
    kernel = tegula.heuristics({"alpha": lambda args: 3.0 if args["y"] is None else 1.0})(
        tegula.autotune(configs, ["n"], do_bench=prefer_last, cache_results=False)(
            tegula.jit(axpy.fn)
        )
    )
    seen = []
    kernel.add_pre_run_hook(lambda *args, **kwargs: seen.append((type(args[0]), kwargs["BLOCK"])))

    def program(x):
        out = torch.zeros_like(x)
        kernel[covering(x.numel())](x, None, out, x.numel())
        return out

    compiled = traced(program, dynamic=True)
    for n in (100, 200):
        x = torch.arange(float(n), device=where)
        assert torch.equal(compiled(x), 3 * x)
    assert seen == [(torch.Tensor, 16)] * 2


def test_a_descriptor(where):
    @tegula.jit
    def fill(out):
        out.store([0], tl.full([16], 1, tl.float32))

    def program(x):
        fill[(1,)](TensorDescriptor.from_tensor(x, [16]))

    x = torch.zeros(32, device=where)
    traced(program)(x)
    assert x.tolist() == [1] * 16 + [0] * 16


def test_inside_an_autograd_function(where):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return scaled_sum(x, None, 3.0)

        @staticmethod
        def backward(ctx, grad):
            return scaled_sum(grad.contiguous(), None, 3.0)

    x = torch.arange(40.0, device=where, requires_grad=True)
    traced(lambda x: Triple.apply(x * x).sum())(x).backward()
    assert torch.equal(x.grad, 6 * x)


def in_place_on_views(x, y):
    half = x.shape[0] // 2
    axpy[covering(half)](x[half:], y, x[half:], half, 2.0)
    return scaled_sum(x, x, 1.0)


def test_inductor_with_views_and_aliases(where):
    compiled = traced(in_place_on_views, "inductor", dynamic=True)
    for n in (10, 90):
        x, y = torch.arange(float(n), device=where), torch.ones(n, device=where)
        eager = x.clone()
        assert torch.equal(compiled(x, y), in_place_on_views(eager, y))
        assert torch.equal(x, eager)


@tegula.jit
def bump_then_add(x, other, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + i) + 1)
    tl.debug_barrier()
    total = tl.load(x + i) + tl.load(other + i)
    tl.debug_barrier()
    tl.store(x + i, total)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize(
    "pick", [torch.clone, lambda x: x, lambda x: x[4:]], ids=["copy", "same", "view"]
)
def test_an_alias_sees_the_kernels_writes_and_a_copy_does_not(where, backend, pick):
    def program(x):
        bump_then_add[(1,)](x, pick(x), 8)

    x, eager = torch.arange(16.0, device=where), torch.arange(16.0, device=where)
    traced(program, backend)(x)
    program(eager)
    assert torch.equal(x, eager)


def test_heuristics_of_a_dynamic_size_and_a_dtype_argument(where):
    kernel = tegula.heuristics({"BLOCK": lambda args: tegula.next_power_of_2(args["n"])})(axpy)

    def program(x, dtype):
        out = torch.empty_like(x)
        kernel[covering(x.numel())](x, None, out, x.numel(), TYPE=dtype)
        return out

    compiled = traced(program, dynamic=True)
    for n, dtype in [(7, tl.int32), (33, tl.int32), (33, tl.float32)]:
        x = torch.arange(float(n), device=where) + 0.5
        assert torch.equal(compiled(x, dtype), x.floor() if dtype == tl.int32 else x)


@pytest.mark.gpu
def test_reduce_overhead():
    compiled = torch.compile(scaled_sum, fullgraph=True, mode="reduce-overhead")
    for step in range(4):
        x = torch.full((100,), float(step), device="cuda")
        assert torch.equal(compiled(x, x, 2.0), 3 * x)


def launches_in(fn, *args, **options):
    graph = make_fx(fn, **options)(*args)
    return graph, [node for node in graph.graph.nodes if "tegula" in str(node.target)]


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx_records_a_launch_and_what_it_writes(mode, where):
    x, y = torch.arange(40.0, device=where), torch.ones(40, device=where)
    graph, (launch,) = launches_in(lambda x, y: scaled_sum(x, y, 2.0), x, y, tracing_mode=mode)
    reads, writes = launch.args[2:4]
    assert (len(reads), len(writes)) == (2, 1)
    assert torch.equal(graph(y, x), 2 * y + x)


def test_fake_tensors_run_nothing():
    with torch._subclasses.FakeTensorMode():
        assert scaled_sum(torch.empty(2**40), None, 1.0).shape == (2**40,)


def test_the_graph_changes_with_the_kernel():
    def site(value):
        @tegula.jit
        def put(out):
            tl.store(out, value)

        return launches_in(lambda out: put[(1,)](out), torch.zeros(1))[1][0].args[0]

    assert site(1).rpartition("-")[0] == site(1).rpartition("-")[0] != site(2).rpartition("-")[0]


def test_a_warm_inductor_cache_works_in_a_new_process(run_python, tmp_path):
    script = """
        import tegula, tegula.language as tl
        import torch

        @tegula.jit
        def double(x, out):
            tl.store(out, 2 * tl.load(x))

        @torch.compile(fullgraph=True)
        def program(x):
            out = torch.empty_like(x)
            double[(1,)](x, out)
            return out

        result = program(torch.tensor([21])).item()
        print(result, torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"])
    """
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    assert [run_python(script, **cache) for _ in range(2)] == ["42 0\n", "42 1\n"]
