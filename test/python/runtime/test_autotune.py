"""autotune and heuristics."""

import sys
import threading

import numpy as np
import pytest
import torch
from tegula.runtime.errors import AutotunerError

import tegula
import tegula.language as tl
from tegula import _core
from tegula.runtime import Autotuner
from tegula.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.usefixtures("compilations")


def accumulate(total, x, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 13, "unlucky")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + i, tl.load(total + i, mask=i < n) + tl.load(x + i, mask=i < n), mask=i < n)


def blocks(*sizes, **options):
    return [tegula.Config({"BLOCK": size}, **options) for size in sizes]


class Tuned:
    """`accumulate` with a timing function by which the block nearest to `n` is fastest."""

    def __init__(self, configs, tuner=tegula.autotune, key=("n",), **options):
        self.trials = []

        def do_bench(call, quantiles):
            call()
            call()
            self.trials.append(self.meta["BLOCK"])
            return [abs(self.meta["BLOCK"] - self.meta["n"])] * len(quantiles)

        options.setdefault("do_bench", do_bench)
        self.kernel = tuner(configs, key, **options)(tegula.jit(accumulate))

    def grid(self, meta):
        self.meta = meta
        return (tegula.cdiv(meta["n"], meta["BLOCK"]),)

    def __call__(self, n, dtype=np.float32, **options):
        """Launches, checks that the update was made once, and returns the block."""
        total, x = np.full(n, 100, dtype), np.arange(n, dtype=dtype)
        self.kernel[self.grid](total, x, n, **options)
        assert (total == x + 100).all()
        return self.meta["BLOCK"]


def test_the_fastest_config_is_kept_for_each_key_and_dtype():
    tuned = Tuned(blocks(16, 32, 64))
    assert [tuned(30), tuned(70), tuned(30), tuned(30, np.int32)] == [32, 64, 32, 32]
    assert tuned.trials == [16, 32, 64] * 3
    assert tuned.kernel.best_config == blocks(32)[0]
    assert [times[0] for times in tuned.kernel.configs_timings.values()] == [14, 2, 34]
    assert next(iter(tuned.kernel.cache))[:3] == (30, "float32", "float32")


def test_changes_to_the_cache_and_the_configs_take_effect():
    tuned = Tuned(blocks(16, 32), cache_results=False)
    assert tuned(30) == 32
    tuned.kernel.cache[next(iter(tuned.kernel.cache))] = blocks(8)[0]
    assert tuned(30) == 8
    tuned.kernel.cache.clear()
    assert (tuned(30), len(tuned.trials)) == (32, 4)
    tuned.kernel.configs = blocks(16)
    assert tuned(30) == 16
    tuned.kernel.configs[0] = blocks(8)[0]
    assert (tuned(30), len(tuned.trials)) == (8, 4)


def test_tuning_leaves_tensors_as_one_launch_does(device):
    options = {}
    if device == "cpu":
        options["do_bench"] = lambda call, quantiles: tegula.testing.do_bench(call, 0, 0)
    kernel = tegula.autotune(blocks(32, 64), ["n"], **options)(tegula.jit(accumulate))
    storage = torch.ones(150, device=device, requires_grad=True)
    x = torch.arange(100.0, device=device)
    kernel[lambda meta: (tegula.cdiv(100, meta["BLOCK"]),)](storage[50:51], x, 100)
    assert torch.equal(storage, torch.cat([torch.ones(50, device=device), x + 1]))
    assert len(kernel.configs_timings) == 2
    assert storage._version == 0


@pytest.mark.gpu
def test_tuning_in_a_cuda_graph():
    kernel = tegula.autotune(blocks(32, 64), [], use_cuda_graph=True, rep=1)(tegula.jit(accumulate))
    total, x = torch.ones(2, 32, device="cuda")
    kernel[(1,)](total, x, 32)
    assert total.tolist() == [2] * 32
    assert all(0 < times[0] < float("inf") for times in kernel.configs_timings.values())


def test_each_trial_starts_from_the_callers_data_or_from_zero():
    for options, start in [({}, 100), ({"reset_to_zero": ["total"]}, 0)]:
        seen = []

        def post_hook(arguments, exception, seen=seen):
            seen.append(arguments["total"][1])

        Tuned(blocks(16, 32), post_hook=post_hook, cache_results=False, **options)(30)
        assert seen == [start + 1] * 4


def test_hooks_of_the_tuner_and_of_a_config():
    calls = []

    def pre_hook(arguments, reset_only=False):
        calls.append("reset" if reset_only else "pre")
        arguments["x"] *= 1 if reset_only else 2

    configs = blocks(16, 32, pre_hook=lambda arguments: calls.append(arguments["BLOCK"]))
    tuned = Tuned(configs, pre_hook=pre_hook, restore_value=["x"])
    assert (tuned.kernel.user_defined_pre_hook, tuned.kernel.user_defined_post_hook) == (
        True,
        False,
    )
    assert [tuned(30), tuned(30)] == [32, 32]
    assert calls == [16, "pre"] * 2 + [32, "pre"] * 2 + ["reset", 32, 32]


def test_a_config_hook_can_shape_a_descriptor():
    def shape(arguments):
        arguments["out"].block_shape = [arguments["BLOCK"]]

    @tegula.autotune(
        blocks(16, 32, pre_hook=shape), [], do_bench=lambda call, quantiles: call() or 1
    )
    @tegula.jit
    def fill(out, BLOCK: tl.constexpr):
        out.store([0], tl.full([BLOCK], 1, tl.float32))

    out = torch.zeros(64)
    fill[(1,)](TensorDescriptor.from_tensor(out, [4]))
    assert out.tolist() == [1] * 16 + [0] * 48


