"""Compiles and times the cases in forked processes, so that a crash or a hang costs one config.

The parent never touches CUDA, which does not survive a fork.
"""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import connection
from typing import Any

import torch

from . import compilers
from .cases import Case, Config, Machine, Problem

FLUSH_BYTES = 256 << 20


@dataclasses.dataclass
class Trial:
    """One config under one compiler."""

    compiler: str
    config: Config
    failure: str | None = None
    compile_s: float | None = None
    error: float | None = None
    ms: float | None = None
    kernel_ms: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Result:
    name: str
    trials: list[Trial]
    torch_ms: float | None = None
    copy_ms: float | None = None


class Worker:
    """A forked process that sends back what a generator yields."""

    def __init__(self, generate: Callable[[], Iterator[Any]]) -> None:
        def serve() -> None:
            # Launches are recorded by thread, so a backward pass must stay on this one.
            torch.autograd.set_multithreading_enabled(False)
            try:
                for message in generate():
                    sender.send(message)
            except Exception as error:
                sender.send(RuntimeError(summarize(error)))

        self.pipe, sender = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
        self._process.start()
        sender.close()

    def receive(self, patience_s: float) -> Any:
        """Raises RuntimeError if the process failed, died or hangs."""
        if not self.pipe.poll(patience_s):
            raise RuntimeError("timed out")
        try:
            message = self.pipe.recv()
        except EOFError:
            raise RuntimeError("the process died") from None
        if isinstance(message, RuntimeError):
            raise message
        return message

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def summarize(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def bind(case: Case, problem: Problem, trial: Trial) -> Callable[[], Sequence[torch.Tensor]]:
    kernels = compilers.load(trial.compiler, case.source)
    return functools.partial(problem.run, kernels, **trial.config)


def time_compiling(case: Case, trial: Trial, machine: Machine, capability: int) -> Iterator[float]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # A pass of Triton's that fails prints its IR.
    problem = case.make(machine._replace(device="meta"))
    launches = compilers.record(trial.compiler, bind(case, problem, trial))
    kernel = compilers.load(trial.compiler).transpose
    first = compilers.Launch(kernel, (1,), (torch.float32, torch.float32, 16, 16, 16), {})
    with compilers.cold(trial.compiler, capability) as build:
        build(first)
        start = time.perf_counter()
        compiled = [build(launch) for launch in launches]
        seconds = time.perf_counter() - start
    if trial.compiler == "triton" and machine.device == "cuda":
        for each in compiled:
            compilers.build_launcher(each)
    yield seconds


def compile_all(
    work: Sequence[tuple[Case, Result]], machine: Machine, capability: int, jobs: int
) -> None:
    """Fills the disk caches, and each trial's `compile_s` or `failure`."""
    # The last cases take longest, so they start first.
    waiting = [(case, trial) for case, result in work for trial in result.trials]
    running: dict[Any, tuple[Worker, Trial]] = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            case, trial = waiting.pop()
            worker = Worker(functools.partial(time_compiling, case, trial, machine, capability))
            running[worker.pipe] = worker, trial
        for pipe in connection.wait(running, timeout=60) or list(running):
            worker, trial = running.pop(pipe)
            with contextlib.closing(worker):
                try:
                    trial.compile_s = worker.receive(0)
                except RuntimeError as error:
                    trial.failure = f"compiling: {error}"


def median_times(functions: Sequence[Callable[[], object]], machine: Machine) -> list[float]:
    """Milliseconds for each function. They take turns, so that the clocks affect all alike."""
    if machine.device != "cuda":
        return [wall_ms(function) for function in functions]
    flush = torch.empty(FLUSH_BYTES, dtype=torch.int8, device="cuda")
    events: list[list[Any]] = [[] for _ in functions]
    order = list(range(len(functions)))
    for _ in range(40):
        random.shuffle(order)
        for index in order:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush.zero_()  # Empties L2, and lets the host run ahead.
            flush.zero_()
            start.record()
            functions[index]()
            end.record()
            events[index].append((start, end))
    torch.cuda.synchronize()
    return [statistics.median(a.elapsed_time(b) for a, b in pairs[5:]) for pairs in events]


def wall_ms(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1e3


def relative_error(outputs: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    """Also poisons the outputs, because the allocator hands their memory to the next trial."""
    outputs = [each.detach() for each in outputs]
    pairs = zip(outputs, expected, strict=True)
    errors = torch.stack([(got.float() - want).norm() / want.norm() for got, want in pairs])
    for each in outputs:
        each.fill_(float("nan"))
    return errors.max().item()


def time_case(case: Case, result: Result, machine: Machine) -> Iterator[int | None]:
    """Fills `result`. Yields the index of each trial before its first run, and None after all."""
    problem = case.make(machine)
    expected = [each.detach().float() for each in (problem.exact or problem.library)()]
    relative_error(problem.library(), expected)
    timed: list[tuple[Callable[[], object], Callable[[float], None]]] = []
    for index, trial in enumerate(result.trials):
        if trial.failure or (trial.compiler == "triton" and machine.device != "cuda"):
            continue
        yield index
        run = bind(case, problem, trial)
        try:
            trial.error = relative_error(problem.complete(run()), expected)
        except Exception as error:
            if machine.device == "cuda":
                torch.cuda.synchronize()  # Raises again after a fault, which ends the process.
            trial.failure = summarize(error)
            continue
        if not trial.error < case.tolerance:
            trial.failure = f"wrong result: the error is {trial.error:.1e}"
            continue
        timed.append((run, functools.partial(setattr, trial, "ms")))
        launches = compilers.record(trial.compiler, run)
        for position, launch in enumerate(launches if len(launches) > 1 else ()):
            launch()  # Gives the next one real inputs.
            note = functools.partial(trial.kernel_ms.__setitem__, f"{position} {launch.name}")
            timed.append((launch, note))
    yield None

    timed.append((problem.library, functools.partial(setattr, result, "torch_ms")))
    if problem.moved_bytes:
        source = machine.draw(problem.moved_bytes // 4)
        timed.append((source.clone, functools.partial(setattr, result, "copy_ms")))
    functions, notes = zip(*timed, strict=True)
    for note, ms in zip(notes, median_times(functions, machine), strict=True):
        note(ms)


def time_all(work: Sequence[tuple[Case, Result]], machine: Machine) -> list[Result]:
    """After a fault or a hang, starts the case again in a new process, without the culprit."""
    done: list[Result] = []

    def generate() -> Iterator[int | Result | None]:
        for case, result in work[len(done) :]:
            yield from time_case(case, result, machine)
            yield result

    while len(done) < len(work):
        message = None
        with contextlib.closing(Worker(generate)) as worker:
            try:
                while len(done) < len(work):
                    # Loading PyTorch's libraries and simulating are slow. A first launch is not.
                    is_quick = isinstance(message, int) and not machine.tiny
                    message = worker.receive(12 if is_quick else 40)
                    if isinstance(message, Result):
                        done.append(message)
            except RuntimeError as error:
                _, result = work[len(done)]
                if isinstance(message, int):
                    result.trials[message].failure = str(error)
                else:
                    for trial in result.trials:
                        trial.failure = trial.failure or f"the case failed: {error}"
                    done.append(result)
    return done
