"""Builds and runs C programs."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
STRICT_C = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")


def run(*command, **environment):
    """Runs a command that must succeed, and returns its output."""
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def loaded_library(name):
    """The path of a shared library that this process has loaded."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        path = Path(line.split(maxsplit=5)[-1])
        if path.name.startswith(f"{name}.so"):
            return path
    raise LookupError(f"{name} is not loaded")


def link_with(library):
    return library, f"-Wl,-rpath,{library.parent}"