def test_pruning():
    def early(configs, named_args, **kwargs):
        return [config for config in configs if config.kwargs["BLOCK"] <= named_args["n"]]

    def model(BLOCK, **arguments):
        return -BLOCK

    pruning = {"early_config_prune": early, "perf_model": model, "top_k": 2}
    tuned = Tuned(blocks(8, 16, 32, 64), prune_configs_by=pruning)
    assert (tuned(60), tuned.trials) == (32, [32, 16])
    with pytest.raises(AutotunerError, match="left accumulate without a config"):
        tuned(4)


def test_unusable_configs_are_skipped():
    unusable = [*blocks(13), *blocks(16, num_warps=64)]
    tuned = Tuned([*unusable, *blocks(32, 64)])
    assert (tuned(14), tuned.trials) == (32, [32, 64])
    assert Tuned([*unusable, *blocks(64, 32)], do_bench=None)(32) == 64
    for options in ({}, {"do_bench": None}):
        with pytest.raises(tegula.OutOfResources):
            Tuned(unusable[::-1], **options)(14)


def test_other_errors_are_not_hidden():
    with pytest.raises(tegula.CompilationError, match="arange"):
        Tuned(blocks(16, -4))(16)
    with pytest.raises(ValueError, match="BLOCK is set both by the launch and by autotune"):
        Tuned(blocks(16, 32))(16, BLOCK=16)


def test_the_simulator_takes_the_first_config_and_compiles_no_other(compilations):
    assert Tuned(blocks(16, 32), do_bench=None)(32) == 16
    assert len(compilations) == 1


def test_choices_persist_on_disk(compilations, tmp_path):
    assert Tuned(blocks(16, 32))(30) == 32
    later = Tuned(blocks(16, 32))
    assert (later(30), later.trials) == (32, [])
    changed = Tuned(blocks(16, 30))
    assert (changed(30), changed.trials) == (30, [16, 30])
    for path in tmp_path.rglob("*.timings"):
        path.write_text("[[1.0], ")
    damaged = Tuned(blocks(16, 32))
    assert (damaged(30), damaged.trials) == (32, [16, 32])


def test_configs_compile_in_parallel(monkeypatch):
    both_started, compile = threading.Barrier(2, timeout=60), _core.compile

    def meet(text, **options):
        both_started.wait()
        return compile(text, **options)

    monkeypatch.setattr(_core, "compile", meet)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1})
    assert Tuned(blocks(16, 32))(30) == 32


def test_a_progress_bar_shows_on_a_terminal_only(capsys, monkeypatch):
    Tuned(blocks(16, 32))(30)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    Tuned(blocks(16, 32))(20)
    shown = capsys.readouterr().err
    assert "compiling accumulate [" in shown
    assert f"timing accumulate [{'#' * 24}] 2/2" in shown


def test_an_unknown_key_warns():
    with pytest.warns(RuntimeWarning, match="key lists 'm', but accumulate has no such parameter"):
        assert Tuned(blocks(16, 32), key=["m", "n"])(30) == 32


def test_warmup_compiles_every_usable_config():
    kernel = Tuned(blocks(16, 13, 32)).kernel
    compiled = kernel.warmup(tl.float32, tl.float32, 64, grid=(1,), target="sm_80")
    assert [each.metadata.target for each in compiled] == ["sm_80"] * 2


def test_a_subclass_with_its_own_run_still_restores_tensors():
    class Exhaustive(Autotuner):
        def run(self, *args, **kwargs):
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            configs = self.prune_configs(kwargs)
            best = min(configs, key=lambda config: self._bench(*args, config=config, **kwargs))
            return self.fn.run(*args, **kwargs, **best.all_kwargs())

    def tuner(configs, key, **options):
        return lambda fn: Exhaustive(fn, fn.arg_names, configs, key, None, None, **options)

    tuned = Tuned(blocks(16, 32), tuner)
    assert [tuned(30), tuned(30), len(tuned.trials)] == [32, 32, 4]


def test_a_subclass_can_fill_the_cache_before_it_calls_run():
    class Preset(Autotuner):
        def run(self, total, x, n, **kwargs):
            if n == 30:
                self.cache[n, "float32", "float32", "cpu sm_90a"] = self.configs[0]
            return super().run(total, x, n, **kwargs)

    def tuner(configs, key, **options):
        return lambda fn: Preset(fn, fn.arg_names, configs, key, None, None, **options)

    tuned = Tuned(blocks(16, 32), tuner)
    assert [tuned(30), tuned(31), tuned(30), tuned.trials] == [16, 32, 16, [16, 32]]


@pytest.mark.parametrize("hooked", [False, True], ids=["native", "python"])
def test_heuristics_around_and_inside_autotune(hooked):
    @tegula.heuristics({"WIDE": lambda args: args["n"] > 100})
    @tegula.autotune(blocks(16, 32), ["WIDE"])
    @tegula.heuristics(
        {
            "TAIL": lambda args: args["n"] % args["BLOCK"],
            "num_warps": lambda args: 2 if args["TAIL"] else 1,
        }
    )
    @tegula.jit
    def describe(out, n, WIDE: tl.constexpr, BLOCK: tl.constexpr, TAIL: tl.constexpr):
        tl.store(out, WIDE * 10000 + BLOCK * 100 + TAIL)

    if hooked:
        describe.add_pre_run_hook(lambda *args, **kwargs: None)
    out = np.zeros(1, np.int32)
    for n, want, warps in [(35, 1603, 2), (32, 1600, 1), (105, 11609, 2)]:
        assert describe[(1,)](out, n).metadata.num_warps == warps
        assert out[0] == want
    assert len(describe.fn.cache) == 2
