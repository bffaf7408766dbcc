"""Times other projects' kernels, unchanged, under tegula and its contenders, and compares results.

SOURCES holds their files: docs/performance.md lists them. The exit status is 1 if a workload fails
under tegula, or if its results differ from another contender's by more than rounding.
"""

import argparse
import dataclasses
import fnmatch
import functools
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..harness import options, report, timing
from ..harness.case import ABSENT_H100, SIMULATOR, Clock
from ..harness.workers import TEGULA, TRITON, Contender, Job, Worker, WorkerError, run_jobs
from . import inputs, session
from .session import LaunchKey, Setup
from .workloads import inductor

TOLERANCE, TURNS = 2e-2, 3
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "UNSLOTH_TRITON_FAST_LAUNCH": "0",  # Or its launches would not be seen.
    "FLA_DISABLE_BACKEND_DISPATCH": "1",  # Or it may call other libraries instead.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


@dataclasses.dataclass
class Side:
    """What one contender made of one workload."""

    failure: str | None = None
    error: float | None = None  # The largest difference from tegula's results.
    binaries: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    refused: dict[str, str] = dataclasses.field(default_factory=dict)
    launches: list[dict[str, Any]] = dataclasses.field(default_factory=list)


Results = dict[str, dict[Contender, Side]]


def log_of(setup: Setup, name: str, contender: Contender) -> Path:
    return (setup.code or setup.work) / f"{name}-{contender.name}.log"


def fail(setup: Setup, results: Results, name: str, who: Contender, error: WorkerError) -> None:
    results[name][who].failure = error.summary
    print(f"{name} under {who.name}: {error.summary[:200]}", flush=True)
    with log_of(setup, name, who).open("a") as log:
        print(error, file=log)


def check_all(setup: Setup, results: Results, at_once: int) -> None:
    """Compiles in parallel. Inductor must first write its kernels, and the slowest go next."""

    def checks(name: str) -> Iterator[tuple[tuple[str, Contender | None], Job]]:
        parts = [range(setup.rounds)]
        if inputs.WORKLOADS[name].split and at_once > len(results[name]):
            parts = [range(round, round + 1) for round in parts[0]]
        for who in results[name]:
            for part in parts:
                check = functools.partial(session.check, setup, name, who, part)
                yield (name, who), Job(who, check, log_of(setup, name, who))

    on_gpu = setup.machine.device == "cuda"
    recorded = [name for name in results if on_gpu and name.startswith("inductor")]
    jobs: list[tuple[tuple[str, Contender | None], Job]] = []
    for name in recorded:
        keep = (setup.code or setup.work / "code") / "sources" / name
        record = functools.partial(inductor.record, name, setup.work, keep)
        jobs.append(((name, None), Job(TRITON, record, log_of(setup, name, TRITON))))
    for name in sorted(results.keys() - recorded, key=lambda n: not inputs.WORKLOADS[n].split):
        jobs += checks(name)
    for (name, who), result in run_jobs(jobs, at_once, patience_s=240 if on_gpu else 3600):
        if isinstance(result, WorkerError):
            for each in [who] if who else results[name]:
                fail(setup, results, name, each, result)
        elif who:
            results[name][who].binaries |= result["binaries"]
            results[name][who].refused |= result["refused"]
        else:
            jobs[:0] = checks(name)


def distance(ours: Any, theirs: Any) -> float:
    """Relative in norm. Both must be finite in the same places."""
    finite = np.isfinite(theirs)
    if ours.shape != theirs.shape or not np.array_equal(np.isfinite(ours), finite):
        return float("inf")
    ours, theirs = ours[finite].astype(float), theirs[finite].astype(float)
    return float((np.square(ours - theirs).sum() / max(np.square(theirs).sum(), 1e-60)) ** 0.5)


def compare(setup: Setup, name: str, other: Contender) -> float | None:
    errors: list[float] = []
    for round in range(setup.rounds):
        files = [session.results_file(setup, name, who, round) for who in (TEGULA, other)]
        if all(file.exists() for file in files):
            ours, theirs = (list(np.load(file).values()) for file in files)
            errors += map(distance, ours, theirs) if len(ours) == len(theirs) else [float("inf")]
    return max(errors, default=None)


