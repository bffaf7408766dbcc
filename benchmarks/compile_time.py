"""Measures how compile time and memory grow as a kernel is unrolled, and how soon Ctrl-C acts.

Each measurement runs in a new process. Time is CPU time from the source to PTX, so ptxas is left
out. A growth of 1 means that the time is proportional to the kernel's size, and 2 to its square.
"""

import argparse
import functools
import math
import os
import resource
import signal
import time
from collections.abc import Callable
from typing import Any

from .harness.workers import TEGULA, Job, WorkerError, installed_at, run_jobs

KERNELS = ["arithmetic", "copies", "in_place", "reductions", "branches", "dots"]
KERNELS += ["pipelined_loops", "descriptors", "concatenation"]
CTRL_C, CTRL_C_AFTER_S = "ctrl-c", 0.5


def compile_unrolled(name: str, unroll: int) -> tuple[float, float]:
    """Returns the seconds and the mebibytes that compiling took."""
    import tegula.language as tl

    from .kernels import unrolled

    kernel = getattr(unrolled, name)
    build = functools.partial(kernel.warmup, tl.float16, tl.float16, 64, target="sm_90a")
    build(UNROLL=2)
    memory, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    build(UNROLL=unroll)
    seconds = time.process_time() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1024


def interrupt() -> float:
    """Returns the seconds from the signal to `KeyboardInterrupt`."""
    import tegula.language as tl

    from .kernels import unrolled

    signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, CTRL_C_AFTER_S)
    try:
        unrolled.long_sort.warmup(tl.float32, num_warps=8, target="sm_80")
    except KeyboardInterrupt:
        return time.process_time() - start - CTRL_C_AFTER_S
    raise RuntimeError("the compilation ended before the signal came")


def main(parser: argparse.ArgumentParser) -> None:
    names = [*KERNELS, CTRL_C]
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--unroll", type=int, nargs=2, default=[64, 640])
    parser.add_argument("--install", metavar="FOLDER", help="measure another install of tegula")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"there is no kernel {unknown.pop()!r}")
    contender = installed_at(arguments.install) if arguments.install else TEGULA
    os.environ.update(TEGULA_CACHE_MB="0", TEGULA_PTXAS="")

    def measure(function: Callable[..., Any], *args: Any) -> Any:
        [(_, result)] = run_jobs([(None, Job(contender, functools.partial(function, *args)))], 1)
        if isinstance(result, WorkerError):
            raise result
        return result

    few, many = arguments.unroll
    print(f"| Kernel | {few} times, s | {many} times, s | Growth | MiB |\n|---|--:|--:|--:|--:|")
    for name in filter(KERNELS.__contains__, arguments.names):
        (short, _), (long, memory) = (measure(compile_unrolled, name, n) for n in (few, many))
        growth = math.log(long / short, many / few)
        print(f"| {name} | {short:.2f} | {long:.2f} | {growth:.1f} | {memory:.0f} |", flush=True)
    if CTRL_C in arguments.names:
        print(f"Ctrl-C ends a long compilation after {measure(interrupt):.2f} s")
