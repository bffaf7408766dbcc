"""Launches under torch.compile, make_fx and FakeTensorMode."""

import dataclasses
import enum
import io
import typing

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fresh_dynamo")]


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


def last_wins():
    times = iter(range(0, -1000, -1))
    return lambda call, quantiles: call() or next(times)


def tuned(kernel, *values, key=(), hook=None, **options):
    configs = [tegula.Config(each, pre_hook=hook) for each in values]
    return tegula.autotune(configs, key, do_bench=last_wins(), cache_results=False, **options)(
        kernel
    )


@tegula.jit
def count_programs(out, n, share=1, TILE: tl.constexpr = (1, 1), SCALE: tl.constexpr = 1):
    tl.store(out, tl.num_programs(0))


def programs_for(kernel):
    def grid(meta):
        return (tegula.cdiv(meta["n"], meta["share"] * meta["TILE"][0] * int(meta["SCALE"])),)

    def program(x):
        out = x.new_empty(1)
        kernel[grid](out, x.numel())
        return out

    return program


@pytest.mark.parametrize(
    "values",
    [
        ({"share": 4}, {"share": 2}),
        ({"TILE": (4, 1)}, {"TILE": (2, 1)}),
        ({"share": 1}, {"share": 1, "SCALE": 2}),
        ({"SCALE": 0}, {"SCALE": 2}),
    ],
    ids=["run-time argument", "tuple", "default", "failing grid"],
)
def test_the_grid_is_that_of_the_chosen_config(where, values):
    def prune(configs, named, **kwargs):
        return [each for each in configs if each.kwargs.get("SCALE") != 0]

    kernel = tuned(count_programs, *values, prune_configs_by={"early_config_prune": prune})
    assert traced(programs_for(kernel), "eager")(torch.empty(8, device=where)).item() == 4


