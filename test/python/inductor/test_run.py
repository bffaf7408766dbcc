"""`python -m tegula run`."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import multiprocessing, subprocess, sys
import triton
import listed, unlisted

def report(who):
    modules = triton, listed.triton, unlisted.triton
    print(who, *(hasattr(each, "compiler_key") for each in modules), sys.customized, flush=True)

if __name__ == "__main__":
    report(" ".join(sys.argv[1:]))
    if sys.argv[1] != "child":
        subprocess.run([sys.executable, __file__, "child"], cwd="/", check=True)
        spawned = multiprocessing.get_context("spawn").Process(target=report, args=["spawned"])
        spawned.start()
        spawned.join()
        sys.exit(3)
"""


def run(folder, *arguments, **environment):
    command = [sys.executable, "-m", "tegula", "run", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_redirects_reach_the_script_and_its_children(tmp_path, program):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys; sys.customized = 'kept'")
    (site / "triton.py").touch()  # Stands for the real one.
    (tmp_path / "program.py").write_text(PROGRAM)
    for name in ("listed", "unlisted"):
        (tmp_path / f"{name}.py").write_text("import triton")
    path = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    arguments = ["--simulate", "-m", "--", "a b"]
    result = run(tmp_path, "--redirect", "listed", *program, *arguments, PYTHONPATH=path)
    expected = [f"{who} True True False kept" for who in (" ".join(arguments), "child", "spawned")]
    assert (result.stdout.splitlines(), result.returncode) == (expected, 3), result.stderr


MODEL = """
import gc; gc.set_threshold(100_000)  # This speeds up the imports.
import torch
from torch._inductor.codecache import PyCodeCache

print(torch.compile(lambda x: x * x + 1)(torch.arange(3)).tolist())
print(hasattr(PyCodeCache.load("import triton").triton, "compiler_key"))  # As Helion does.
"""


def test_inductor_is_switched_and_the_programs_generated_code_redirected(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    settings = {"TEGULA_DUMP_DIR": str(tmp_path / "dump"), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    result = run(tmp_path, "--simulate", "model.py", **settings)
    assert result.stdout == "[1, 2, 5]\nTrue\n", result.stderr
    assert list((tmp_path / "dump").glob("triton_poi_fused*"))


@pytest.mark.parametrize(
    "arguments, message", [([], "name a script"), (["--redirect", "*", "x.py"], "cannot redirect")]
)
def test_mistakes_are_named(tmp_path, arguments, message):
    result = run(tmp_path, *arguments)
    assert result.returncode == 1 and message in result.stderr
