"""`python -m tegula info`: what tegula finds on this machine."""

from __future__ import annotations

import argparse
import platform

from . import _core
from .errors import DriverError
from .runtime import _devices, _disk_cache, _settings, _toolchain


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tegula")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the versions, tools and GPUs that tegula finds")
    parser.parse_args()

    tools = _toolchain.find()
    rows = {
        "tegula": f"{_core.VERSION} (build {_core.build_hash()})",
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "ptxas": tools.ptxas or "none (the driver compiles the PTX)",
        "libdevice": tools.libdevice or "none (set TEGULA_LIBDEVICE)",
        "cache": _disk_cache.folder(),
        "simulator": _settings.target() or _settings.DEFAULT_TARGET,
        **_describe_gpus(),
    }
    for name, value in rows.items():
        print(f"{name:<10} {value}")


if __name__ == "__main__":
    main()
