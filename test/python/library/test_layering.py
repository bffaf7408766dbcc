"""Each part of the project uses only the parts below it."""

import ast
import graphlib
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
    "Dialect": {"Layout", "Support", "Target"},
    "Analysis": {"Dialect", "Layout", "Support", "Target"},
    "Passes": {"Analysis", "Dialect", "Layout", "Target"},
    "Abi": {"Dialect", "Support", "Target"},
    "Backend": {"Abi", "Dialect", "Support", "Target", "tegula.h"},
    "Driver": {"Abi", "Backend", "Dialect", "Passes", "Simulator", "Support"},
    "Runtime": {"Abi", "Support", "Target", "tegula.h"},
    "Simulator": {"Abi", "Dialect", "Support", "Target"},
}
SOURCES = {"Dialect": "dialects", "Passes": "passes"}


# The parts of the Python package. Each may import only those on earlier lines.
LAYERS = [
    {"errors", "_threads", "_imports", "_core", "tools"},
    {"_frontend"},
    {"compiler"},
    {"runtime"},
    {"language", "testing"},
    {"_autotune"},
    {"_torch", "compat", "inductor"},
    {"_cli"},
    {"_pickles", "__main__"},
]


def imports_of(file):
    """The dotted name of each thing that a module imports, inside its functions too."""
    names = set()
    package = file.relative_to(ROOT).parts[1:-1]
    for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 10))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join(filter(None, (*base, node.module)))
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return names


def imports(folder):
    return {name for file in folder.rglob("*.py") for name in imports_of(file)}


def import_graph(package):
    """Maps each module of a package to the modules of that package that it imports."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts[1:]).removesuffix(".__init__"): file
        for file in PACKAGES[package].rglob("*.py*")
        if file.suffix in (".py", ".pyi")
    }
    graph = {}
    for module, file in files.items():
        names = imports_of(file) if file.suffix == ".py" else ()
        homes = {name if name in files else name.rpartition(".")[0] for name in names}
        graph[module] = homes & files.keys()
    return graph


def third_parties(package):
    roots = {name.partition(".")[0] for name in imports(PACKAGES[package])}
    return roots - sys.stdlib_module_names - {package}


def includes(*folders):
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.*")]
    texts = (file.read_text() for file in files if file.suffix in (".cpp", ".h"))
    return {name for text in texts for name in re.findall(r'#include ["<](.+)[">]', text)}


def test_tegula_imports_with_the_standard_library_alone():
    assert third_parties("tegula") <= {"matplotlib", "numpy", "torch"}
    folder = str(Path(tegula.__file__).parents[1])
    run(sys.executable, "-S", "-m", "tegula", "info", PYTHONPATH=folder)


def test_importing_tegula_loads_no_framework():
    loaded = run(sys.executable, "-c", "import sys, tegula; print(*sys.modules)").split()
    assert not {"torch", "numpy", "triton", "tegula._cli"} & set(loaded)


def test_the_front_end_knows_nothing_of_launches():
    names = imports(PACKAGES["tegula"] / "_frontend")
    parts = {name.split(".")[1] for name in names if name.startswith("tegula.")}
    assert parts == {"errors", "_frontend", "_threads"}


@pytest.mark.parametrize("package", PACKAGES)
def test_no_modules_import_each_other(package):
    graph = import_graph(package)
    assert graph[package]
    graphlib.TopologicalSorter(graph).prepare()  # Its error lists the cycle.


def test_each_python_part_imports_only_the_layers_below():
    level = {part: index for index, layer in enumerate(LAYERS) for part in layer}
    for module, imported in import_graph("tegula").items():
        for other in imported if module != "tegula" else ():
            assert other != "tegula", f"{module} imports the whole package"
            part, used = module.split(".")[1], other.split(".")[1]
            assert part == used or level[used] < level[part], f"{module} imports {other}"


def test_the_native_module_imports_no_python_and_its_launcher_binds_nothing():
    for file in (ROOT / "python/bindings").rglob("*.cpp"):
        text = file.read_text()
        assert not re.search(r"module_::import|PyImport_", text), file
        assert file.parent.name != "launcher" or not re.search(r"\.(attr|def)\(", text), file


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
