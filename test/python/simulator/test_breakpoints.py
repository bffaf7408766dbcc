"""`breakpoint()` in a kernel, with the real pdb."""

import bdb
import io
import pdb
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

import tegula
import tegula.language as tl


@tegula.jit
def square(tile):
    product = tile * tile
    return product


@tegula.jit
def kernel(x, out, steps, N: tl.constexpr):
    pointers = x + tl.program_id(0) * N + tl.arange(0, N)
    total = tl.load(pointers)
    breakpoint()
    for step in range(steps):
        total = square(total) + step
    if tl.program_id(0) == 0:
        total = -total
    tl.store(out + tl.program_id(0), tl.sum(total))


def launch(programs=1):
    out = np.zeros(programs, np.int32)
    kernel[(programs,)](np.arange(3 * programs, dtype=np.int32), out, 2, N=3)
    return out.tolist()


@pytest.fixture
def debug(monkeypatch):
    """Types commands into pdb. Returns the answers, in which a stop is "-> " and its line."""

    def run(commands, action=launch):
        # From Python 3.13 on, pdb stops at the call of breakpoint() and not after it.
        first = "next;" * (sys.version_info >= (3, 13))
        typed, shown = io.StringIO((first + commands).replace(";", "\n") + "\n"), io.StringIO()
        debugger = pdb.Pdb(stdin=typed, stdout=shown, nosigint=True, readrc=False)
        debugger.prompt = ""
        monkeypatch.setattr(sys, "breakpointhook", debugger.set_trace)
        trace = sys.gettrace()
        try:
            run.result = action()
        finally:
            sys.settrace(trace)
            debugger.clear_all_breaks()
        lines = shown.getvalue().splitlines()
        return [line for line in lines if not re.match(r"> |-> breakpoint", line)]

    return run


def test_next_follows_loops_and_branches(debug):
    assert debug("p total, N;p pointers;n;n;p step, total;n;n;n;p total;n;c") == [
        "-> for step in range(steps):",
        "(array([0, 1, 2], dtype=int32), 3)",
        "x + [0 1 2]",
        "-> total = square(total) + step",
        "-> total = square(total) + step",
        "(1, array([0, 1, 4], dtype=int32))",
        "-> if tl.program_id(0) == 0:",
        "-> total = -total",
        "-> tl.store(out + tl.program_id(0), tl.sum(total))",
        "array([ -1,  -2, -17], dtype=int32)",
        "--Return--",
        "-> tl.store(out + tl.program_id(0), tl.sum(total))",
    ]
    assert debug.result == [-20]


def test_step_enters_a_helper_and_up_leaves_it(debug):
    assert debug("n;s;n;n;p product;up;p step;down;return;n;p step;c") == [
        "-> for step in range(steps):",
        "-> total = square(total) + step",
        "--Call--",
        "-> def square(tile):",
        "-> product = tile * tile",
        "-> return product",
        "array([0, 1, 4], dtype=int32)",
        "-> total = square(total) + step",
        "0",
        "-> return product",
        "--Return--",
        "-> return product",
        "-> total = square(total) + step",
        "1",
    ]


def test_a_breakpoint_can_be_set_at_a_line_and_memory_is_current(debug):
    line = kernel.fn.__code__.co_firstlineno + 9
    answers = debug(f"b {line};c;p out.tensor;n;p out.tensor;c")
    assert answers[2:4] == [
        "-> tl.store(out + tl.program_id(0), tl.sum(total))",
        "array([0], dtype=int32)",
    ]
    assert answers[-1] == "array([-20], dtype=int32)"


def test_programs_stop_in_order_and_one_can_be_chosen(monkeypatch):
    stops = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["total"].tolist())
    )
    expected = launch(3)
    assert stops == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    monkeypatch.setenv("TEGULA_PROGRAM", "1")
    assert launch(3) == expected and stops[3:] == [[3, 4, 5]]


def test_quit_ends_the_launch_and_leaves_no_thread(debug):
    threads = threading.active_count()
    try:
        debug("quit")
    except bdb.BdbQuit:
        pass
    assert not hasattr(debug, "result") and threading.active_count() == threads


def test_a_fault_leaves_the_variables_for_a_post_mortem(monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", lambda: None)
    with pytest.raises(tegula.KernelError, match="out-of-bounds store") as caught:
        kernel[(2,)](np.arange(6, dtype=np.int32), np.zeros(1, np.int32), 0, N=3)
    assert caught.value.argument == "out"
    assert caught.traceback[-1].locals["total"].tolist() == [3, 4, 5]


def test_every_kind_of_variable_is_shown(monkeypatch):
    seen = {}
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.update(sys._getframe(1).f_locals))

    @tegula.jit
    def kinds(x, y, n, HELPER: tl.constexpr):
        reused = 0
        for _ in range(n):
            reused = tl.zeros((2,), tl.float16)  # noqa: F841
        pair, either = (n, 0.5 * n), tl.where(tl.arange(0, 2) == 0, x, y + 1)  # noqa: F841
        block = tl.make_block_ptr(x, (n,), (1,), (2,), (4,), (0,))  # noqa: F841
        breakpoint()

    kinds[(1,)](np.zeros(8), np.zeros(8), 3, square)
    assert seen["pair"] == (3, 1.5) and "square" in repr(seen["HELPER"]) and "reused" not in seen
    assert (seen["either"].argument.tolist(), seen["either"].offsets.tolist()) == (
        ["x", "y"],
        [0, 1],
    )
    assert (repr(seen["block"].base), seen["block"].offsets) == ("x + 0", (2,))


def test_a_gpu_refuses_a_breakpoint():
    with pytest.raises(tegula.CompilationError, match=r"(?s)CPU tensors.*breakpoint\(\)"):
        kernel.run(np.zeros(3), np.zeros(1), 2, N=3, grid=(1,), warmup="sm_90a")


@pytest.mark.slow
def test_the_default_debugger_of_a_script(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy, tegula, tegula.language as tl\n"
        "@tegula.jit\n"
        "def count(n, on_cpu):\n"
        "    breakpoint()\n"
        "    tile = n + tl.arange(0, 3)\n"
        "    print('printed', tile)\n"
        "count[(1,)](5, numpy.zeros(1))\n"
        "print('finished')\n"
    )
    commands = "until 6\np tile * 2\nlonglist\ncontinue\n"
    done = subprocess.run(
        [sys.executable, script], input=commands, text=True, capture_output=True, timeout=60
    )
    assert f"> {script}(6)count()" in done.stdout, done.stderr
    assert "array([10, 12, 14], dtype=int32)" in done.stdout and "def count(" in done.stdout
    assert done.stdout.endswith("printed [5 6 7]\nfinished\n")
