"""Pre-run hooks, launch overrides and subclasses."""

import threading

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl


@pytest.fixture
def put():
    @tegula.jit
    def put(out, value, SCALE: tl.constexpr = 1, SHIFT: tl.constexpr = 0):
        tl.store(out, value * SCALE + SHIFT)

    return put


def test_hooks_run_in_order_on_every_launch(put, device):
    out, calls = torch.zeros(1, device=device), []
    put[(1,)](out, 2.0)
    first = put.add_pre_run_hook(lambda *args, **kwargs: calls.append((args, kwargs)))
    put.add_pre_run_hook(lambda *args, **kwargs: calls.append("second"))
    put[(1,)](out, value=3.0, num_warps=1)
    added = {"debug": False, "instrumentation_mode": ""}
    assert calls == [((out,), {"value": 3.0, "num_warps": 1, **added}), "second"]
    assert out.item() == 3

    first.remove()
    first.remove()
    put.warmup(out, 4.0, grid=(1,))
    assert calls[2:] == ["second"]
    put.pre_run_hooks = []
    put[(1,)](out, 5.0)
    assert (len(calls), out.item()) == (3, 5)


def test_a_hook_that_raises_stops_the_launch_before_binding(put, compilations):
    def refuse(*args, **kwargs):
        raise PermissionError("not now")

    launch = put[(1,)]
    put.pre_run_hooks.append(refuse)
    with pytest.raises(PermissionError, match="not now"):
        launch("not", "even", "valid", keyword=1)
    assert not compilations


def test_hooks_see_what_autotune_and_heuristics_add(put):
    kernel = tegula.autotune([tegula.Config({"SCALE": 3}), tegula.Config({"SCALE": 4})], [])(
        tegula.heuristics({"SHIFT": lambda args: args["SCALE"] * 100})(put)
    )
    out, seen = np.zeros(1, np.int32), []
    with kernel.add_pre_run_hook(lambda *args, **kwargs: seen.append(kwargs)):
        kernel[(1,)](out, 2)
        kernel[(1,)](out, 2)
    kernel[(1,)](out, 5)
    assert [(k["SCALE"], k["SHIFT"], k["num_warps"]) for k in seen] == [(3, 300, 4)] * 2
    assert out[0] == 315


def test_an_override_takes_launches_over(put):
    kernel = tegula.heuristics({"SHIFT": lambda args: 1})(put)
    out, meta = np.zeros(1, np.int32), torch.empty(1, device="meta")
    with tegula.override_launches(lambda *launch: launch):
        assert kernel[(2,)](meta, value=5) == (kernel, (2,), (meta,), {"value": 5})
        put.run(out, 5, grid=(1,), warmup=False)
    assert out[0] == 0
    kernel[(1,)](out, 5)
    assert out[0] == 6


def test_overrides_nest_and_can_let_a_launch_through(put):
    def changing(change):
        return tegula.override_launches(
            lambda kernel, grid, args, kwargs: kernel[grid](args[0], change(args[1]), **kwargs)
        )

    out = np.zeros(1, np.int32)
    with changing(lambda value: value + 1), changing(lambda value: value * 10):
        put[(1,)](out, 2)
    assert out[0] == 21


def test_an_override_is_local_to_its_thread(put):
    out = np.zeros(1, np.int32)
    with tegula.override_launches(lambda *launch: None):
        thread = threading.Thread(target=put[(1,)], args=(out, 7))
        thread.start()
        thread.join()
    assert out[0] == 7


def test_a_subclass_that_overrides_run_sees_every_launch(put):
    class Negating(tegula.JITFunction):
        def run(self, out, value, **kwargs):
            return super().run(out, -value, **kwargs)

    class Wrapper(tegula.KernelInterface):
        def __init__(self, fn):
            self.fn, self.arg_names = fn, fn.arg_names

        def run(self, *args, **kwargs):
            return self.fn.run(*args, SHIFT=1000, **kwargs)

    out = np.zeros(1, np.int32)
    configs = [tegula.Config({"SCALE": 2}), tegula.Config({"SCALE": 3})]
    tegula.autotune(configs, [])(Wrapper(Negating(put.fn)))[(1,)](out, 7)
    assert out[0] == 986
