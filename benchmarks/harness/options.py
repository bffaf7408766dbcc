"""The options that several commands share, and the title that says what was measured on what."""

import argparse
import contextlib
import importlib
import os
from collections.abc import Sequence
from pathlib import Path

import torch

from . import UsageError
from .case import Machine
from .workers import PYTORCH, TEGULA, TRITON, Contender, Worker, WorkerError, installed_at


def add_jobs(parser: argparse.ArgumentParser) -> None:
    # Some cores stay idle, since compile times are measured.
    default = max(1, len(os.sched_getaffinity(0)) * 7 // 8)
    parser.add_argument("--jobs", type=int, default=default, help="compilations to run at once")


def add_contenders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="[NAME=]FOLDER",
        help="also measure a built checkout of tegula, or an unpacked wheel of tegula or Triton",
    )
    parser.add_argument("--no-triton", action="store_true", help="leave the installed Triton out")
    parser.add_argument("--out", type=Path, help="a folder for the table and all figures as JSON")
    add_jobs(parser)


def contenders(arguments: argparse.Namespace) -> list[Contender]:
    """This tegula comes first, and the others are compared with it."""
    chosen = [TEGULA, *map(installed_at, arguments.baseline)] + [TRITON] * (not arguments.no_triton)
    if len({each.name for each in chosen}) < len(chosen):
        raise UsageError("give each baseline a name of its own: --baseline NAME=FOLDER")
    return chosen


def _probe() -> Machine:
    gpu = torch.cuda.get_device_properties(0)
    return Machine(gpu.name, "cuda", 10 * gpu.major + gpu.minor, gpu.multi_processor_count)


def find_gpu() -> Machine:
    with contextlib.closing(Worker(PYTORCH)) as worker:
        try:
            machine: Machine = worker.call(_probe)
        except WorkerError as error:
            raise UsageError(f"there is no GPU ({error.summary}). Try --dry.") from None
    return machine


def _version(package: str) -> str:
    return str(importlib.import_module(package).__version__)


def title(machine: Machine, chosen: Sequence[Contender]) -> str:
    """Also stops the run early if a contender cannot be imported."""
    parts = []
    for contender in chosen:
        if contender.compiler and not contender.adapter:
            with contextlib.closing(Worker(contender)) as worker:
                try:
                    parts.append(f"{contender.name} {worker.call(_version, contender.compiler)}")
                except WorkerError as error:
                    raise UsageError(f"{contender.name}: {error.summary}") from None
    return f"{machine.name}: {', '.join(parts)}, PyTorch {torch.__version__}"
