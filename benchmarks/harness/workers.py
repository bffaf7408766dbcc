"""Contenders, and the forked processes in which they run. A crash or a hang costs one process."""

import functools
import gc
import importlib
import multiprocessing
import os
import symtable
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing import connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

from . import UsageError

_Key = TypeVar("_Key")


class Contender(NamedTuple):
    name: str
    compiler: str | None = None  # "tegula" or "triton". PyTorch's own kernels need none.
    paths: tuple[Path, ...] = ()  # Where that package is, if it is not the installed one.
    adapter: Path | None = None  # A peer's file that stands in for `tegula_kernels`.
    offers: frozenset[str] = frozenset()  # The names that the adapter defines.

    def activate(self) -> None:
        """Makes this process import the contender's install."""
        sys.path[:0] = map(str, self.paths)
        if self.compiler and self.paths:
            found = Path(importlib.import_module(self.compiler).__file__ or "")
            if not found.is_relative_to(self.paths[0]):
                raise ImportError(f"{self.compiler} came from {found}, not from {self.paths[0]}")


TEGULA = Contender("tegula", "tegula")
TRITON = Contender("Triton", "triton")
PYTORCH = Contender("PyTorch")


def installed_at(text: str) -> Contender:
    """Reads [NAME=]FOLDER: a built checkout of tegula, or a wheel of tegula or Triton, unpacked."""
    name, _, path = text.rpartition("=")
    folder, name = Path(path).resolve(), name or "baseline"
    if (folder / "python/tegula").is_dir():
        return Contender(name, "tegula", (folder / "python", folder / "kernels"))
    for compiler in ("tegula", "triton"):
        if (folder / compiler / "__init__.py").is_file():
            return Contender(name, compiler, (folder,))
    raise UsageError(f"{folder} holds neither tegula nor Triton")


def peer_at(text: str) -> Contender:
    """Reads a folder with an `adapter.py`, which is imported only in its own worker."""
    adapter = Path(text, "adapter.py").resolve()
    if not adapter.is_file():
        raise UsageError(f"there is no {adapter}")
    names = symtable.symtable(adapter.read_text(), str(adapter), "exec").get_identifiers()
    return Contender(adapter.parent.name, "triton", adapter=adapter, offers=frozenset(names))


class WorkerError(Exception):
    """A call in a worker raised, or the worker died or hangs. The last line says what happened."""

    @property
    def summary(self) -> str:
        return str(self).splitlines()[-1]


class Worker:
    """A process that calls the functions it is sent, and keeps what `hold` makes."""

    def __init__(self, contender: Contender, log: Path | None = None) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(theirs, contender, log), daemon=True
        )
        self._process.start()
        theirs.close()

    def _serve(self, pipe: connection.Connection, contender: Contender, log: Path | None) -> None:
        self.pipe.close()
        if log:
            file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            os.dup2(file, 1)
            os.dup2(file, 2)
        gc.freeze()  # Collections then pass over all that torch's import made.
        torch.set_num_threads(1)
        # Launches are recorded by thread, so a backward pass must stay on this one.
        torch.autograd.set_multithreading_enabled(False)
        activate, held = functools.cache(contender.activate), None
        while True:
            try:
                function, arguments, hold = pipe.recv()
            except EOFError:
                return
            try:
                activate()
                if hold:
                    held = None  # Frees the last one's memory first.
                    held, result = function(*arguments), None
                elif isinstance(function, str):
                    result = getattr(held, function)(*arguments)
                else:
                    result = function(*arguments)
            except Exception as error:
                summary = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
                result = WorkerError(traceback.format_exc() + summary)
            sys.stdout.flush()
            pipe.send(result)

    def start(self, function: Callable[..., Any] | str, *args: Any, hold: bool = False) -> None:
        """Starts a call of a function, or of the held object's method of that name."""
        try:
            self.pipe.send((function, args, hold))
        except OSError:
            raise WorkerError("the process died") from None

    def finish(self, patience_s: float) -> Any:
        if not self.pipe.poll(patience_s):
            self._process.kill()
            raise WorkerError("timed out")
        try:
            result = self.pipe.recv()
        except (EOFError, OSError):
            raise WorkerError("the process died") from None
        if isinstance(result, WorkerError):
            raise result
        return result

    def call(self, function: Callable[..., Any] | str, *args: Any, patience_s: float = 60) -> Any:
        self.start(function, *args)
        return self.finish(patience_s)

    def hold(self, make: Callable[..., Any], *args: Any, patience_s: float = 120) -> None:
        self.start(make, *args, hold=True)
        self.finish(patience_s)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


class Job(NamedTuple):
    contender: Contender
    function: Callable[[], Any]
    log: Path | None = None


def run_jobs(
    waiting: list[tuple[_Key, Job]], at_once: int, patience_s: float = 600
) -> Iterator[tuple[_Key, Any]]:
    """Runs each job in a new process. Yields its key, with its result or its `WorkerError`.

    The jobs are taken off `waiting`, to which the caller may add more meanwhile.
    """
    running: dict[Any, tuple[_Key, Worker, float]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            key, job = waiting.pop(0)
            worker = Worker(job.contender, job.log)
            worker.start(job.function)
            running[worker.pipe] = key, worker, time.monotonic() + patience_s
        ready = connection.wait(list(running), timeout=1)
        for pipe, (key, worker, deadline) in list(running.items()):
            if pipe in ready or time.monotonic() > deadline:
                try:
                    result = worker.finish(0)
                except WorkerError as error:
                    result = error
                del running[pipe]
                worker.close()
                yield key, result
