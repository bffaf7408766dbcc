"""Times cases under tegula and its contenders, which take turns on one GPU, and checks each result.

The groups are suite, plain, trimul, layer-norm and launch, which run by default, and attention,
transition, pair-bias, block, trimul-large and esmfold2. The exit status is 1 if tegula gives a
wrong result, or runs no config of a case.
"""

import argparse
import tempfile
import time
from pathlib import Path

from . import cases
from .harness import measure, options, report
from .harness.case import SIMULATOR
from .harness.workers import TEGULA, peer_at


def tegula_failed(result: measure.Result) -> bool:
    ours = [trial for trial in result.trials if trial.contender == TEGULA]
    wrong = any((trial.failure or "").startswith("wrong") for trial in ours)
    return wrong or not any(trial.us for trial in ours)


def main(parser: argparse.ArgumentParser) -> int:
    option = parser.add_argument
    option("cases", nargs="*", default=cases.DEFAULT, help="such as trimul or 'suite/matmul-*'")
    options.add_contenders(parser)
    option("--peer", action="append", default=[], help="a folder with an adapter.py for a TriMul")
    option("--hub", type=Path, help="a checkout of the Hub kernel esmfold2-trimul, for the suite")
    option("--verbose", action="store_true", help="print the time and error of every config")
    option("--dry", action="store_true", help="compile for an H100, and simulate tiny sizes")
    arguments, start = parser.parse_intermixed_args(), time.perf_counter()
    package = arguments.hub and arguments.hub.resolve() / "torch-ext" / "esmfold2_trimul"
    if package and not package.is_dir():
        parser.error(f"there is no folder {package}")
    chosen = cases.select(arguments.cases, package)
    contenders = [*options.contenders(arguments), *map(peer_at, arguments.peer)]
    machine = SIMULATOR if arguments.dry else options.find_gpu()
    title = options.title(machine, contenders)

    with tempfile.TemporaryDirectory() as folder:
        results = measure.plan(chosen, contenders, Path(folder))
        measure.compile_all(results, machine, arguments.jobs)
        compiled = time.perf_counter()
        print(f"Compiled for {compiled - start:.0f} s", flush=True)
        for result in measure.time_all(results, machine):
            for line in [*report.details(result)] * arguments.verbose + [*report.failures(result)]:
                print(line, flush=True)
            if arguments.out:  # A run that is cut short leaves what it has.
                stem = arguments.out / "bench"
                report.write(stem, title, report.tables(results), report.as_json(results))
    ran = f"Ran for {time.perf_counter() - compiled:.0f} s"
    print(ran, title, *report.tables(results), sep="\n\n")
    return int(any(map(tegula_failed, results)))
