"""A short seeded run of each fuzzer, and of the machinery that reports a failure."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from fuzz import search
from fuzz.__main__ import _report
from fuzz.kernels import kernels
from fuzz.worker import Outcome, Worker

TESTS = Path(__file__).parents[2]


def fuzz(*arguments, folder):
    command = [sys.executable, "-m", "fuzz", *map(str, arguments), "--seed", "0", "--shrink", "0"]
    command += ["--jobs", "2", "--coverage", "--failures", folder]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True, check=False)
    reports = "\n".join(path.read_text() for path in sorted(folder.glob("*.py"))[:1])
    assert done.returncode == 0, done.stdout + done.stderr + reports
    lines = (line.split(maxsplit=1) for line in done.stdout.splitlines())
    return {feature: int(count) for count, feature in lines if count.isdigit()}


@pytest.mark.slow
def test_kernels_agree_with_their_twins(tmp_path):
    reached = fuzz("kernels", "--count", 100, "--assemble-every", 4, folder=tmp_path)
    for feature in ("hw.async_dot", "thread.mma", "hw.copy", "hw.bulk_load", "hw.bulk_store"):
        assert reached[feature]
    assert reached["a conversion within warps"]
    assert reached["a conversion across warps"]


@pytest.mark.slow
def test_aliased_arguments_and_wrapping_offsets_agree(tmp_path):
    assert fuzz("hazards", "--count", 60, "--assemble-every", 10, folder=tmp_path)["tile.store"]


@pytest.mark.slow
def test_neighbours_agree_with_their_twins(tmp_path):
    reached = fuzz("neighbours", "--count", 12, "--assemble-every", 3, folder=tmp_path)
    assert reached["a multicast load"]


@pytest.mark.slow
def test_epilogues_agree_with_their_twins(tmp_path):
    reached = fuzz("epilogues", "--count", 12, "--assemble-every", 1, folder=tmp_path)
    assert reached["a loop over programs"]
    assert reached["stores that overlap dots"]
    for kind in "a last wave in parts", "producer warps that take turns":
        assert reached[kind]
    assert reached["a depth divided among warps"]


@pytest.mark.slow
def test_layers_agree_with_their_twins(tmp_path):
    reached = fuzz("layers", "--count", 6, folder=tmp_path)
    assert reached["pooled rings"]
    assert reached["a tile fetched again"]


@pytest.mark.slow
def test_every_kind_of_schedule_agrees(tmp_path):
    reached = fuzz("schedules", "--count", 40, folder=tmp_path)
    kinds = ["a pipelined load", "a load by producers", "a load carried in registers"]
    kinds += ["indices that lead a pipelined load", "a delayed dot", "warpgroups that take turns"]
    kinds += ["a skipped mask", "a ragged copy", "a counted while loop"]
    kinds += ["sums rescaled early", "merged rings", "a parked tile"]
    kinds += ["producers that copy", "producers beside a staged operand", "a loop over programs"]
    kinds += ["partial sums", "a load that starts early", "last rounds in blocks of their own"]
    kinds += ["an operand held in registers", "producers beside two resident programs"]
    assert not [kind for kind in kinds if not reached[kind]]


@pytest.mark.gpu
def test_kernels_agree_with_their_twins_on_the_gpu(tmp_path):
    assert fuzz("kernels", "--count", 20, "--device", "cuda", folder=tmp_path)["tile.store"]


@pytest.mark.parametrize("generator", ["wrong-kernels", "wrong-ir"])
@pytest.mark.slow
def test_mistakes_end_in_diagnostics(generator, tmp_path):
    messages = fuzz(generator, "--count", 60, folder=tmp_path)
    assert len(messages) > 10


def misbehave(case, folder):
    if case == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(1000 if case == "hang" else 0)
    return Outcome("passed")


@pytest.mark.slow
def test_a_worker_outlives_a_crash_and_a_hang(monkeypatch):
    monkeypatch.setattr("fuzz.worker._ENVIRONMENT", {})
    worker = Worker(seconds=60)
    try:
        assert worker.run(misbehave, "crash").report == "the process died with status -9"
        assert worker.run(misbehave, "well").status == "passed"
        worker.seconds = 0.1
        assert worker.run(misbehave, "hang").report.startswith("no answer")
    finally:
        worker.stop()


@pytest.mark.slow
def test_a_failure_shrinks():
    def run(case):
        return Outcome("failed" if "tl.store" in case else "passed", "a store")

    seed = next(n for n in range(100) if "tl.store" in search.generate(kernels(), n))
    shrunk, outcome = search.shrink(kernels(), seed, run, seconds=60)
    assert outcome.status == "failed"
    assert shrunk.count("tl.store") == 1
    assert len(shrunk) < len(search.generate(kernels(), seed))


def test_a_failure_is_reported_before_it_shrinks(tmp_path, monkeypatch, capsys):
    path = tmp_path / "kernels_7.py"

    def shrink(*arguments):
        assert path.read_text() == "# wrong\nlarge"
        assert "seed 7 failed" in capsys.readouterr().out
        return "small", Outcome("failed", "still wrong")

    monkeypatch.setattr(search, "shrink", shrink)
    options = argparse.Namespace(generator="kernels", failures=tmp_path, shrink=60)
    _report(options, 7, "large", Outcome("failed", "wrong"), run=None)
    assert path.read_text() == "# still wrong\nsmall"
