"""libtegula as a C programmer gets it from `cmake --install`."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
BUILD = ROOT / "build"

pytestmark = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="needs a CMake build of this checkout"
)


def run(*command, **environment):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_exports_are_those_of_the_header(prefix):
    header = (prefix / "include/tegula/tegula.h").read_text()
    declared = re.findall(r"^TEGULA_API\b[^(]*\b(tegula_\w+)\(", header, re.MULTILINE)
    exported = run("nm", "-D", "--defined-only", "--just-symbols", prefix / "lib/libtegula.so")
    assert "tegula_compile" in declared
    assert sorted(exported.split()) == sorted(declared)


def test_needs_only_the_system_runtime(prefix):
    dynamic = run("readelf", "--dynamic", prefix / "lib/libtegula.so")
    needed = set(re.findall(r"\(NEEDED\).*\[(lib[\w+]+)", dynamic))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libgcc_s", "libstdc++"}


def test_example_builds_and_runs(prefix, tmp_path):
    example = ROOT / "docs/examples/c"
    strict = "-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Wextra -Werror"
    run("cmake", "-GNinja", "-S", example, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    run("cmake", "--build", tmp_path)
    # On the GPU if there is one, and then with the driver hidden.
    assert run(tmp_path / "axpy") == "0 of 1000 results are wrong\n"
    absent = str(tmp_path / "libcuda.so")
    assert run(tmp_path / "axpy", TEGULA_CUDA_DRIVER=absent) == "0 of 1000 results are wrong\n"
