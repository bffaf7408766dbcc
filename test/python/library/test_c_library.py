"""libtegula as a C programmer gets it, from the wheel or from `cmake --install`."""

import re
from pathlib import Path

import pytest
from programs import ROOT, STRICT_C, link_with, loaded_library, run

import tegula

EXAMPLE = ROOT / "docs/examples/c"
LIBRARY = loaded_library("libtegula")
PACKAGE = Path(tegula.__file__).parent
INCLUDE = (PACKAGE if LIBRARY.parent.samefile(PACKAGE) else ROOT) / "include"


def test_exports_are_those_of_the_header():
    header = (INCLUDE / "tegula/tegula.h").read_text()
    declared = re.findall(r"^TEGULA_API\b[^(]*\b(tegula_\w+)\(", header, re.MULTILINE)
    exported = run("nm", "-D", "--defined-only", "--just-symbols", LIBRARY)
    assert "tegula_compile" in declared
    assert sorted(exported.split()) == sorted(declared)


def test_needs_only_the_system_runtime():
    needed = set(re.findall(r"\(NEEDED\).*\[(lib[\w+]+)", run("readelf", "--dynamic", LIBRARY)))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libgcc_s", "libstdc++"}


@pytest.mark.parametrize(
    "place", ["in the simulator", pytest.param("on the GPU", marks=pytest.mark.gpu)]
)
def test_example_runs(tmp_path, place):
    program = tmp_path / "axpy"
    run("cc", *STRICT_C, f"-I{INCLUDE}", EXAMPLE / "axpy.c", *link_with(LIBRARY), "-o", program)
    hidden = {} if "GPU" in place else {"TEGULA_CUDA_DRIVER": str(tmp_path / "absent.so")}
    assert run(program, **hidden) == f"0 of 1000 results are wrong {place}\n"


@pytest.mark.skipif(
    not (ROOT / "build/cmake_install.cmake").exists(), reason="needs a CMake build of this checkout"
)
def test_example_finds_the_cmake_package(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    run("cmake", "-GNinja", "-S", EXAMPLE, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert run(build / "axpy").startswith("0 of 1000 results are wrong")
