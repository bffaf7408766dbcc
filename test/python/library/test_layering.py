"""Each part of the project uses only the parts below it."""

import ast
import re
import sys
from pathlib import Path

import pytest
from programs import ROOT, run

import tegula

PACKAGES = {"tegula": ROOT / "python/tegula", "tegula_kernels": ROOT / "kernels/tegula_kernels"}

# What each folder may include from include/tegula, beside its own headers.
MAY_INCLUDE = {
    "Support": {"tegula.h"},
    "Target": set(),
    "Layout": set(),
    "Dialect": {"Layout", "Target"},
    "Analysis": {"Dialect", "Layout", "Target"},
    "Passes": {"Analysis", "Dialect", "Layout", "Target"},
    "Abi": {"Dialect", "Target"},
    "Backend": {"Abi", "Dialect", "Support", "Target", "tegula.h"},
    "Driver": {"Abi", "Backend", "Dialect", "Passes", "Simulator", "Support"},
    "Runtime": {"Abi", "Support", "Target", "tegula.h"},
    "Simulator": {"Abi", "Dialect", "Support", "Target"},
}
SOURCES = {"Dialect": "dialects", "Passes": "passes"}


def imports(folder):
    """The dotted name of each thing that the modules in `folder` import."""
    names = set()
    for file in folder.rglob("*.py"):
        package = file.relative_to(ROOT).parts[1:-1]
        for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else ()
                module = ".".join(filter(None, (*base, node.module)))
                names |= {f"{module}.{alias.name}" for alias in node.names}
    return names


def third_parties(package):
    roots = {name.partition(".")[0] for name in imports(PACKAGES[package])}
    return roots - sys.stdlib_module_names - {package}


def includes(*folders):
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.*")]
    texts = (file.read_text() for file in files if file.suffix in (".cpp", ".h"))
    return {name for text in texts for name in re.findall(r'#include ["<](.+)[">]', text)}


def test_tegula_imports_with_the_standard_library_alone():
    assert third_parties("tegula") <= {"torch"}
    folder = str(Path(tegula.__file__).parents[1])
    run(sys.executable, "-S", "-m", "tegula", "info", PYTHONPATH=folder)


def test_importing_tegula_loads_no_framework():
    loaded = run(sys.executable, "-c", "import sys, tegula; print(*sys.modules)").split()
    assert not {"torch", "numpy", "triton", "tegula._cli"} & set(loaded)


def test_the_front_end_knows_nothing_of_launches():
    names = imports(PACKAGES["tegula"] / "_frontend")
    parts = {name.split(".")[1] for name in names if name.startswith("tegula.")}
    assert parts == {"errors", "_frontend"}


def test_the_kernels_use_only_torch_and_public_names():
    assert third_parties("tegula_kernels") == {"tegula", "torch"}
    used = {name for name in imports(PACKAGES["tegula_kernels"]) if name.startswith("tegula.")}
    for file in PACKAGES["tegula_kernels"].rglob("*.py"):
        used |= set(re.findall(r"\b(?:tegula|tl)(?:\.\w+)+", file.read_text()))
    assert "tegula.jit" in used
    assert not [name for name in used if re.search(r"\._(?!_)", name)]


@pytest.mark.parametrize("part", MAY_INCLUDE)
def test_cpp_includes(part):
    names = includes(f"include/tegula/{part}", SOURCES.get(part, f"lib/{part}"))
    used = {name.split("/")[1] for name in names if name.startswith("tegula/")}
    assert {part} <= used <= {part, *MAY_INCLUDE[part]}


def test_the_python_module_uses_only_the_c_interface():
    names = includes("python/bindings")
    assert [n for n in names if n.startswith(("tegula/", "llvm/", "mlir/"))] == ["tegula/tegula.h"]
