"""`python -m tegula run`: runs a program with tegula in place of Triton.

The settings go into the environment, with a `sitecustomize` that applies them. So they reach every
Python process that the program starts, and the program itself is started like any other.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable

from .. import compat, inductor
from ..errors import TegulaError

_SETTINGS = "TEGULA_RUN"
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_SCRIPT = ("__main__", "__mp_main__")  # multiprocessing imports it again under the second name.


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "run",
        help="run a program and its child processes with tegula in place of Triton",
        usage="%(prog)s [--redirect PATTERN]... [--simulate] (SCRIPT | -m MODULE) [ARGUMENT]...",
    )
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add(
        "--redirect",
        action="append",
        default=[],
        metavar="PATTERN",
        help="a package or a folder in which `import triton` gives tegula, as in the script",
    )
    add("--simulate", action="store_true", help="simulate torch.compile's graphs on CPU tensors")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments")
    add("script", nargs=argparse.REMAINDER, help="a script to run, and its arguments")


def apply_settings() -> None:
    if text := os.environ.get(_SETTINGS):
        settings = json.loads(text)
        for pattern in (*_SCRIPT, *settings["redirect"]):
            compat.redirect(pattern)
        inductor._enable_on_import(settings["simulate"])


def _run(options: argparse.Namespace) -> None:
    # argparse ends the first remainder at a `--`, and gives the rest to the second.
    program = ["-m", *options.module, *options.script] if options.module else options.script
    if not program:
        raise TegulaError("name a script to run, or a module after -m")
    # A child may start in another folder.
    patterns = [os.path.abspath(each) if os.sep in each else each for each in options.redirect]
    try:
        for pattern in patterns:
            compat.redirect(pattern)
    except ValueError as error:
        raise TegulaError(str(error)) from None
    folders = filter(None, (_STARTUP, os.environ.get("PYTHONPATH")))
    environment = os.environ | {
        _SETTINGS: json.dumps({"redirect": patterns, "simulate": options.simulate}),
        "PYTHONPATH": os.pathsep.join(folders),
    }
    before = sys.orig_argv[1 : -len(sys.argv)]  # Python's own options, such as -u, and then -m.
    flags = before[:-1] if before[-1:] == ["-m"] else []
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise TegulaError("under -E, -I or -S, Python would start the program without tegula")
    os.execve(sys.executable, [sys.executable, *flags, *program], environment)
