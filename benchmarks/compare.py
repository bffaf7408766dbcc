"""Times one suite of kernels under tegula, Triton and PyTorch, and checks their results.

Both compilers get the same text and the best of the same configs. A ratio is the other's time over
tegula's. Compile times run from source to cubin, in a warm process with empty caches.
"""

import argparse
import contextlib
import fnmatch
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from suite import cases, compilers, measure, report

import tegula


def parse_arguments() -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--out", type=Path, help="a folder for the JSON, the table and the plot")
    option("--only", type=words, default=["*"], help="cases, such as add,matmul-*")
    option("--compilers", type=words, default=compilers.NAMES, help="tegula, triton or both")
    option("--hub", type=Path, help="a checkout of the Hub kernel esmfold2-trimul")
    option("--verbose", action="store_true", help="print the time of every config")
    option("--simulate", action="store_true", help="compile for sm_90, and simulate tiny sizes")
    option("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) * 3 // 4))
    arguments = parser.parse_args()
    if unknown := set(arguments.compilers) - set(compilers.NAMES):
        parser.error(f"there is no compiler {unknown.pop()!r}")
    package = arguments.hub and arguments.hub / "torch-ext" / "esmfold2_trimul"
    if package and not package.is_dir():
        parser.error(f"there is no folder {package}")
    suite = cases.suite(package)
    names = [case.name for case in suite]
    for pattern in arguments.only:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no case matches {pattern!r}. There are: {', '.join(names)}")
    chosen = {name for pattern in arguments.only for name in fnmatch.filter(names, pattern)}
    arguments.cases = [case for case in suite if case.name in chosen]
    return arguments


def find_gpu() -> tuple[str, int, int]:
    """Returns the card's name, compute capability and multiprocessors."""

    def probe() -> Iterator[tuple[str, int, int]]:
        gpu = torch.cuda.get_device_properties(0)
        yield gpu.name, 10 * gpu.major + gpu.minor, gpu.multi_processor_count

    with contextlib.closing(measure.Worker(probe)) as worker:
        try:
            return worker.receive(60)
        except RuntimeError as error:
            sys.exit(f"no GPU ({error}). Try --simulate.")


def main() -> int:
    arguments, start = parse_arguments(), time.perf_counter()
    card, capability, multiprocessors = ("simulator", 90, 3) if arguments.simulate else find_gpu()
    machine = cases.Machine("cpu" if arguments.simulate else "cuda", multiprocessors, False)
    title = f"{card}: tegula {tegula.__version__}, PyTorch {torch.__version__}"
    if "triton" in arguments.compilers:
        import triton

        title += f", Triton {triton.__version__}"
        triton.runtime.cache.triton_key()  # Hashes its library, here and not in every process.
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))

    work = []
    for case in arguments.cases:
        trials = [
            measure.Trial(name, each) for each in case.configs for name in arguments.compilers
        ]
        work.append((case, measure.Result(case.name, trials)))
        for name in arguments.compilers:
            compilers.load(name), compilers.load(name, case.source)

    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TEGULA_CACHE_DIR=f"{cache}/tegula", TRITON_CACHE_DIR=f"{cache}/triton")
        measure.compile_all(work, machine, capability, arguments.jobs)
        compiled = time.perf_counter()
        results = measure.time_all(work, machine._replace(tiny=arguments.simulate))

    lines = [*report.details(results)] if arguments.verbose else []
    lines += [*report.failures(results), title, report.markdown(report.tabulate(results))]
    lines += [
        f"Compiled for {compiled - start:.0f} s, ran for {time.perf_counter() - compiled:.0f} s"
    ]
    print("\n".join(lines), flush=True)
    if arguments.out:
        report.write(results, title, arguments.out)
    missing = "tegula" in arguments.compilers and any(
        report.summarize(result)["tegula ms"] is None for result in results
    )
    return int(missing)


if __name__ == "__main__":
    sys.exit(main())
