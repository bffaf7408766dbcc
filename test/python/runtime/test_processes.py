"""Kernels cross into other processes by pickle and by fork, and let their own process end."""

import copy
import gc
import pickle
import weakref

import cloudpickle
import numpy as np
import pytest

import tegula
import tegula.language as tl


@tegula.constexpr_function
def twice(value):
    return 2 * value


@tegula.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out, twice(VALUE))


@tegula.autotune([tegula.Config({"BASE": 1}), tegula.Config({"BASE": 1}, num_warps=2)], [])
@tegula.heuristics({"VALUE": lambda arguments: arguments["BASE"] + 1})
@tegula.jit
def layered(out, BASE: tl.constexpr, VALUE: tl.constexpr):
    tl.store(out, VALUE)


renamed = tegula.heuristics({"VALUE": lambda arguments: 3})(fill)


class Namespace:
    @tegula.jit
    def inner(out):
        tl.store(out, 1)


def plain(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


def result(kernel, *arguments):
    kernel[(1,)](out := np.zeros(1, np.int32), *arguments)
    return out[0]


@pytest.mark.parametrize("module", [pickle, cloudpickle])
def test_a_kernel_with_a_name_pickles_as_that_name(module):
    assert (result(fill, 1), result(layered), result(renamed)) == (2, 2, 6)
    for kernel in twice, fill, layered, layered.fn, layered.fn.fn, renamed, Namespace.inner:
        for protocol in (2, pickle.HIGHEST_PROTOCOL):
            assert pickle.loads(module.dumps(kernel, protocol)) is kernel
        assert copy.copy(kernel) is copy.deepcopy(kernel) is kernel


def test_a_kernel_without_a_name_is_made_again_from_its_function():
    kernel = tegula.jit(plain, do_not_specialize=["out"])
    kernel._unsafe_update_src(kernel.src.replace("out, VALUE)", "out, VALUE + 1)"))
    tuned = tegula.autotune([tegula.Config({"VALUE": 4}, num_warps=n) for n in (1, 2)], [])(kernel)
    assert result(tuned) == 5
    loaded = pickle.loads(pickle.dumps(tuned))
    assert (result(loaded), loaded.fn.do_not_specialize) == (5, ["out"])
    assert loaded.fn._token != kernel._token


def test_a_local_kernel_needs_cloudpickle_as_a_local_function_does():
    offset = 10

    @tegula.jit
    def local(out, VALUE: tl.constexpr):
        if VALUE:
            local(out, VALUE - 1)
        else:
            tl.store(out, offset)

    assert result(local, 2) == 10
    with pytest.raises((pickle.PicklingError, AttributeError), match="local"):
        pickle.dumps(local)
    assert result(pickle.loads(cloudpickle.dumps(local)), 1) == 10


def test_a_kernel_that_was_launched_can_be_collected():
    kernel = tegula.autotune([tegula.Config({})], [])(tegula.jit(plain))
    compiled = kernel[(1,)](out := np.zeros(1, np.int32), 1)
    compiled.launch((1,), out)
    references = [weakref.ref(each) for each in (kernel, kernel.fn, compiled, out)]
    del kernel, compiled, out
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_cloudpickle_sends_a_scripts_kernel_to_a_process_without_the_script(run_python, tmp_path):
    script = """
        import cloudpickle, os, pickle, sys, numpy as np, tegula, tegula.language as tl

        @tegula.jit
        def helper(x):
            return x + 1

        @tegula.autotune([tegula.Config({}, num_warps=n) for n in (1, 2)], [])
        @tegula.heuristics({"VALUE": lambda arguments: 41})
        @tegula.jit
        def fill(out, VALUE: tl.constexpr):
            tl.store(out, helper(VALUE))

        fill[(1,)](np.zeros(1, np.int32))
        assert pickle.loads(pickle.dumps(fill)) is fill
        with open(sys.argv[1], "wb") as file:
            cloudpickle.dump(fill, file)
        os.remove(__file__)
        """
    run_python(script, tmp_path / "kernel")
    assert result(pickle.loads((tmp_path / "kernel").read_bytes())) == 42


def test_a_child_can_launch_what_another_thread_was_compiling(run_python):
    run_python("""
        import os, signal, threading, numpy as np, tegula, tegula.language as tl

        parent, inside, forked = os.getpid(), threading.Semaphore(0), threading.Semaphore(0)

        def pause():
            if os.getpid() == parent:
                inside.release()
                forked.acquire()

        def paused(function):
            return lambda *args, **kwargs: (pause(), function(*args, **kwargs))[1]

        tegula._frontend.translate = paused(tegula._frontend.translate)
        tegula._core.compile = paused(tegula._core.compile)
        os.environ["TEGULA_CACHE_MB"] = "0"

        @tegula.autotune([tegula.Config({}, num_warps=n) for n in (1, 2)], [])
        @tegula.jit
        def fill(out):
            tl.store(out, 78)

        out = np.zeros(1, np.int32)
        threading.Thread(target=lambda: fill[(1,)](out), daemon=True).start()
        for stage in ("front end", "back end"):
            assert inside.acquire(timeout=60)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                fill[(1,)](out)
                os._exit(int(out[0]))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 78, stage
            forked.release()
        """)


def test_a_process_ends_cleanly_while_daemon_threads_launch(run_python):
    run_python("""
        import itertools, sys, threading, time, numpy as np, tegula, tegula.language as tl

        @tegula.jit
        def count(out, n: tl.int64, SALT: tl.constexpr = 0):
            for _ in range(n):
                tl.atomic_add(out, 1)

        def simulate(out):
            count[(4,)](out, 2**60)

        def launch(out):
            while True:
                count[lambda meta: (1,)](out, 1)

        def compile(out):
            for salt in itertools.count():
                tegula.jit(count.fn)[(1,)](out, 1, salt, num_stages=salt)

        for work in (simulate, launch, compile):
            out = np.zeros(1, np.int32)
            threading.Thread(target=work, args=(out,), daemon=True).start()
            while not out[0]:
                time.sleep(0.01)

        class SlowToClose:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        sys.modules["resource_holder"] = SlowToClose()
        """)
