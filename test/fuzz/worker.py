"""Runs cases in a child process, so that a crash or a hang is one more result."""

import importlib.util
import multiprocessing
import os
import re
import signal
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

_ENVIRONMENT = {
    "TEGULA_VERIFY": "1",
    "TEGULA_CHECK": "compiler,races",
    "TEGULA_CACHE_MB": "0",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc overwrites what is freed, so that a dangling pointer shows.
    "GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0",
}


class Outcome(NamedTuple):
    status: str  # "passed", "skipped" or "failed".
    report: str = ""
    features: frozenset[str] = frozenset()

    @property
    def symptom(self):
        """What stays the same while a failure shrinks."""
        return re.sub(r"\d+", "N", self.report.partition("\n")[0])[:60]


def load(source, folder):
    """Imports `source`. A jit function needs a file to read its text from."""
    handle, path = tempfile.mkstemp(".py", dir=folder)
    os.close(handle)
    Path(path).write_text(source)
    specification = importlib.util.spec_from_file_location("case", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def _serve(connection, folder):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    while True:
        try:
            function, case, options = connection.recv()
        except EOFError:
            return
        try:
            outcome = function(case, folder, **options)
        except Exception as error:
            text = f"{type(error).__name__}: {error}\n\n{traceback.format_exc(limit=-3)}"
            outcome = Outcome("failed", text)
        connection.send(outcome)


class Worker:
    def __init__(self, seconds):
        self.seconds = seconds
        self._folder = tempfile.TemporaryDirectory(prefix="tegula-fuzz-")
        self._process = None

    def run(self, function, case, **options):
        """Returns the Outcome of `function(case, folder, **options)`."""
        if self._process is None:
            os.environ.update(_ENVIRONMENT)
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._folder.name))
            self._process.start()
            theirs.close()
        self._connection.send((function, case, options))
        if not self._connection.poll(self.seconds):
            self.stop()
            return Outcome("failed", f"no answer within {self.seconds} s")
        try:
            outcome = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            outcome = Outcome("failed", f"the process died with status {self._process.exitcode}")
            self.stop()
        # After a fault, a GPU refuses all further work from the process.
        if outcome.status == "failed" and options.get("device") == "cuda":
            self.stop()
        return outcome

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None
