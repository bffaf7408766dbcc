"""The commands of `python -m tegula`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from ..errors import TegulaError
from . import compile, info, run


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tegula")
    commands = parser.add_subparsers(dest="command", required=True)
    info.add_command(commands.add_parser)
    compile.add_command(commands.add_parser)
    run.add_command(commands.add_parser)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except TegulaError as error:
        parser.exit(1, f"error: {error}\n")
