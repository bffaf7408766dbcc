"""Compiles every config of the cases in parallel, then checks and times one case after another."""

import dataclasses
import functools
import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from . import compilers, timing
from .case import Case, Config, Machine, Outputs
from .workers import PYTORCH, Contender, Job, Worker, WorkerError, run_jobs


@dataclasses.dataclass
class Trial:
    """One config under one contender."""

    contender: Contender
    config: Config
    cache: Path  # Its own, so that its compilation starts cold and its timing finds the binaries.
    failure: str | None = None
    compile_s: float | None = None
    error: float | None = None
    peak_bytes: int | None = None
    us: float | None = None


@dataclasses.dataclass
class Result:
    case: Case
    trials: list[Trial]
    references: dict[str, float] = dataclasses.field(default_factory=dict)  # Microseconds.
    notes: list[str] = dataclasses.field(default_factory=list)


def takes_part(contender: Contender, case: Case) -> bool:
    if contender.adapter:
        return case.adapter_needs in contender.offers
    return contender.compiler == "tegula" or case.source is not None


def plan(cases: Sequence[Case], contenders: Sequence[Contender], folder: Path) -> list[Result]:
    return [
        Result(
            case,
            [
                Trial(contender, config, folder / case.name / f"{contender.name}-{index}")
                for index, config in enumerate(case.configs)
                for contender in contenders
                if takes_part(contender, case)
            ],
        )
        for case in cases
    ]


def _compile(case: Case, trial: Trial, machine: Machine) -> float:
    """Returns the seconds from the source to the cubins."""
    compiler = trial.contender.compiler
    compilers.use_cache(trial.cache)
    problem = case.make(machine._replace(device="meta"))
    run = functools.partial(problem.run, compilers.kernels_of(trial.contender, case))
    launches = compilers.record(compiler, lambda: run(**trial.config))
    build = compilers.builder(compiler, machine.capability)
    start = time.perf_counter()
    binaries = [build(launch) for launch in launches]
    seconds = time.perf_counter() - start
    if compiler == "triton" and machine.device == "cuda":
        for binary in binaries:
            compilers.build_triton_launcher(binary)
    return seconds


def compile_all(results: Sequence[Result], machine: Machine, at_once: int) -> None:
    """Fills each trial's cache, and its `compile_s` or `failure`."""
    log = Path(os.devnull)  # A pass of Triton's that fails prints all of its IR.
    jobs = [
        (trial, Job(trial.contender, functools.partial(_compile, result.case, trial, machine), log))
        for result in sorted(results, key=lambda each: each.case.source is not None)  # Long first.
        for trial in result.trials
        if result.case.compiles_ahead and not trial.contender.adapter
    ]
    for trial, seconds in run_jobs(jobs, at_once):
        if isinstance(seconds, WorkerError):
            trial.failure = f"compiling: {seconds.summary}"
        else:
            trial.compile_s = seconds


def _free_memory() -> None:
    if timing.on_gpu():
        gc.collect()
        torch.cuda.empty_cache()


def _take(outputs: Outputs) -> Outputs:
    """Returns fp32 copies, and poisons the originals: the next trial may get their memory."""
    copies = [each.detach().to(torch.float32, copy=True) for each in outputs]
    for each in outputs:
        each.detach().fill_(float("nan"))
    return copies


