"""Runs clang-tidy on each C++ file of a finished build, unless it has passed as it is.

Usage: tidy.py BUILD_DIR [PATH...]

A pass is remembered under a hash of the file, the project headers that it includes,
its flags and the checks. Checkouts in different folders share that memory.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tegula-tidy"
PLUGIN_SOURCE = ROOT / "tools" / "TidyScope.cpp"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def project_inputs(build: Path) -> dict[Path, list[Path]]:
    """Maps each source file to the files of this project that compiling it read."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        names = [line.strip() for line in record.splitlines() if line.startswith(" ")]
        paths = [Path(os.path.normpath(build / name)) for name in names if name[:5] != "/usr/"]
        own = [path for path in paths if path.is_relative_to(ROOT) and "cmake_pch" not in path.name]
        for path in own:
            if path.suffix == ".cpp":
                inputs[path] = sorted(own)
    return inputs


def build_plugin(key: str) -> Path:
    plugin = PASSED / f"{key}.so"
    if not plugin.exists():
        program = Path(shutil.which(CLANG_TIDY) or CLANG_TIDY).resolve()
        partial = plugin.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++17", "-DNDEBUG", "-shared", "-fPIC", f"-I{program.parents[1]}/include"]
        subprocess.run(
            [program.with_name("clang++"), *flags, PLUGIN_SOURCE, "-o", partial], check=True
        )
        partial.replace(plugin)
    return plugin


def check(command: list[str], source: Path, key: str) -> bool:
    marker = PASSED / key
    if marker.exists():
        return True
    result = subprocess.run([*command, source], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
        return False
    marker.touch()
    return True


def main(build: Path, roots: list[Path]) -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    tool = output_of(CLANG_TIDY, "--version") + PLUGIN_SOURCE.read_text()
    plugin = build_plugin(hashlib.sha256(tool.encode()).hexdigest())
    command = [CLANG_TIDY, "--quiet", f"--load={plugin}", "--checks=tegula-scope", f"-p={build}"]
    settings = tool + (ROOT / ".clang-tidy").read_text()
    inputs = project_inputs(build)

    keys = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.is_relative_to(build) or not any(map(source.is_relative_to, roots)):
            continue
        if source not in inputs:
            sys.exit(f"{source} has not been built")
        key = hashlib.sha256((settings + entry["command"].replace(str(ROOT), "")).encode())
        for path in inputs[source]:
            key.update(digest(path))
        keys[source] = key.hexdigest()

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: check(command, source, keys[source]), keys))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files pass")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, *selection = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.exit(main(folder, selection or [ROOT]))