def time_group(setup: Setup, results: Results, names: Sequence[str]) -> None:
    """The group's processes get ready together, and then take turns on the idle GPU."""
    workers: dict[tuple[str, Contender], Worker] = {}

    def attempt(name: str, who: Contender, call: Any) -> Any:
        try:
            return {} if results[name][who].failure else call()
        except WorkerError as error:
            fail(setup, results, name, who, error)
            return {}

    for name in names:
        for who, side in results[name].items():
            if not side.failure:
                workers[name, who] = Worker(who, log_of(setup, name, who))
                workers[name, who].start(session.ready_to_time, setup, name, who, hold=True)
    for name in names:
        for who in results[name].keys() - {TEGULA}:
            results[name][who].error = compare(setup, name, who)
    for (name, who), worker in workers.items():
        attempt(name, who, functools.partial(worker.finish, 90))
    for name in names:
        players = [
            functools.partial(attempt, name, who, functools.partial(worker.call, "take_turn"))
            for (each, who), worker in workers.items()
            if each == name
        ]
        times: dict[LaunchKey, float] = timing.take_turns(players, Clock.DEVICE, TURNS)
        for who, side in results[name].items():
            mine = [key for key in times if key.contender == who.name]
            side.launches = [key._asdict() | {"us": times[key]} for key in mine]
            if not side.launches and not side.failure:
                fail(setup, results, name, who, WorkerError("the profile misses launches"))
    for worker in workers.values():
        worker.close()


def tabulate(results: Results) -> dict[str, report.Row]:
    """A kernel's time is the sum over its launches in a step, each with its best config."""
    rows = {}
    for name, sides in results.items():
        times: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        compile_s: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for who, side in sides.items():
            slowest_first = sorted(side.launches, key=lambda each: -each["us"])
            best = {(each["kernel"], each["nth"]): each["us"] for each in slowest_first}
            for (kernel, _), us in best.items():
                times[kernel][who.name] += us
            for binary in side.binaries.values():
                compile_s[binary["kernel"]][who.name].append(binary["compile_s"])
        for kernel, seconds in compile_s.items():
            means = {who: statistics.geometric_mean(each) for who, each in seconds.items()}
            rows[f"{name} {kernel}"] = report.with_ratios(times[kernel], means)
    return rows


def problems(results: Results) -> Iterator[str]:
    for name, sides in results.items():
        if sides[TEGULA].failure:
            yield f"{name} fails under tegula"
        for who, side in sides.items():
            if side.error and not side.error < TOLERANCE:
                yield f"{name} differs from {who.name}'s result by {side.error:.1e}"


def main(parser: argparse.ArgumentParser) -> int:
    option = parser.add_argument
    option("sources", type=Path, metavar="SOURCES", help="the folder of other projects' files")
    option("workloads", nargs="*", default=["*"], help="such as 'fla_*' or vllm_lora")
    options.add_contenders(parser)
    option(
        "--more", type=Path, action="append", default=[], help="more workloads: a file or a folder"
    )
    option("--configs", type=int, default=4, help="how many of each autotuner's configs to run")
    option(
        "--code", type=Path, help="a folder for each binary's PTX, cubin and explain(), and logs"
    )
    modes = parser.add_mutually_exclusive_group().add_argument
    modes("--dry", action="store_true", help="only compile, for an H100, without a GPU")
    modes("--simulate", action="store_true", help="run small workloads in the simulator")
    arguments, start = parser.parse_intermixed_args(), time.perf_counter()
    if not arguments.sources.is_dir():
        parser.error(f"there is no folder {arguments.sources}")
    inputs.load_workloads(arguments.more)
    contenders = options.contenders(arguments)
    results: Results = {}
    for pattern in arguments.workloads:
        if not (names := fnmatch.filter(inputs.WORKLOADS, pattern)):
            parser.error(f"nothing matches {pattern!r}. There are: {', '.join(inputs.WORKLOADS)}")
        results |= {name: {who: Side() for who in contenders} for name in names}
    machine = ABSENT_H100 if arguments.dry else SIMULATOR if arguments.simulate else None
    machine = machine or options.find_gpu()
    title, names = options.title(machine, contenders), list(results)
    os.environ.update(ENVIRONMENT)
    if code := arguments.code and arguments.code.resolve():
        code.mkdir(parents=True, exist_ok=True)

    def save() -> str:
        rows = sorted(tabulate(results).items(), key=lambda row: row[1].get("vs Triton", 0))
        table = report.markdown("workload and kernel", dict(rows))
        if arguments.out:
            figures = {n: {who.name: vars(s) for who, s in results[n].items()} for n in names}
            report.write(arguments.out / "corpus", title, [table], figures)
        return table

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        setup = Setup(machine, arguments.sources.resolve(), Path(work), code, arguments.configs)
        check_all(setup, results, arguments.jobs)
        print(f"Compiled for {time.perf_counter() - start:.0f} s", flush=True)
        group = max(1, arguments.jobs // len(contenders))
        for first in range(0, 0 if arguments.dry else len(names), group):
            save()  # A run that is cut short leaves what it has.
            time_group(setup, results, names[first : first + group])
    print(title, save(), *problems(results), sep="\n\n")
    return int(any(problems(results)))