class _Session:
    """A case in one contender's worker. All contenders draw the same inputs."""

    def __init__(self, case: Case, machine: Machine, contender: Contender) -> None:
        torch.manual_seed(0)
        self.case, self.machine, self.problem = case, machine, case.make(machine)
        self.functions: dict[int | str, Callable[[], object]] = {}
        if contender.compiler:
            exact = self.problem.exact or self.problem.library
            assert exact, "a case needs a result to compare with"
            self.expected = _take(exact())
            _free_memory()
        if contender.compiler == "triton":
            import triton

            triton.set_allocator(lambda n, *_: torch.empty(n, dtype=torch.int8, device="cuda"))

    def check(self, index: int, trial: Trial) -> tuple[float, int | None]:
        """Returns the error and the memory that a call takes. Only right results get timed."""
        compilers.use_cache(trial.cache)
        kernels = compilers.kernels_of(trial.contender, self.case)
        run = functools.partial(self.problem.run, kernels, **trial.config)
        pairs = zip(_take(self.problem.complete(run())), self.expected, strict=True)
        error = torch.stack([(got - want).norm() / want.norm() for got, want in pairs]).max().item()
        if error < self.case.tolerance:
            self.functions[index] = run
        if self.machine.device != "cuda":
            return error, None
        _free_memory()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        torch.cuda.synchronize()
        return error, torch.cuda.max_memory_allocated() - before

    def add_references(self) -> tuple[int, list[str]]:
        """Returns how many there are to time, and what went wrong with the others."""
        problem, notes = self.problem, []
        makers = dict(problem.floors)
        if library := problem.library:
            makers["PyTorch"] = lambda: library
        if problem.moved_bytes:
            makers["copy"] = lambda: self.machine.draw(problem.moved_bytes // 4).clone
        for name, make in makers.items():
            try:
                (function := make())()
                self.functions[name] = function
            except Exception as error:
                notes.append(f"{name}: {error!r}")
        timing.synchronize()
        return len(self.functions), notes

    def take_turn(self) -> timing.Samples[int | str]:
        return timing.take_turn(self.functions, self.case.clock)


class _Team:
    """One worker for each contender, kept from case to case, and replaced after a failure."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.workers: dict[Contender, Worker] = {}

    def dismiss(self, contender: Contender) -> None:
        if contender in self.workers:
            self.workers.pop(contender).close()

    def _set_up(self, case: Case, contender: Contender) -> Worker:
        if contender not in self.workers:
            self.workers[contender] = Worker(contender)
        self.workers[contender].hold(_Session, case, self.machine, contender)
        return self.workers[contender]

    def _check(self, result: Result, contender: Contender) -> bool:
        """Returns whether there is anything to time. After a fault, goes on without the culprit."""
        while trials := {
            index: trial
            for index, trial in enumerate(result.trials)
            if trial.contender == contender and not trial.failure
        }:
            suspects = list(trials.values())
            try:
                worker = self._set_up(result.case, contender)
                for index, trial in trials.items():
                    suspects = [trial]
                    # One that was not compiled ahead may compile, and tune too.
                    patience_s = 45 if trial.compile_s and self.machine.device == "cuda" else 300
                    found = worker.call("check", index, trial, patience_s=patience_s)
                    trial.error, trial.peak_bytes = found
                    if not found[0] < result.case.tolerance:
                        trial.failure = f"wrong result: the error is {trial.error:.1e}"
                return not all(trial.failure for trial in trials.values())
            except WorkerError as error:
                for trial in suspects:
                    trial.failure = error.summary
                # A config that asks for too much is refused before anything runs.
                if "OutOfResources" not in error.summary:
                    self.dismiss(contender)
        return False

    def _add_references(self, result: Result) -> bool:
        try:
            worker = self._set_up(result.case, PYTORCH)
            count, result.notes = worker.call("add_references")
            if not count:
                worker.hold(_free_memory)
        except WorkerError as error:
            count, result.notes = 0, [f"PyTorch: {error.summary}"]
            self.dismiss(PYTORCH)
        return bool(count)

    def _take_turn(self, result: Result, contender: Contender) -> timing.Samples[int | str]:
        try:
            return self.workers[contender].call("take_turn") if contender in self.workers else {}
        except WorkerError as error:
            result.notes.append(f"{contender.name}, while being timed: {error.summary}")
            for trial in result.trials:
                if trial.contender == contender:
                    trial.failure = trial.failure or error.summary
            self.dismiss(contender)
            return {}

    def measure(self, result: Result) -> None:
        on_gpu = self.machine.device == "cuda"
        playing = [PYTORCH] * self._add_references(result)
        for contender in dict.fromkeys(trial.contender for trial in result.trials):
            if (on_gpu or contender.compiler == "tegula") and self._check(result, contender):
                playing.append(contender)
        players = [functools.partial(self._take_turn, result, each) for each in playing]
        times = timing.take_turns(players, result.case.clock, timing.TURNS if on_gpu else 1)
        for key, us in times.items():
            if isinstance(key, str):
                result.references[key] = us
            elif not result.trials[key].failure:
                result.trials[key].us = us
        for contender, worker in list(self.workers.items()):
            try:
                worker.hold(_free_memory)
            except WorkerError:
                self.dismiss(contender)


def time_all(results: Sequence[Result], machine: Machine) -> Iterator[Result]:
    """Fills in each result, and yields it."""
    team = _Team(machine)
    try:
        for result in results:
            team.measure(result)
            yield result
    finally:
        for contender in list(team.workers):
            team.dismiss(contender)
