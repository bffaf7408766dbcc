import os
import subprocess
import sys
import textwrap

import pytest

import tegula
from tegula import _core

# Collecting garbage takes a quarter of the time of torch's imports.
QUICK_IMPORTS = "import gc; gc.set_threshold(100_000)\n"


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """The IR that reaches the back end during a test, which starts with an empty disk cache."""
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    texts, compile = [], _core.compile

    def recording(text, **options):
        texts.append(text)
        return compile(text, **options)

    monkeypatch.setattr(_core, "compile", recording)
    return texts


@pytest.fixture
def start_python(tmp_path):
    """Starts a script in a new process. The same text gets the same file."""

    def start(text, *arguments, **environment):
        script = tmp_path / f"script{abs(hash(text))}.py"
        if not script.exists():
            script.write_text(QUICK_IMPORTS + textwrap.dedent(text))
        return subprocess.Popen(
            [sys.executable, script, *arguments],
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def run_python(start_python):
    """Runs a script that must succeed, and returns its output."""

    def run(text, *arguments, **environment):
        process = start_python(text, *arguments, **environment)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output

    return run


@pytest.fixture
def where():
    """A torch device, for a test in which the code path does not matter, so that it runs once."""
    return "cuda" if tegula.is_available() else "cpu"


@pytest.fixture
def fresh_dynamo():
    import torch

    torch.compiler.reset()
