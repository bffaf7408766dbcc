"""The parts of tuning that know nothing of configs: progress, parallel builds, stored choices."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

from ..compiler import _disk_cache
from ..errors import CompileTimeAssertionFailure, OutOfResources
from ..runtime._compiled import CompiledKernel

# The errors that rule out one config, and not the kernel.
UNUSABLE = (OutOfResources, CompileTimeAssertionFailure)
_BAR_WIDTH = 24


class Progress:
    """A progress bar on standard error, if that is a terminal. It is erased at the end."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._visible = sys.stderr is not None and sys.stderr.isatty()

    def __enter__(self) -> Progress:
        self.advance(0)
        return self

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        bar = "#" * (_BAR_WIDTH * self._done // max(self._total, 1))
        self._draw(f"{self._title} [{bar:<{_BAR_WIDTH}}] {self._done}/{self._total}")

    def __exit__(self, *exception: object) -> None:
        self._draw("")

    def _draw(self, text: str) -> None:
        if self._visible:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)


def build_all(
    kernels: Iterable[CompiledKernel], progress: Progress
) -> dict[CompiledKernel, Exception]:
    """Builds kernels on all cores while `kernels` yields more. Returns the unusable ones."""
    from concurrent import futures

    failures: dict[CompiledKernel, Exception] = {}
    pool = futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)), "tegula-compile")
    try:
        jobs = {pool.submit(kernel._build): kernel for kernel in kernels}
        for job in futures.as_completed(jobs):
            try:
                job.result()
            except UNUSABLE as error:
                failures[jobs[job]] = error
            progress.advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def function_key(fn: Any) -> str:
    """Names a timing function by its code and the plain values that it closes over."""
    code = getattr(fn, "__code__", None)
    if code is None:
        return repr(fn)
    values = [*code.co_consts, *(cell.cell_contents for cell in fn.__closure__ or ())]
    plain = [value for value in values if isinstance(value, int | float | str)]
    return f"{fn.__module__}.{fn.__qualname__} {code.co_code.hex()} {plain}"


def read_timings(key: str, count: int) -> list[list[float]] | None:
    """Returns the times stored for `count` configs, unless they are absent or damaged."""
    import json

    try:
        stored = json.loads(_disk_cache.read(key, "timings") or b"")
        timings = [[float(time) for time in times] for times in stored]
    except (ValueError, TypeError):
        return None
    return timings if len(timings) == count and all(timings) else None


def write_timings(key: str, timings: list[list[float]]) -> None:
    import json

    _disk_cache.write(key, "timings", json.dumps(timings).encode())
