"""Times the import and the first launch of a small kernel, in a new process with an empty cache.

torch and CUDA are already up. Each figure is the median of three processes.
"""

import argparse
import functools
import statistics
import tempfile
import time
from pathlib import Path

import torch

from .harness import compilers, options, report, timing
from .harness.case import KERNELS, SIMULATOR, Machine
from .harness.workers import PYTORCH, Contender, Job, WorkerError, run_jobs


def first_call(contender: Contender, machine: Machine) -> tuple[float, float]:
    """Returns the microseconds of the import and of the call."""
    x, y, out = (machine.draw(1024) for _ in range(3))
    timing.synchronize()
    with tempfile.TemporaryDirectory() as cache:
        compilers.use_cache(Path(cache))
        start = time.perf_counter()
        contender.activate()
        add = compilers.load(contender.compiler, KERNELS / "small.py").add
        importing = (time.perf_counter() - start) * 1e6
        calling = timing.wall_us(lambda: add[(1,)](x, y, out, 1024, BLOCK=1024))
    if not torch.equal(out, x + y):
        raise ArithmeticError("wrong result")
    return importing, calling


def main(parser: argparse.ArgumentParser) -> None:
    options.add_contenders(parser)
    parser.add_argument("--dry", action="store_true", help="run tegula in the simulator")
    arguments = parser.parse_args()
    machine = SIMULATOR if arguments.dry else options.find_gpu()
    chosen = options.contenders(arguments)
    chosen = [each for each in chosen if each.compiler == "tegula" or not arguments.dry]
    # Each worker starts as PyTorch's, so that the import falls within the time.
    jobs = [(c.name, Job(PYTORCH, functools.partial(first_call, c, machine))) for c in chosen]
    samples: dict[str, list[tuple[float, float]]] = {each.name: [] for each in chosen}
    for name, times in run_jobs(jobs * (1 if arguments.dry else 3), at_once=1):
        if isinstance(times, WorkerError):
            raise times
        samples[name].append(times)
    rows = {
        step: report.with_ratios(
            {name: statistics.median(t[index] for t in each) for name, each in samples.items()}, {}
        )
        for index, step in enumerate(["import", "first call"])
    }
    title, table = options.title(machine, chosen), report.markdown("new process", rows)
    print(title, table, sep="\n\n")
    if arguments.out:
        report.write(arguments.out / "first-call", title, [table], rows)
