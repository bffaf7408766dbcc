"""A kernel compiled for one set of argument types, constants and options."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core, _frontend
from ..compiler import _diagnostics, _disk_cache, _explain, _settings, _toolchain
from ..errors import KernelError, OutOfResources
from . import _tensors
from ._arguments import Leaf
from ._devices import Destination

# `tegula_stage` in tegula.h.
_STAGES = {"tile": 1, "gpu": 2, "thread": 3, "llvm": 4, "ptx": 5, "cubin": 6}
_TRITON_STAGES = {"ttir": "tile", "ttgir": "gpu", "llir": "llvm"}
_MAX_THREADS = 1024
_UNBOUNDED = (-(2**63), 2**63 - 1)

# Code stays on its device, because a CUDA graph may launch it after its kernel is gone. Kernels
# with the same code share it.
_loaded: dict[tuple[str, int], dict[str, int]] = {}


class Metadata(NamedTuple):
    """How a kernel was compiled."""

    name: str
    target: str
    num_warps: int
    num_stages: int
    shared: int  # Bytes of shared memory for each program.
    num_ctas: int = 1


def _storage_of(leaf: Leaf) -> tuple[int, int] | None:
    return None if leaf.device == _core.ANY_DEVICE else _tensors.storage_bounds(leaf.source)


class _Stages(Mapping[str, Any]):
    """A kernel's stages. Printing them takes time, so the first look compiles it again."""

    def __init__(self, kernel: CompiledKernel) -> None:
        self._kernel = kernel

    def __getitem__(self, name: str) -> Any:
        name = _TRITON_STAGES.get(name, name)
        if name == "tile":
            return self._kernel._translation.text
        if name not in _STAGES:
            raise KeyError(f"there is no stage {name!r}, only {', '.join(_STAGES)}")
        data = self._kernel._stage(_STAGES[name])
        if data is None:
            raise KeyError(f"there is no {name}: tegula found no ptxas for this architecture")
        return data if name == "cubin" else data.decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return (name for name in _STAGES if name != "cubin" or name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class CompiledKernel:
    """What a launch or `warmup` returns.

    For a kernel that ran in the simulator, the PTX, the cubin and the register counts are those
    of the simulated target, and are made when first asked for.
    """

    __iter__ = None  # Else `__getitem__` would make it an endless sequence.

    def __init__(
        self,
        fn: Any,
        translation: _frontend.Translation,
        options: _frontend.Options,
        destination: Destination,
    ) -> None:
        self._fn = fn
        self.name = translation.name
        self._translation = translation
        self._options = options
        self._destination = destination
        self._lock = threading.RLock()
        self._binary: _core.Kernel | None = None
        self._inspected: dict[int, _core.Kernel] = {}
        self._function: dict[str, int] | None = None

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name} for {self._destination.architecture}>"

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launches its jit function with this kernel's options, given all of the arguments.

        Arguments that this binary was not specialized for get another, as in any launch.
        """
        options = self._options._asdict()
        del options["target"]

        def launch(*args: Any, **kwargs: Any) -> Any:
            # All by name, since a parameter may also be an option, such as `num_stages`.
            named = self._fn.signature.bind_partial(*args, **kwargs).arguments
            return self._fn[grid](**(options | named))

        return launch

    @functools.cached_property
    def hash(self) -> str:
        """Names the binary. The IR holds all that the front end read, so this covers it too."""
        return _toolchain.digest(
            _toolchain.find().key, repr(self._destination), self._translation.text
        )

    @property
    def asm(self) -> Mapping[str, Any]:
        """The text of "tile", "gpu", "thread", "llvm" and "ptx", and the bytes of "cubin"."""
        return _Stages(self)

    @property
    def metadata(self) -> Metadata:
        options, shared = self._options, self._info["shared_bytes"]
        return Metadata(self.name, options.target, options.num_warps, options.num_stages, shared)

    @property
    def n_regs(self) -> int | None:
        """The registers of each thread, or None if there is neither ptxas nor a GPU to say."""
        registers: int = self._assembled().info()["registers"]
        if registers < 0:
            return self._function["registers"] if self._function else None
        return registers

    @property
    def n_spills(self) -> int | None:
        """The 32-bit words that each thread spills, or None as for `n_regs`."""
        spilled: int = self._assembled().info()["spill_store_bytes"]
        if spilled < 0:
            return self._function["local_bytes"] // 4 if self._function else None
        return spilled // 4

    def explain(self) -> str:
        """Says what the kernel uses, and what the compiler decided at each of its lines."""
        architecture, registers = self._destination.architecture, self.n_regs
        threads, shared = self._info["threads"], self._info["shared_bytes"]
        lines = [
            f"{self.name} for {architecture}: {threads} threads, {shared} bytes of shared memory"
        ]
        if registers is not None:
            lines[0] += f", {registers} registers, {self.n_spills} spills"
            if occupancy := _explain.occupancy(architecture, threads, registers, shared):
                lines.append(f"occupancy: {occupancy}")
            elif self._function:
                count = self._function["programs_per_multiprocessor"]
                lines.append(f"occupancy: {count} per SM")
        if self._assembled().info()["wgmma_serialized"]:
            lines.append("ptxas made each wgmma wait for the one before")
        lines += _explain.by_line((text, stack) for _, text, stack in self._info["diagnostics"])
        return "\n".join(lines)

    def _init_handles(self) -> None:
        """Triton's tutorials call this before they read `n_regs`, which needs no such help."""

    @functools.cached_property
    def _info(self) -> dict[str, Any]:
        return self._build().info()

    @property
    def _written(self) -> list[bool]:
        """For each parameter, whether the kernel may write through it."""
        written: list[bool] = self._info["written"]
        return written[: len(self._translation.parameters)]

    def _find_written(self) -> list[bool]:
        """Like `_written`, but makes no machine code."""
        written: list[bool] = self._inspect(_STAGES["thread"]).info()["written"]
        return written[: len(self._translation.parameters)]

    @property
    def _checks_bounds(self) -> bool:
        """Whether the bounds of each pointer follow the kernel's own parameters."""
        return bool(self._options.debug)

    def _bounds(self, leaves: Sequence[Leaf]) -> Iterator[int]:
        """Called by the native launcher for the values of those parameters."""
        for leaf in leaves:
            if leaf.is_pointer:
                storage = _storage_of(leaf)
                yield from (storage[0], sum(storage)) if storage else _UNBOUNDED

    @contextlib.contextmanager
    def _naming_the_kernel(self) -> Iterator[None]:
        try:
            yield
        except OutOfResources as error:
            raise OutOfResources(error.required, error.limit, error.name, self.name) from None

    def _compile(self, **options: Any) -> _core.Kernel:
        tools = _toolchain.find()
        with self._naming_the_kernel():
            if (threads := 32 * self._options.num_warps) > _MAX_THREADS:
                raise OutOfResources(threads, _MAX_THREADS, "threads")
            return _core.compile(
                self._translation.text,
                architecture=self._destination.architecture,
                ptxas=os.fsencode(tools.ptxas),
                libdevice=os.fsencode(tools.libdevice),
                **options,
            )

    def _build(self) -> _core.Kernel:
        """Runs the back end, unless that was done. Releases the GIL meanwhile."""
        with self._lock:
            if self._binary is None:
                binary = self._dump() or self._read_cache() or self._compile_and_cache()
                for severity, text, stack in binary.info()["diagnostics"]:
                    if severity == "warning":
                        place = "".join(f"{file}:{line}: " for file, line, _ in stack[-1:])
                        _diagnostics.warn(place + text)
                self._binary = binary
            return self._binary

    def _dump(self) -> _core.Kernel | None:
        if (root := _settings.dump_dir()) is None:
            return None
        folder = os.path.join(root, f"{self.name[:200]}-{self.hash[:12]}")
        os.makedirs(folder, exist_ok=True)
        return self._compile(simulate=self._destination.simulated, dump_dir=os.fsencode(folder))

    def _read_cache(self) -> _core.Kernel | None:
        data = _disk_cache.read(self.hash, "kernel")
        try:
            return _core.deserialize(data) if data else None
        except ValueError:
            return None

    def _compile_and_cache(self) -> _core.Kernel:
        binary = self._compile(simulate=self._destination.simulated)
        _disk_cache.write(self.hash, "kernel", binary.serialize())
        return binary

    def _inspect(self, stage: int) -> _core.Kernel:
        """Returns a compilation that kept every stage up to `stage`."""
        with self._lock:
            if all(last < stage for last in self._inspected):
                self._inspected = {stage: self._compile(last_stage=stage, keep_stages=True)}
            return self._inspected[max(self._inspected)]

    def _assembled(self) -> _core.Kernel:
        return self._inspect(_STAGES["cubin"]) if self._destination.simulated else self._build()

    def _stage(self, stage: int) -> bytes | None:
        return self._build().stage(stage) or self._inspect(stage).stage(stage)

    def _load(self, device: int) -> int:
        """Returns the address of the kernel's `tegula_function` on a device."""
        with self._lock, self._naming_the_kernel():
            if (self.hash, device) not in _loaded:
                _loaded[self.hash, device] = self._build().load(device)
            self._function = _loaded[self.hash, device]
            return self._function["address"]

    def _simulate(self, grid: tuple[int, int, int], leaves: Sequence[Leaf]) -> None:
        """Called by the native launcher for tensors on the host."""
        for leaf, written in zip(leaves, self._written, strict=True):
            is_tensor = leaf.device != _core.ANY_DEVICE
            if is_tensor and written and _tensors.is_read_only(leaf.source):
                raise ValueError(f"{self.name}(): argument '{leaf.name}' is written, but read-only")
        values = [leaf.bits for leaf in leaves]
        storages = [_storage_of(leaf) or (0, 0) for leaf in leaves]
        if self._checks_bounds:
            # The simulator's own check says more, so the compiled one must let all pass.
            bounds = _UNBOUNDED * sum(leaf.is_pointer for leaf in leaves)
            values += [bound % 2**64 for bound in bounds]
            storages += [(0, 0)] * len(bounds)
        try:
            self._build().simulate(grid, values, storages)
        except KernelError as error:
            if 0 <= error._parameter < len(leaves):
                error.argument = leaves[error._parameter].name
            raise
