"""Kernels work wherever people write them."""

import linecache
import runpy
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tegula
import tegula.language as tl

HEADER = "import tegula\nimport tegula.language as tl\n"
PLAIN = "@tegula.jit\ndef kernel(p):\n    tl.store(p, 42)\n"
FILES = {
    "tabs": (HEADER + "if True:\n\t@tegula.jit\n\tdef kernel(p):\n\t\ttl.store(p, 42)\n").encode(),
    "crlf": (HEADER + PLAIN).replace("\n", "\r\n").encode(),
    "bom": (HEADER + PLAIN).encode("utf-8-sig"),
    "latin-1": ("# coding: latin-1\n" + HEADER + PLAIN + "    # é\n").encode("latin-1"),
    "no final newline": (HEADER + PLAIN).rstrip().encode(),
    "one line": (HEADER + "def f(p): tl.store(p, 42)\nkernel = tegula.jit(f)\n").encode(),
    'a "quoted" ñame': (
        HEADER
        + "@tegula.jit\ndef größe(数据):\n    答 = 42\n    tl.store(数据, 答)\nkernel = größe\n"
    ).encode(),
    "class": (
        HEADER
        + '''
class Ops:
    @staticmethod
    @tegula.jit(
        do_not_specialize=["p"],
    )
    def kernel(p):
        """A docstring
that is not indented."""
# Nor is this.
        tl.store(p, len("""
  """) + 39)
kernel = Ops.kernel
'''
    ).encode(),
    "postponed annotations": (
        "from __future__ import annotations\n"
        + HEADER
        + "@tegula.jit\ndef kernel(p: tl.pointer_type(tl.int32), N: tl.constexpr = 42):\n"
        + "    tl.store(p, tl.max(tl.arange(0, N)) + 1)\n"
    ).encode(),
}


def stored_by(kernel):
    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    return out[0]


@pytest.mark.parametrize("name", FILES)
def test_files(tmp_path, name):
    path = tmp_path / f"{name}.py"
    path.write_bytes(FILES[name])
    namespace = {}
    exec(compile(path.read_bytes(), str(path), "exec"), namespace)
    assert stored_by(namespace["kernel"]) == 42


def test_editing_a_file_changes_only_what_is_loaded_afterwards(tmp_path):
    path, kernels = tmp_path / "edited.py", []
    for text in (HEADER + PLAIN, HEADER + "\n\n" + PLAIN.replace("42", "7")):
        path.write_text(text)
        kernels.append(runpy.run_path(str(path))["kernel"])
    assert list(map(stored_by, kernels)) == [42, 7]


FACTORY = HEADER + "def make():\n" + textwrap.indent(PLAIN, "    ") + "    return kernel\n"


@pytest.mark.parametrize("edited", [FACTORY.replace("42", "7"), "def (", None])
def test_a_factory_keeps_the_text_that_it_started_with(tmp_path, edited):
    path = tmp_path / "factory.py"
    path.write_text(FACTORY)
    make = runpy.run_path(str(path))["make"]
    make()
    path.unlink() if edited is None else path.write_text(edited)
    assert stored_by(make()) == 42


def test_a_factory_that_first_runs_after_an_edit(tmp_path):
    makers = []
    for name, edited in ("moved", "\n\n" + FACTORY), ("changed", FACTORY.replace("42", "7")):
        path = tmp_path / f"{name}.py"
        path.write_text(FACTORY)
        makers.append(runpy.run_path(str(path))["make"])
        path.write_text(edited)
    assert stored_by(makers[0]()) == 42
    with pytest.raises(tegula.CompilationError, match="has changed since Python read it"):
        stored_by(makers[1]())


@pytest.mark.parametrize("flags", [["-uc", ""], ["-X", "utf8", "-Bc"], ["-W", "ignore", "-c", ""]])
def test_the_program_of_dash_c_is_told_from_an_exec_string(monkeypatch, flags):
    program = HEADER + PLAIN
    monkeypatch.setattr(sys, "orig_argv", ["python", *flags[:-1], flags[-1] + program, "-c", "x"])
    same, other = {}, {}
    exec(program, same)
    exec(program.replace("42", "7"), other)
    assert stored_by(same["kernel"]) == 42
    with pytest.raises(tegula.CompilationError, match="Put the function in a file"):
        stored_by(other["kernel"])


@pytest.mark.parametrize("name", ["3d_conv", "7", "a-b c"])
def test_a_kernel_may_have_any_name(name):
    def kernel(p):
        tl.store(p, 42)

    kernel.__name__ = name
    assert stored_by(tegula.jit(kernel)) == 42


def test_a_notebook_cell(monkeypatch):
    # IPython and Jupyter keep each cell's text in linecache, under a made-up name.
    text, name, namespace = HEADER + PLAIN, "<ipython-input-1-abc>", {}
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    exec(compile(text, name, "exec"), namespace)
    assert stored_by(namespace["kernel"]) == 42


def test_python_dash_c_without_torch_or_numpy_at_import():
    program = (
        f"{HEADER}import sys\nassert not {{'torch', 'numpy'}} & set(sys.modules)\n{PLAIN}"
        "import numpy\nout = numpy.zeros(1, 'int32')\nkernel[(1,)](out)\nprint(out[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, "-c", "x"], text=True) == "42\n"


def test_code_without_source_is_explained():
    namespace = {}
    exec(HEADER + PLAIN, namespace)
    with pytest.raises(tegula.CompilationError, match="Put the function in a file"):
        stored_by(namespace["kernel"])


def test_the_caret_counts_characters(tmp_path):
    path = tmp_path / "caret.py"
    path.write_text(HEADER + PLAIN.replace("tl.store(p, 42)", "é = 'ñ', nope"), encoding="utf-8")
    with pytest.raises(tegula.CompilationError) as caught:
        stored_by(runpy.run_path(str(path))["kernel"])
    assert str(caught.value).endswith("    é = 'ñ', nope\n             ^")
