"""`python -m tegula info`: what tegula finds on this machine."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Callable
from importlib import metadata

from .. import _core
from ..compiler import _disk_cache, _settings, _toolchain
from ..errors import DriverError
from ..runtime import _devices


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("info", help="show the versions, tools and GPUs that tegula finds")
    parser.set_defaults(run=_run)


def _describe_torch() -> str:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return "none (tegula_kernels needs it; the extra 'torch' installs it)"


def _describe_simulator() -> str:
    try:
        return _settings.target() or _settings.DEFAULT_TARGET
    except ValueError as error:
        return str(error)


def _describe_gpus() -> dict[str, str]:
    try:
        version, count = _core.driver_version(), _core.device_count()
    except DriverError as error:
        return {"GPU": f"none ({error})"}
    rows = {"driver": f"CUDA {version // 1000}.{version % 1000 // 10}"}
    for index in range(count):
        device = _devices.properties(index)
        status = device["architecture"] or "not supported: tegula needs 8.0 or later"
        capability = f"compute capability {device['major']}.{device['minor']}"
        rows[f"GPU {index}"] = f"{device['name']}, {capability} ({status})"
    return rows


def _run(options: argparse.Namespace) -> None:
    tools = _toolchain.find()
    rows = {
        "tegula": f"{_core.VERSION} (build {_core.build_hash()})",
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "torch": _describe_torch(),
        "ptxas": tools.ptxas or "none (the driver compiles the PTX; the extra 'ptxas' installs it)",
        "libdevice": tools.libdevice or "none (install nvidia-nvvm, or set TEGULA_LIBDEVICE)",
        "cache": _disk_cache.folder(),
        "simulator": _describe_simulator(),
        **_describe_gpus(),
    }
    print("".join(f"{name:<10} {value}\n" for name, value in rows.items()), end="")
