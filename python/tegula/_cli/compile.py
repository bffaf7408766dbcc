"""`python -m tegula compile`: compiles one kernel without running it."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from ..compiler import _entries, _settings, _toolchain
from ..compiler._binary import Binary
from ..errors import TegulaError
from ..runtime import JITFunction, KernelInterface
from ..runtime._compile import Request
from . import c_launcher

_STAGES = ("tile", "gpu", "thread", "llvm", "ptx", "cubin", "sass", "c")
_SIGNATURE_HELP = (
    "an entry for each parameter, in order or as NAME=ENTRY: a constexpr's value, or a type such "
    "as *fp16, i32 or tensordesc<fp16[128,64]>. After a type, :16, :8 and :4 promise divisibility, "
    ":+ a value that is not negative, :1 the value 1, and :restrict a pointer that overlaps no "
    "other"
)


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("compile", help="print a stage of a kernel, or write a C launcher for it")
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("kernel", metavar="FILE:KERNEL", help="a Python file or module, and a jit function in it")
    add("--signature", default="", help=_SIGNATURE_HELP)
    add("--target", help="the GPU, such as sm_80; the default is TEGULA_TARGET, or else sm_90a")
    add("--emit", choices=_STAGES, default="c", help="the default, c, writes NAME.h and NAME.c")
    add("-o", "--output", type=Path, help="the file for a stage, or the folder for the C files")
    add("--name", help="NAME, which also starts the C names; the default is the kernel's")
    add("--num-warps", type=int, metavar="N")
    add("--num-stages", type=int, metavar="N")
    add("--maxnreg", type=int, metavar="N")
    add("--no-fp-fusion", action="store_true", help="forbid fused multiply-add")
    add("--debug", action="store_true", help="compile the assertions in")
    add("--check-bounds", action="store_true", help="check each access against its tensor")
    add("--launch-pdl", action="store_true", help="let it start before the kernel ahead has ended")
    add("--launch-cooperative-grid", action="store_true", help="keep all programs resident at once")
    add("--multicast", action=argparse.BooleanOptionalAction, help="let neighbours share loads")
    add("--persistent", action=argparse.BooleanOptionalAction, help="run many programs in a block")


def _import(place: str) -> ModuleType:
    path = Path(place)
    if not path.is_file():
        if all(part.isidentifier() for part in place.split(".")) and path.suffix != ".py":
            try:
                return importlib.import_module(place)
            except ModuleNotFoundError as error:
                if not f"{place}.".startswith(f"{error.name}."):
                    raise
        raise TegulaError(f"there is no file or module {place!r}")
    # As for a script, its neighbours can be imported. Its `__main__` block does not run.
    sys.path.insert(0, str(path.resolve().parent))
    loader = SourceFileLoader("__tegula_input__", str(path.resolve()))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _find_kernel(text: str) -> JITFunction[Any]:
    place, _, name = text.rpartition(":")
    if not place:
        raise TegulaError(f"name the kernel as FILE:KERNEL, not {text!r}")
    members = vars(_import(place))
    kernel = members.get(name)
    # The signature gives what `autotune` and `heuristics` would have.
    while isinstance(kernel, KernelInterface) and not isinstance(kernel, JITFunction):
        kernel = getattr(kernel, "fn", None)
    if not isinstance(kernel, JITFunction):
        known = [key for key, value in members.items() if isinstance(value, KernelInterface)]
        raise TegulaError(
            f"{place} has no tegula.jit function {name!r}. It has: {', '.join(known) or 'none'}"
        )
    return kernel


def _cubin(compiled: Binary) -> bytes:
    try:
        return bytes(compiled.asm["cubin"])
    except KeyError as error:
        raise TegulaError(f"{error.args[0]}. The extra 'ptxas' installs one") from None


def _stage(compiled: Binary, name: str) -> bytes:
    if name == "sass":
        return _toolchain.disassemble(_cubin(compiled)).encode()
    return _cubin(compiled) if name == "cubin" else str(compiled.asm[name]).encode()


def _write_c(
    entries: _entries.Signature, forms: c_launcher.Forms, name: str | None, folder: Path
) -> None:
    if name and not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise TegulaError(f"--name must be a C identifier, not {name!r}")
    _cubin(forms.general)  # Says what is missing, if there is no ptxas.
    files = c_launcher.generate(name or forms.general._info["identifier"], entries, forms)
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        (folder / file).write_text(text)
        print(folder / file)


def _run(options: argparse.Namespace) -> None:
    kernel = _find_kernel(options.kernel)
    launch_options = {
        "num_warps": options.num_warps,
        "num_stages": options.num_stages,
        "maxnreg": options.maxnreg,
        "enable_fp_fusion": not options.no_fp_fusion,
        "debug": options.debug or kernel.debug,
        "check_bounds": options.check_bounds,
        "launch_pdl": options.launch_pdl,
        "launch_cooperative_grid": options.launch_cooperative_grid,
        "multicast": options.multicast,
        "persistent": options.persistent,
    }
    try:
        entries = _entries.read(options.signature, {}, kernel.source)
    except ValueError as error:
        raise TegulaError(f"--signature: {error}") from None
    try:
        target = options.target or _settings.target() or _settings.DEFAULT_TARGET
        target = _settings.check_target(target, "--target")
        if target == "sm_90a":
            launch_options["multicast"] = bool(options.multicast)  # No launch can compile again.
            if options.emit != "c":  # Whoever launches the cubin gives each program a block.
                launch_options["persistent"] = bool(options.persistent)
        request = Request(kernel, options.signature, {}, launch_options, target)
        # A stage is that of the usual launch, in which each pointer has a storage of its own.
        compiled = request.translate(range(len(entries.restricted)))
        if options.emit == "c":
            shared = entries.storages
            bounded = request.translate(shared) if shared.count(0) > 1 else compiled
            forms = c_launcher.Forms(request.translate(shared, assumes=False), bounded, compiled)
            _write_c(entries, forms, options.name, options.output or Path())
        elif options.output:
            options.output.write_bytes(_stage(compiled, options.emit))
        elif options.emit == "cubin" and sys.stdout.isatty():
            raise TegulaError("a cubin is not text: give --output")
        else:
            sys.stdout.buffer.write(_stage(compiled, options.emit))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        pass
    except (ValueError, OSError) as error:
        raise TegulaError(str(error)) from None
