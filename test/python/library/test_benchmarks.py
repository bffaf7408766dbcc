"""The benchmarks without a GPU: they check results, and outlive what they measure."""

import json
import subprocess
import sys
import types
from pathlib import Path

import pytest
from programs import ROOT

import tegula

pytestmark = pytest.mark.usefixtures("default_checks")

# In a process of its own, because the runner forks.
EVERY_CASE = """
import gc, os, pathlib, sys
gc.set_threshold(100_000)  # Collecting takes a quarter of the time of torch's imports.
from benchmarks import cases
from benchmarks.cases import suite
from benchmarks.harness import case, measure, report, workers

def make(machine):
    problem = suite.add(machine)

    def run(kernels, mode):
        if mode == 1:
            os._exit(1)
        [out] = problem.run(kernels, BLOCK=1024 if mode != 2 else -1024)
        return [out + 1 if mode == 3 else out]

    return problem._replace(run=run)

modes = [{"mode": mode} for mode in range(5)]
chosen = [case.Case("test/faulty", make, modes, case.KERNELS / "tuned.py")]
chosen += [each._replace(configs=each.configs[:1]) for each in cases.select(sys.argv[2:])]
results = measure.plan(chosen, [workers.TEGULA], pathlib.Path(sys.argv[1]))
for result in measure.time_all(results, case.SIMULATOR):
    assert "tegula µs" in report.summarize(result), [*report.failures(result)]
    for line in report.failures(result):
        print(line)
"""


def python(*arguments, status=0):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_every_kind_of_case_is_right_and_faults_cost_one_config(tmp_path):
    # At tiny sizes, the cases of one kind are all the same.
    kinds = ["suite", "launch", "plain/matmul-4104", "plain/*-384", "plain/*705x128"]
    kinds += ["layer-norm/*x128", "trimul/training-384*", "trimul/in-place-incoming*budget"]
    kinds += ["transition/training-705*", "pair-bias/*384", "block/forward-256"]
    died, refused, wrong = python("-c", EVERY_CASE, tmp_path, *kinds).splitlines()
    assert died == "test/faulty [mode=1] under tegula: the process died"
    assert refused.startswith("test/faulty [mode=2] under tegula: ValueError")
    assert wrong.startswith("test/faulty [mode=3] under tegula: wrong result")


def test_a_dry_run_compares_two_installs(tmp_path):
    (tmp_path / "tegula").symlink_to(Path(tegula.__file__).parent)
    options = ["--dry", "--no-triton", "--baseline", f"old={tmp_path}", "--out", tmp_path]
    assert "simulator: tegula" in python("-m", "benchmarks", "run", "launch/plain", *options)
    summary = json.loads((tmp_path / "bench.json").read_text())["cases"]["launch/plain"]["summary"]
    assert summary["vs old"] == summary["old µs"] / summary["tegula µs"]
    assert {"vs PyTorch", "compile vs old"} < summary.keys()


@pytest.mark.parametrize("adds", [True, False])
@pytest.mark.parametrize("says", [True, False])
def test_a_peer_is_checked_with_the_residual_that_it_declares(adds, says):
    from benchmarks.cases import trimul
    from benchmarks.harness.case import SIMULATOR

    def make(weights, c):
        return lambda pair, *rest: trimul.update(pair, *rest, weights) + adds * pair

    peer = types.ModuleType("adapter")
    vars(peer).update({"make": make} if says else {"make": make, "ADDS_RESIDUAL": False})
    problem = trimul.out_of_place(9, 32, "outgoing", True, SIMULATOR)
    for got, want in zip(problem.complete(problem.run(peer)), problem.exact(), strict=True):
        assert ((got - want).norm() / want.norm() < trimul.TOLERANCE) == (adds == says)


def test_ptx_records_differ_in_code_and_not_in_names(tmp_path):
    from benchmarks import ptx

    assert "Recorded 3 kernels" in python("-m", "benchmarks", "ptx", "suite/add", "--out", tmp_path)
    old, new = tmp_path / "suite/add", tmp_path / "edited"
    new.mkdir()
    for file in old.iterdir():
        text = file.read_text().replace("%rd", "%rd7").replace(".loc\t1 ", ".loc\t1 5")
        text = text.replace("add_param", "sum_param").replace("entry add", "entry sum")
        (new / file.name.replace(".add.", ".sum.")).write_text(text)
    assert not [*ptx.differences(old, new)]

    first, second, _ = sorted(new.iterdir())
    first.write_text(
        (old / first.name.replace("sum", "add")).read_text().replace("ret;", "bar.sync 0;\nret;")
    )
    second.unlink()
    changed, gone = ptx.differences(old, new)
    assert "barriers 0 -> 1" in changed and "+1 bar.sync" in changed
    assert gone.endswith("gone")


KERNELS = """
import triton
import triton.language as tl
from vllm.platforms import current_platform

assert current_platform.is_cuda() and not current_platform.is_rocm()

@triton.autotune([triton.Config({"BLOCK": n}) for n in (16, -1, 32, 64, 128)], [])
@triton.jit
def double(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) * FACTOR)
"""
WORKLOADS = """
import importlib, sys
from benchmarks.corpus.inputs import randn, workload, zeros

@workload(right={"bias": 0}, wrong={"bias": 1})
def mine(bias):
    kernels, x, out = importlib.import_module("my_kernels"), randn(128), zeros(128)
    kernels.FACTOR = 2 + bias * ("/old/" in sys.modules["tegula"].__file__)
    return lambda: (kernels.double[lambda meta: (128 // meta["BLOCK"],)](x, out), out)
"""


def test_the_corpus_runs_the_same_configs_and_compares_results(tmp_path):
    sources, old = tmp_path / "sources", tmp_path / "old"
    sources.mkdir(), old.mkdir()
    (old / "tegula").symlink_to(Path(tegula.__file__).parent)
    (sources / "my_kernels.py").write_text(KERNELS)
    (tmp_path / "workloads.py").write_text(WORKLOADS)
    command = ["-m", "benchmarks", "corpus", sources, "--more", tmp_path / "workloads.py"]
    command += ["--no-triton", "--out", tmp_path]
    output = python(*command, "mine_*", "--simulate", "--baseline", old, status=1)
    assert "mine_wrong differs from baseline's" in output and "mine_right differs" not in output
    sides = json.loads((tmp_path / "corpus.json").read_text())["cases"]["mine_right"]
    for side in sides.values():
        blocks = sorted(each["config"].split(",")[0] for each in side["launches"])
        assert blocks == ["BLOCK=128", "BLOCK=16", "BLOCK=64"]
        assert ["BLOCK=-1" in config for config in side["refused"]] == [True]

    python(*command, "mine_right", "--dry", "--configs", 1, "--code", tmp_path / "code")
    assert len([*tmp_path.glob("code/mine_right/double.BLOCK=16*.ptx")]) == 1
