"""Times models under torch.compile, with Inductor's kernels compiled by tegula and by Triton.

Each model gets a process and empty caches for each compiler, and compiles without workers. The
compile time is that of its kernels alone, from their text to loaded code, with any binary that
tegula makes at a first launch. tegula builds the configs of one kernel side by side, so the
processor time is compared too. Results are checked against eager mode.
"""

import argparse
import collections
import contextlib
import functools
import importlib
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .cases.models import MODELS
from .harness import UsageError, compilers, options, report, timing
from .harness.case import SIMULATOR, Clock, Machine
from .harness.workers import TEGULA, TRITON, Contender, Worker, WorkerError

TOLERANCE = 3e-2  # For the error in norm. Eager mode rounds to bf16 after each operation.
_tuning = multiprocessing.Lock()  # The processes compile at once, but must not tune at once.


class _Session:
    """One model under one compiler."""

    def __init__(self, name: str, compiler: str, machine: Machine, cache: Path) -> None:
        compilers.use_cache(cache)
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(cache), TORCHINDUCTOR_COMPILE_THREADS="1")
        self.compile_s = self.processor_s = 0.0
        if compiler == "tegula":
            importlib.import_module("tegula").inductor.enable(simulate=machine.device == "cpu")
            kernel = importlib.import_module("tegula.inductor._kernel").Kernel
            kernel.resolve = self._timed(kernel.resolve)
        tuner = importlib.import_module(
            "torch._inductor.runtime.triton_heuristics"
        ).CachingAutotuner
        tuner.precompile = self._timed(tuner.precompile)
        tuner.benchmark_all_configs = _alone(tuner.benchmark_all_configs)

        torch.manual_seed(0)
        self.model = model = MODELS[name](machine)
        self.inputs = [each.requires_grad_(model.trains) for each in model.inputs]
        self.gradient = torch.randn_like(self.inputs[0])
        self.compiled = torch.compile(model.function, fullgraph=True)
        pairs = zip(self.step(), self.step(model.reference or model.function), strict=True)
        errors = [(a.float() - b).norm() / b.float().norm() for a, b in pairs]
        if not (error := torch.stack(errors).max().item()) < TOLERANCE:
            raise ArithmeticError(f"wrong result: the error is {error:.1e}")

    def _timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            start, used = time.perf_counter(), _processor_time()
            result = function(*args, **kwargs)
            self.compile_s += time.perf_counter() - start
            self.processor_s += _processor_time() - used
            return result

        return timed

    def step(self, function: Callable[..., torch.Tensor] | None = None) -> list[torch.Tensor]:
        out = (function or self.compiled)(*self.inputs)
        if not self.model.trains:
            return [out]
        return [out, *torch.autograd.grad(out, self.inputs, self.gradient)]

    def compile_time(self) -> float:
        return self.compile_s

    def processor_time(self) -> float:
        return self.processor_s

    def take_turn(self, key: str) -> timing.Samples[str]:
        return timing.take_turn({key: self.step}, Clock.WALL)

    def kernel_times(self) -> dict[str, float]:
        totals: dict[str, float] = collections.defaultdict(float)
        for name, us in timing.profile(lambda: [self.step() for _ in range(5)]):
            totals[name if name.startswith("triton_") else "not Inductor's"] += us / 5
        return dict(totals)


def _processor_time() -> float:
    """Includes that of ptxas."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _alone(function: Callable[..., Any]) -> Callable[..., Any]:
    def locked(*args: Any, **kwargs: Any) -> Any:
        with _tuning:
            return function(*args, **kwargs)

    return locked


def _finish(name: str, workers: dict[str, Worker]) -> None:
    """Waits for a model to compile, and drops the compilers under which it failed."""
    for contender, worker in list(workers.items()):
        try:
            worker.finish(patience_s=600)
        except WorkerError as error:
            print(f"{name} under {contender}: {error}", flush=True)
            del workers[contender]


def _kernel_table(name: str, workers: dict[str, Worker]) -> str:
    times = {contender: worker.call("kernel_times") for contender, worker in workers.items()}
    rows = {
        kernel: report.with_ratios(
            {c: each[kernel] for c, each in times.items() if kernel in each}, {}
        )
        for kernel in times[TEGULA.name]
    }
    return report.markdown(name, rows)


def main(parser: argparse.ArgumentParser) -> int:
    option = parser.add_argument
    option("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    option("--verbose", action="store_true", help="print the GPU's time for each kernel")
    option("--dry", action="store_true", help="simulate small and block at tiny sizes")
    option("--out", type=Path, help="a folder for the tables and all figures as JSON")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.models) - MODELS.keys():
        raise UsageError(f"there is no model {min(unknown)!r}")
    names = [name for name in arguments.models if not (arguments.dry and "flex" in name)]
    machine = SIMULATOR if arguments.dry else options.find_gpu()
    contenders: list[Contender] = [TEGULA] if arguments.dry else [TEGULA, TRITON]

    rows, teams = {}, {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        for name in names:
            teams[name] = {
                each.name: stack.enter_context(contextlib.closing(Worker(each)))
                for each in contenders
            }
            for each in contenders:
                settings = name, each.compiler, machine, Path(folder, name, each.name)
                teams[name][each.name].start(_Session, *settings, hold=True)
        title = options.title(machine, contenders)
        for name, workers in teams.items():
            _finish(name, workers)
        print(title, flush=True)
        complete = {name: each for name, each in teams.items() if TEGULA.name in each}
        for name, workers in complete.items():
            players = [functools.partial(w.call, "take_turn", key) for key, w in workers.items()]
            steps = timing.take_turns(players, Clock.WALL, 1 if arguments.dry else 6)
            compiling = {key: worker.call("compile_time") for key, worker in workers.items()}
            rows[name] = report.with_ratios({key: steps[key] for key in workers}, compiling)
            if TRITON.name in workers:
                ours, theirs = (workers[each.name].call("processor_time") for each in contenders)
                rows[name][f"processor time vs {TRITON.name}"] = theirs / ours
        tables = [report.markdown("torch.compile", rows)] if rows else []
        print("", *tables, sep="\n", flush=True)
        for name, workers in complete.items() if arguments.verbose and not arguments.dry else ():
            print(f"\n{_kernel_table(name, workers)}", flush=True)
    if arguments.out:
        report.write(arguments.out / "inductor", title, tables, rows)
    return int(len(complete) < len(names))