def test_the_grid_follows_a_heuristic_that_overrides_a_config(where):
    halving = tegula.heuristics({"share": lambda args: args["n"] // args["share"]})
    compiled = traced(programs_for(tuned(halving(count_programs), {"share": 4}, {"share": 2})))
    assert [compiled(torch.empty(n, device=where)).item() for n in (8, 12, 16)] == [2] * 3


def test_the_grid_follows_configs_that_pruning_makes_for_some_sizes(where):
    def prune(configs, named, **kwargs):
        return configs if named["n"] > 8 else [tegula.Config({"share": 3})]

    pruning = {"early_config_prune": prune}
    kernel = tuned(count_programs, {"share": 4}, {"share": 2}, key=["n"], prune_configs_by=pruning)
    compiled = traced(programs_for(kernel), "eager", dynamic=True)
    assert [compiled(torch.empty(n, device=where)).item() for n in (12, 6)] == [6, 2]


def test_pruning_that_only_selects_needs_one_graph_and_may_read_data(where):
    def prune(configs, named, **kwargs):
        assert named["out"].data_ptr() and named["out"].tolist()
        return [each for each in configs if each.kwargs["share"] < named["n"]]

    pruning = {"early_config_prune": prune}
    kernel = tuned(count_programs, {"share": 2}, {"share": 8}, key=["n"], prune_configs_by=pruning)
    compiled = traced(programs_for(kernel), "eager", dynamic=True)
    assert compiled(torch.empty(16, device=where)).item() == 2
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(torch.empty(6, device=where)).item() == 3


def test_a_config_that_was_not_traced_is_an_error(where):
    kernel = tuned(count_programs, {"share": 4}, {"share": 2})
    compiled, x = traced(programs_for(kernel), "eager"), torch.empty(8, device=where)
    compiled(x)
    kernel.cache[next(iter(kernel.cache))] = tegula.Config({"share": 2, "SCALE": 2})
    with pytest.raises(tegula.errors.AutotunerError, match="no grid for it"):
        compiled(x)


def test_a_config_hook_shapes_a_descriptor_and_writes_a_tensor(where):
    def hook(args):
        args["source"].block_shape = [args["ROWS"], 4]
        args["offset"].add_(1)

    @tegula.jit
    def row_totals(source, offset, out, ROWS: tl.constexpr):
        first = tl.program_id(0) * ROWS
        totals = tl.sum(source.load([first, 0]).reshape(ROWS, 4), 1)
        tl.store(out + first + tl.arange(0, ROWS), totals + tl.load(offset))

    kernel = tuned(row_totals, {"ROWS": 2}, {"ROWS": 4}, hook=hook)

    def program(x):
        offset, out = x.new_zeros(1), x.new_zeros(8)
        source = TensorDescriptor.from_tensor(x, [1, 1])
        kernel[lambda meta: (8 // meta["source"].block_shape[0],)](source, offset, out)
        return out + offset

    x = torch.arange(32.0, device=where).view(8, 4)
    assert torch.equal(traced(program)(x), x.sum(1) + 2)


def test_integers_are_faithful(where):
    @tegula.jit
    def copy(x, out, rows, row_stride, column_stride, seed: tl.uint32, large):
        block = tl.make_tensor_descriptor(x, [rows, 4], [row_stride, column_stride], [2, 4])
        i = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.store(out + i, block.load([0, 0]) + seed + (large >> 62))

    def program(x, seed):
        out = torch.empty_like(x)
        copy[(1,)](x, out, x.shape[0], *x.stride(), seed, 2**64 - 1)
        return out

    x = torch.arange(8.0, device=where).view(2, 4)
    assert torch.equal(traced(program, dynamic=True)(x, 1000), x + 1003)


class Kind(enum.IntEnum):
    ADD = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    width: int
    dtype: tl.dtype


class Pair(typing.NamedTuple):
    source: torch.Tensor
    out: torch.Tensor


def test_enums_dataclasses_named_tuples_and_numpy_scalars(where):
    @tegula.jit
    def apply(pair, scale, shift, KIND: tl.constexpr, SETTINGS: tl.constexpr, N: tl.constexpr):
        i = tl.arange(0, SETTINGS.width * N)
        x = (tl.load(pair.source + i) * scale).to(SETTINGS.dtype)
        tl.store(pair.out + i, x + shift if KIND == Kind.ADD else x)

    settings, two = Settings(4, tl.int32), np.int64(2)

    def program(x, scale):
        out = torch.empty_like(x)
        apply[(two - 1,)](Pair(x, out), scale, two, Kind.ADD, settings, two)
        return out

    x, compiled = torch.arange(8.0, device=where), traced(program)
    for scale in (np.float64(0.5), np.float64(1.5)):
        assert torch.equal(compiled(x, scale), (x * scale).floor() + 2)


def test_run_and_questions_to_the_driver(where):
    kernel = tuned(tegula.heuristics({"alpha": lambda args: 2.0})(axpy), {"BLOCK": 8})

    def program(x):
        driver, once, twice = tegula.runtime.driver.active, torch.empty_like(x), torch.empty_like(x)
        gpu = driver.utils.get_device_properties(driver.get_current_device())
        assert gpu["multiprocessor_count"] > 0 and tegula.is_available() == x.is_cuda
        axpy.run(x, None, once, 8, driver.get_current_target().arch * 1.0, grid=(1,), warmup=False)
        kernel.run(once, None, twice, 8, grid=(1,), warmup=False)
        return twice

    x = torch.arange(8.0, device=where)
    assert torch.equal(traced(program)(x), program(x))


def test_written_tensors_are_found_for_the_real_target(monkeypatch):
    @tegula.jit
    def mark(new, old):
        tl.store(new if tl.target_info.cuda_capability_geq(9, 0) else old, 1)

    @traced
    def program(x):
        new, old = x + 0, x + 0
        mark[(1,)](new, old)
        return torch.cat([new, old])

    for target, want in [("sm_80", [0, 1]), ("sm_90a", [1, 0])]:
        monkeypatch.setenv("TEGULA_TARGET", target)
        assert program(torch.zeros(1)).tolist() == want


def test_a_write_that_was_not_traced_is_an_error(where):
    first = True

    @tegula.jit
    def mark(a, b):
        tl.store(a if first else b, 1)

    compiled, x = traced(lambda x: mark[(1,)](x, x + 1)), torch.zeros(1, device=where)
    compiled(x)
    first = False
    with pytest.raises(RuntimeError, match="mark writes 'b', which it did not when it was traced"):
        compiled(x)


def test_a_write_through_a_table_of_pointers_breaks_the_graph(where):
    @tegula.jit
    def set_through(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 5.0)

    def program(x, table):
        x += 1
        set_through[(1,)](table)
        return x * 2

    x = torch.zeros(1, device=where)
    table = torch.tensor([x.data_ptr()], device=where)
    with pytest.raises(Exception, match="table of pointers"):
        traced(program)(x, table)
    assert torch.compile(program, backend="aot_eager")(x, table).item() == 10


def test_a_kernel_that_writes_nothing_still_runs():
    @tegula.jit(debug=True)
    def check(x):
        tl.device_assert(tl.load(x) > 0, "not positive")

    with pytest.raises(tegula.KernelError, match="not positive"):
        traced(lambda x: check[(1,)](x), "inductor")(torch.zeros(1))


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_a_dynamic_size(where, strict):
    kernel = tuned(axpy, {"BLOCK": 4}, {"BLOCK": 8})

    class Model(torch.nn.Module):
        def forward(self, x):
            out = torch.zeros_like(x)
            kernel[covering(x.numel())](x[1:], x, out[1:], x.numel() - 1)
            return out

    size, file = torch.export.Dim("size", min=4), io.BytesIO()
    example, x = torch.ones(6, device=where), torch.arange(20.0, device=where)
    program = torch.export.export(Model(), (example,), dynamic_shapes=[{0: size}], strict=strict)
    for each in (program, program.run_decompositions()):
        assert torch.equal(each.module()(x), Model()(x))
    torch.export.save(program, file)
    assert torch.equal(torch.export.load(file).module()(x), Model()(x))
