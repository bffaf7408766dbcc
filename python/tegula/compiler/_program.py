"""A translated kernel, and how it passes through the back end and the disk cache."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import _core, _frontend
from .._threads import cached_property
from ..errors import OutOfResources
from . import _disk_cache, _settings, _toolchain
from ._architectures import ARCHITECTURES

# A number for each pointer parameter. Pointers with different numbers never reach the same memory,
# and one with None may reach any.
Storages = tuple[int | None, ...]


class Destination(NamedTuple):
    """What a kernel is compiled for."""

    target: str  # Selects the instructions.
    architecture: str  # The card, which may be newer.
    simulated: bool = False
    checks_nan: bool = False  # Only in the simulator.


@dataclasses.dataclass(frozen=True)
class Program:
    """A kernel's tile IR, with all that the back end needs and all that a launch must satisfy."""

    name: str
    text: str
    parameters: tuple[tuple[str, _frontend.dtype], ...]  # Of the function in the IR.
    arguments: dict[str, _frontend.Argument]  # Those that are not constants, by name.
    storages: Storages
    options: _frontend.Options
    destination: Destination
    probes: tuple[_frontend.Probe, ...] = ()

    @cached_property
    def hash(self) -> str:
        """Names the binary. The IR holds all that the front end read, so this covers it too."""
        return _toolchain.digest(_toolchain.find().key, repr(self.destination), self.text)

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except OutOfResources as error:
            raise OutOfResources(error.required, error.limit, error.name, self.name) from None

    def compile(self, **options: Any) -> _core.Kernel:
        """Runs the back end, without the GIL. `options` are those of `_core.compile`."""
        tools = _toolchain.find()
        with self.named_in_errors():
            limit = ARCHITECTURES[self.destination.architecture].max_threads
            if (threads := 32 * self.options.num_warps) > limit:
                raise OutOfResources(threads, limit, "threads")
            return _core.compile(
                self.text,
                architecture=self.destination.architecture,
                ptxas=os.fsencode(tools.ptxas),
                libdevice=os.fsencode(tools.libdevice),
                **options,
            )

    def build(self) -> _core.Kernel:
        """Returns code for the destination, from the disk cache if it is there."""
        simulated = self.destination.simulated
        if (root := _settings.dump_dir()) is not None:
            name = re.sub(r"\W", "_", self.name[:200], flags=re.ASCII)
            folder = os.path.join(root, f"{name}-{self.hash[:12]}")
            os.makedirs(folder, exist_ok=True)
            return self.compile(simulate=simulated, dump_dir=os.fsencode(folder))
        if stored := _disk_cache.read(self.hash, "kernel"):
            with contextlib.suppress(ValueError):  # A damaged entry is compiled again.
                return _core.deserialize(stored)
        kernel = self.compile(simulate=simulated)
        _disk_cache.write(self.hash, "kernel", kernel.serialize())
        return kernel


def translate(
    fn: _frontend.JitCallable,
    arguments: Sequence[_frontend.Argument],
    options: _frontend.Options,
    destination: Destination,
    storages: Sequence[int | None] = (),
    assumes: bool = True,
) -> tuple[Program, _frontend.Reads]:
    """Runs the front end. Without `storages`, any two pointers may overlap."""
    simulation = _frontend.Simulation(destination.checks_nan) if destination.simulated else None
    translation = _frontend.translate(fn, arguments, options, storages, assumes, simulation)
    run_time: dict[str, _frontend.Argument] = {
        parameter.name: argument
        for parameter, argument in zip(fn.source.parameters, arguments, strict=True)
        if not isinstance(argument, _frontend.Constant)
    }
    unknown = (None for _, dtype in translation.parameters if dtype.is_ptr())
    program = Program(
        name=translation.name,
        text=translation.text,
        parameters=translation.parameters,
        arguments=run_time,
        storages=tuple(storages or unknown),
        options=options,
        destination=destination,
        probes=translation.probes,
    )
    return program, translation.reads
