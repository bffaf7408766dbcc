"""`redirect`, and the names that code written for Triton expects."""

import inspect
import pathlib
import runpy
import subprocess
import sys

import pytest

import tegula
import tegula.language as tl

KERNELS = """
import importlib, importlib.util
import triton
import triton.language as tl
import triton.language.extra.cuda.libdevice
from triton import Config, language
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompilationError
from triton.language.core import get_int_dtype
from triton.language.extra.libdevice import tanh
from triton.runtime.autotuner import Autotuner, OutOfResources
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

assert triton.__version__ == importlib.import_module("triton").__version__ == "3.9.0"
assert importlib.util.find_spec("triton") and not importlib.util.find_spec("triton.backends.ascend")
for statement in ("import triton.ops", "from triton.compiler.compiler import AttrsDescriptor"):
    try:
        exec(statement)
    except ImportError as error:
        assert "tegula" in str(error), error
    else:
        raise AssertionError(statement)

from triton import knobs
from triton.experimental import gluon
assert knobs.runtime.debug is False

generated = {"__name__": "generated"}
exec("import triton", generated)
assert generated["triton"] is triton

@triton.jit
def kernel(p, N: tl.constexpr):
    tl.store(p, triton.next_power_of_2(N) + tanh(0.0))

def late():
    import triton
    return triton.jit
"""

PROGRAM = """
import sys, numpy, tegula
{setup}
tegula.compat.redirect({target})
from my_kernels.ops import kernel, late
out = numpy.zeros(1, "float32")
kernel[(1,)](out, 100)
assert out[0] == 128 and late() is tegula.jit
from my_kernels.ops import gluon
import my_kernels_neighbour
print(my_kernels_neighbour.found, gluon.is_real is True)
"""


def python(folder, program):
    (folder / "my_kernels").mkdir()
    (folder / "my_kernels" / "__init__.py").write_text("import triton")
    (folder / "my_kernels" / "ops.py").write_text(KERNELS)
    (folder / "my_kernels_neighbour.py").write_text(
        "try:\n from triton import found\nexcept ImportError:\n found = 'absent'"
    )
    (folder / "triton").mkdir()  # Stands for the real one.
    (folder / "triton" / "__init__.py").write_text("found = 'real'")
    (folder / "triton" / "knobs.py").touch()
    (folder / "triton" / "experimental").mkdir()
    (folder / "triton" / "experimental" / "gluon.py").write_text("is_real = True")
    (folder / "main.py").write_text(program)
    return subprocess.run([sys.executable, "main.py"], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("setup", "target", "others_get"),
    [
        ("import triton.knobs", "'my_kernels'", "real"),
        ("sys.modules['triton'] = None", "'my_*ls'", "absent"),
        ("", "'./my_kernels'", "real"),
    ],
)
def test_only_the_named_package_gets_tegula(tmp_path, setup, target, others_get):
    result = python(tmp_path, PROGRAM.format(setup=setup, target=target))
    assert result.stdout.strip() == f"{others_get} {others_get == 'real'}", result.stderr


def test_a_file_that_the_package_loads_under_another_name(tmp_path):
    program = """
import sys, tegula
tegula.compat.redirect("my_kernels")
import my_kernels
sys.path += my_kernels.__path__
import ops
assert ops.late() is tegula.jit
"""
    assert (result := python(tmp_path, program)).returncode == 0, result.stderr


def test_redirecting_too_late_warns(tmp_path):
    result = python(tmp_path, "import tegula, my_kernels\ntegula.compat.redirect('my_kernels')")
    assert "my_kernels has already imported Triton" in result.stderr


@pytest.mark.parametrize("target", ["", "*", "triton", "no/such/folder"])
def test_bad_targets(target):
    with pytest.raises(ValueError, match="cannot redirect"):
        tegula.compat.redirect(target)


def parameters(function):
    listed = inspect.signature(getattr(function, "fn", function)).parameters
    return [name for name in listed if not name.startswith("_")]


def test_every_public_name_and_parameter_of_triton_exists():
    theirs = pytest.importorskip("triton.language")
    if not sys.modules["triton"].__version__.startswith("3.6."):
        pytest.skip("later versions drop the parameters of block pointers")
    for name in {*theirs.__all__, "to_tensor"} & set(dir(theirs)):
        ours = getattr(tl, name)
        if inspect.isfunction(ours):
            wanted = parameters(getattr(theirs, name))
            assert parameters(ours)[: len(wanted)] == wanted, name
    for name in vars(theirs.tensor):
        assert (
            name.startswith("_") or name in vars(tl.tensor) or hasattr(tl.tensor(0, tl.int32), name)
        )
    from triton.language.extra.cuda import libdevice

    functions = {name for name, value in vars(libdevice).items() if inspect.isfunction(value)}
    assert functions <= set(dir(tl.extra.libdevice))


def test_the_language_reference_is_current():
    tool = runpy.run_path(
        str(pathlib.Path(__file__).parents[3] / "tools" / "language_reference.py")
    )
    assert tool["PAGE"].read_text("utf-8") == tool["render"](), "run tools/language_reference.py"
