"""Python runs this as it starts, in each process of `python -m tegula run`."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_the_hidden_module() -> None:
    """Runs the `sitecustomize` that Python would have found without this folder."""
    own = os.path.dirname(os.path.abspath(__file__))
    others = [folder for folder in sys.path if os.path.abspath(folder) != own]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _switch_to_tegula() -> None:
    try:
        run = importlib.import_module("tegula._cli.run")
    except ImportError as error:  # The program may start a Python of another environment.
        sys.stderr.write(f"tegula run: {sys.executable} goes on without tegula: {error}\n")
    else:
        run.apply_settings()


try:
    _run_the_hidden_module()
finally:
    _switch_to_tegula()
