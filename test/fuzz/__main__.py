"""Fuzzes the compiler. Run it in the folder `test`, as `python -m fuzz`."""

import argparse
import collections
import itertools
import multiprocessing
import multiprocessing.connection
import random
import sys
import time
from pathlib import Path

from . import search
from .agreement import FEATURES, agrees
from .epilogues import epilogues
from .hazards import hazards
from .kernels import kernels
from .layers import layers
from .mistakes import is_diagnosed, wrong_ir, wrong_kernels
from .neighbours import neighbours
from .schedules import schedules
from .worker import Outcome, Worker

_GENERATORS = {
    "kernels": (kernels(), agrees),
    "hazards": (hazards(), agrees),
    "epilogues": (epilogues(), agrees),
    "layers": (layers(), agrees),
    "neighbours": (neighbours(), agrees),
    "schedules": (schedules(), agrees),
    "wrong-kernels": (wrong_kernels(), is_diagnosed),
    "wrong-ir": (wrong_ir(), is_diagnosed),
}


def _parse():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("generator", nargs="?", choices=_GENERATORS, default="kernels")
    add("--seed", type=int, default=random.randrange(10**9), help="of the first case")
    add("--count", type=int, default=sys.maxsize, help="stop after this many seeds")
    add("--seconds", type=float, default=float("inf"), help="stop after this long")
    add("--jobs", type=int, default=1, help="cases to run at once")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--assemble-every", type=int, default=1, metavar="N", help="run ptxas on one kernel in N")
    add("--shrink", type=float, default=60, metavar="SECONDS", help="time for each failure")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="when a case counts as hung")
    add("--failures", type=Path, default=Path("fuzz-failures"), help="the folder to write them to")
    add("--coverage", action="store_true", help="list what the cases reached")
    return parser.parse_args()


def _save(options, seed, case, outcome):
    options.failures.mkdir(parents=True, exist_ok=True)
    path = options.failures / f"{options.generator}_{seed}.py"
    comment = "".join(f"# {line}\n" for line in outcome.report.splitlines()[:30])
    path.write_text(comment + case)
    return path


def _report(options, seed, case, outcome, run):
    """Saves a failure before it is shrunk too, so that a run which is cut short still shows it."""
    path = _save(options, seed, case, outcome)
    print(f"seed {seed} failed, see {path}: {outcome.report.splitlines()[0]}", flush=True)
    if options.shrink:
        strategy, _ = _GENERATORS[options.generator]
        smaller, again = search.shrink(strategy, seed, run, options.shrink)
        if again.status == "failed":
            _save(options, seed, smaller, again)


def _explore(options, job, connection):
    """Sends the outcomes of one job's share of the seeds."""
    strategy, function = _GENERATORS[options.generator]
    worker, deadline = Worker(options.timeout), time.monotonic() + options.seconds
    seeds = range(options.seed + job, options.seed + options.count, options.jobs)
    try:
        for turn, seed in enumerate(
            itertools.takewhile(lambda _: time.monotonic() < deadline, seeds)
        ):
            settings = {"device": options.device, "assemble": turn % options.assemble_every == 0}

            def run(case, settings=settings):
                return worker.run(function, case, **settings)

            case = search.generate(strategy, seed)
            outcome = run(case) if case else Outcome("skipped")
            connection.send(outcome)
            if outcome.status == "failed":
                _report(options, seed, case, outcome, run)
    except KeyboardInterrupt:
        pass
    finally:
        worker.stop()


def _results(options):
    connections = []
    for job in range(options.jobs):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        multiprocessing.Process(target=_explore, args=(options, job, theirs)).start()
        theirs.close()
        connections.append(ours)
    while connections:
        try:
            for connection in multiprocessing.connection.wait(connections):
                try:
                    yield connection.recv()
                except EOFError:
                    connections.remove(connection)
        except KeyboardInterrupt:
            pass  # The jobs got it too, and are ending.


def main():
    options, start = _parse(), time.monotonic()
    counts, features, streak = collections.Counter(), collections.Counter(), 0
    print(f"{options.generator} from seed {options.seed}", flush=True)
    for outcome in _results(options):
        counts[outcome.status] += 1
        features.update(outcome.features)
        streak = 0 if outcome.status == "failed" else streak + (outcome.status == "passed")
        if counts.total() % 100 == 0:
            print(f"{dict(counts)} after {time.monotonic() - start:.0f} s", flush=True)
    if options.coverage:
        features.update(
            dict.fromkeys(FEATURES if _GENERATORS[options.generator][1] is agrees else (), 0)
        )
        for feature, count in sorted(features.items()):
            print(f"{count:7} {feature}")
    print(f"{dict(counts)} in {time.monotonic() - start:.0f} s; the last {streak} passed")
    return int(counts["failed"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
