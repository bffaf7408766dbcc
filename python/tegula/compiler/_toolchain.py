"""Finding ptxas and libdevice, and naming the compiler for caches."""

from __future__ import annotations

import enum
import functools
import hashlib
import os
import sys
from typing import NamedTuple

from .. import _core
from ..errors import ToolError


class Toolchain(NamedTuple):
    ptxas: str  # Empty if there is none.
    libdevice: str
    key: str  # Changes with the back end: libtegula, ptxas or libdevice.


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


class Tool(enum.IntEnum):
    """`tegula_tool` in tegula.h."""

    PTXAS = 0
    LIBDEVICE = 1
    NVDISASM = 2


def find_tool(tool: Tool) -> str:
    """Returns a path, or "" if there is none. NVIDIA's wheels may be anywhere on `sys.path`."""
    folders = [os.fsencode(folder or os.curdir) for folder in sys.path]
    return _core.find_tool(tool, folders) or ""


def disassemble(cubin: bytes) -> str:
    """Returns the SASS of a cubin. Raises FileNotFoundError if there is no disassembler."""
    import shutil
    import subprocess
    import tempfile

    tool = find_tool(Tool.NVDISASM) or shutil.which("nvdisasm")
    if tool is None:
        raise FileNotFoundError("SASS needs nvdisasm, from the CUDA Toolkit or the extra 'sass'")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        result = subprocess.run([tool, "--print-code", file.name], capture_output=True)
    if result.returncode:
        raise ToolError(f"{tool} failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout.decode(errors="replace")


def _identity(path: str) -> str:
    """Stands in for a file's contents, which would take longer to hash than to compile."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return f"{status.st_size} {status.st_mtime_ns}"


@functools.cache
def _find(*overrides: str | None) -> Toolchain:
    """The library reads the overrides itself. Here they only key the cache."""
    ptxas, libdevice = find_tool(Tool.PTXAS), find_tool(Tool.LIBDEVICE)
    key = digest(_core.build_hash(), _identity(ptxas), _identity(libdevice))
    return Toolchain(ptxas, libdevice, key)


def find() -> Toolchain:
    return _find(os.environ.get("TEGULA_PTXAS"), os.environ.get("TEGULA_LIBDEVICE"))


@functools.cache
def _python_key() -> str:
    hasher = hashlib.sha256()
    for folder, children, files in os.walk(os.path.dirname(os.path.dirname(__file__))):
        children.sort()
        for name in sorted(name for name in files if name.endswith(".py")):
            with open(os.path.join(folder, name), "rb") as file:
                hasher.update(file.read())
    return hasher.hexdigest()


def compiler_key() -> str:
    """Returns a hash that changes with tegula, ptxas or libdevice, for other caches to use."""
    return digest(_python_key(), find().key)
