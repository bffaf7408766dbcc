"""Records the PTX of the benchmarks' kernels for an H100, and compares it with an earlier record.

No GPU is needed. Names, comments and line numbers are ignored. ptxas runs only on kernels that
differ, to tell their registers and spills. The exit status is 1 if anything differs.
"""

import argparse
import collections
import functools
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import cases
from .harness import compilers, options
from .harness.case import ABSENT_H100, Case, Machine, describe
from .harness.workers import TEGULA, Job, WorkerError, run_jobs

# TriMul's other lengths run the same binaries as these.
DEFAULT = ["suite", "plain/matmul-4*", "plain/*-16x*", "plain/*-705*", "layer-norm/backward-*"]
DEFAULT += ["trimul/forward-705*", "trimul/incoming-768*", "trimul/training-768*", "trimul/in-pl*"]
SHARED = "// Bytes of shared memory: "


def compile_case(case: Case, machine: Machine) -> dict[str, str]:
    """Returns the PTX of each different launch, by the name of its file."""
    import tegula

    os.environ["TEGULA_PTXAS"] = ""
    build, problem = compilers.builder("tegula", machine.capability), case.make(machine)
    kernels, files = compilers.kernels_of(TEGULA, case), {}
    for config in case.configs:
        launches = compilers.record("tegula", functools.partial(problem.run, kernels, **config))
        try:
            binaries = [*map(build, launches)]
        except tegula.OutOfResources:
            continue  # A comparison tells if it fitted before.
        texts = {
            f"{SHARED}{binary.metadata.shared}\n{binary.asm['ptx']}": binary.name
            for binary in binaries
        }
        for index, (text, name) in enumerate(texts.items()):
            files[f"{describe(config) or f'{index:02}'}.{name}.ptx"] = text
    return files


def normalize(ptx: str) -> list[str]:
    """Returns the lines that matter, with all names numbered in the order of their first use."""
    shared = ptx.partition("\n")[0]
    ptx = re.sub(r"//.*|^\s*\.(loc|file|reg)\b.*|^\$L__(tmp|func_\w+?)\d+:", "", ptx, flags=re.M)
    ptx = re.sub(r"\.section\s+\.debug\w*\s*\{.*?\}", "", ptx, flags=re.S)
    for index, name in enumerate(re.findall(r"\.entry\s+([\w$]+)", ptx)):
        ptx = re.sub(rf"(?<![\w.%]){re.escape(name)}(?=\s*\(|_param_)", f"kernel{index}", ptx)
    declared = re.findall(r"^[^\n(]*\.(?:shared|global|const|local) \.[^\n]*?([\w$]+)\[", ptx, re.M)
    names = "|".join([r"%[a-z]+\d+\b|\$L__\w+", *(rf"{re.escape(each)}\b" for each in declared)])
    numbers: dict[str, int] = {}

    def rename(match: re.Match[str]) -> str:
        kind = match[0].rstrip("0123456789") if match[0][0] == "%" else "$"
        return f"{kind}{numbers.setdefault(match[0], len(numbers))}"

    lines = re.sub(rf"(?<![\w.])(?:{names})", rename, ptx).splitlines()
    return [shared, *(" ".join(line.split()) for line in lines if line.strip())]


def opcodes(lines: list[str]) -> collections.Counter[str]:
    statement = re.compile(r"(?:^|[;{])\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*)(?=[\s;])")
    return collections.Counter(name for line in lines for name in statement.findall(line))


def find_ptxas() -> str | None:
    """Prefers the one in NVIDIA's wheel, as tegula does."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or []
    folders = [*(f"{root}/cu13/bin" for root in roots), os.environ.get("PATH", "")]
    return shutil.which("ptxas", path=os.pathsep.join(folders))


def resources(file: Path) -> dict[str, int]:
    text = file.read_text()
    counts = opcodes(normalize(text))
    found = {
        "instructions": counts.total(),
        "barriers": sum(n for name, n in counts.items() if name.startswith(("bar.", "barrier."))),
        "shared bytes": int(text.partition("\n")[0].removeprefix(SHARED)),
    }
    if ptxas := find_ptxas():
        target = re.findall(r"\.target (\w+)", text)[0]
        with tempfile.NamedTemporaryFile() as cubin:
            command = [ptxas, "-v", f"-arch={target}", str(file), "-o", cubin.name]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        found["registers"] = int(re.findall(r"Used (\d+) registers", report)[0])
        found["spilled bytes"] = sum(map(int, re.findall(r"(\d+) bytes spill stores", report)))
    return found


def summarize(old: Path, new: Path) -> str:
    before, after = resources(old), resources(new)
    totals = (
        f"{name} {n}" + f" -> {after[name]}" * (n != after[name]) for name, n in before.items()
    )
    change = opcodes(normalize(new.read_text()))
    change.subtract(opcodes(normalize(old.read_text())))
    moved = sorted(filter(change.get, change), key=lambda name: -abs(change[name]))
    listed = ", ".join(f"{change[name]:+} {name}" for name in moved[:12]) + ", ..." * len(
        moved[12:13]
    )
    return f"{', '.join(totals)}\n    {listed or 'only the order or the operands differ'}"


def differences(old: Path, new: Path) -> Iterator[str]:
    """Compares two folders of one case. A kernel that was renamed still finds its partner."""
    before, after = ({f.name.split(".")[0]: f for f in side.glob("*.ptx")} for side in (old, new))
    for key in sorted(before | after):
        if key not in before or key not in after:
            yield f"{(after | before)[key].stem}: {'gone' if key in before else 'new'}"
        elif normalize(before[key].read_text()) != normalize(after[key].read_text()):
            yield f"{after[key].stem}: {summarize(before[key], after[key])}"


def main(parser: argparse.ArgumentParser) -> int:
    parser.add_argument("cases", nargs="*", default=DEFAULT, help="such as suite or 'trimul/in*'")
    parser.add_argument("--out", type=Path, default=Path("build/ptx"), help="the record to write")
    parser.add_argument("--against", type=Path, help="an earlier record to compare with")
    parser.add_argument("--capability", type=int, default=90, help="another card's, such as 80")
    options.add_jobs(parser)
    arguments = parser.parse_intermixed_args()
    if (earlier := arguments.against) and earlier.resolve() == arguments.out.resolve():
        parser.error("--out would overwrite the record given to --against")
    if earlier and not earlier.is_dir():
        parser.error(f"there is no record {earlier}")
    machine = ABSENT_H100._replace(capability=arguments.capability)
    jobs = [
        (case.name, Job(TEGULA, functools.partial(compile_case, case, machine)))
        for case in cases.select(arguments.cases)
        if case.compiles_ahead
    ]
    kernels = problems = 0
    for name, files in run_jobs(jobs, arguments.jobs):
        folder = arguments.out / name
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob("*.ptx"):
            stale.unlink()
        if isinstance(files, WorkerError):
            lines = [f"failed: {files}"]
        else:
            kernels += len(files)
            for file, text in files.items():
                (folder / file).write_text(text)
            lines = list(differences(earlier / name, folder)) if earlier else []
        problems += len(lines)
        for line in lines:
            print(name, line, flush=True)
    print(f"Recorded {kernels} kernels in {arguments.out}.", end=" ")
    print(f"{problems} differ or failed." if earlier or problems else "")
    return int(problems > 0)
