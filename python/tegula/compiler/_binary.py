"""The result of compiling a kernel, and what it can say about itself."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core, _frontend
from .._threads import Lock, cached_property
from . import _diagnostics, _occupancy, _remarks, _toolchain
from ._program import Program, Storages

# `tegula_stage` in tegula.h.
_STAGES = {"tile": 1, "gpu": 2, "thread": 3, "llvm": 4, "ptx": 5, "cubin": 6}
_TRITON_STAGES = {"ttir": "tile", "ttgir": "gpu", "llir": "llvm"}

# Code stays on its device, because a CUDA graph may launch it after its kernel is gone. Kernels
# with the same code share it.
_loaded: dict[tuple[str, int], dict[str, int]] = {}


class Metadata(NamedTuple):
    """How a kernel was compiled."""

    name: str
    target: str
    num_warps: int  # All that a program is launched with, its producers too.
    num_stages: int
    shared: int  # Bytes of shared memory for each program.
    num_ctas: int = 1


class Parameter(NamedTuple):
    """A number or a pointer that the machine code receives."""

    name: str  # Such as "x", "pair[1]" or "descriptor.shape[0]".
    dtype: _frontend.dtype
    written: bool  # Whether the kernel may write through it.


class _Divisors(NamedTuple):
    """For each parameter, the divisor that the code needs, and the greatest that gives no other."""

    least: tuple[int, ...]
    most: tuple[int, ...]


class _Stages(Mapping[str, Any]):
    """A kernel's stages. Printing them takes time, so the first look compiles it again."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary

    def __getitem__(self, name: str) -> Any:
        name = _TRITON_STAGES.get(name, name)
        if name == "tile":
            return self._binary._program.text
        if name == "sass":
            try:
                return _toolchain.disassemble(self["cubin"])
            except FileNotFoundError as error:
                raise KeyError(str(error)) from None
        if name not in _STAGES:
            raise KeyError(f"there is no stage {name!r}, only {', '.join(_STAGES)} and sass")
        stage = _STAGES[name]
        data = self._binary._build().stage(stage) or self._binary._inspect(stage).stage(stage)
        if data is None:
            raise KeyError(f"there is no {name}: tegula found no ptxas for this architecture")
        return data if name == "cubin" else data.decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return (name for name in _STAGES if name != "cubin" or name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Binary:
    """A kernel's code for one set of argument types, constants and options.

    The back end runs when something first needs the code. For a kernel that runs in the simulator,
    the PTX, the cubin and the register counts are those of the simulated target.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._lock = Lock()
        self._code: _core.Kernel | None = None
        self._inspected: dict[int, _core.Kernel] = {}
        self._function: dict[str, int] | None = None  # The driver's figures, once it is loaded.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} for {self._program.destination.architecture}>"

    def __getstate__(self) -> tuple[str, bytes]:
        # Nested, so that another build can refuse it without resolving any private name.
        return _core.build_hash(), pickle.dumps((self._program, self._build().serialize()))

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        build, contents = state
        if build != _core.build_hash():
            raise pickle.UnpicklingError(
                "this kernel was compiled by another build of tegula: compile it again"
            )
        program, code = pickle.loads(contents)
        Binary.__init__(self, program)
        self._code = _core.deserialize(code)

    def __deepcopy__(self, memo: dict[int, Any]) -> Binary:
        return self

    @property
    def name(self) -> str:
        return self._program.name

    @property
    def hash(self) -> str:
        """Changes with the kernel's IR, its target and the compiler."""
        return self._program.hash

    @property
    def asm(self) -> Mapping[str, Any]:
        """The text of "tile", "gpu", "thread", "llvm" and "ptx", and the bytes of "cubin".

        "sass" is not listed, since it runs NVIDIA's disassembler, but is there if that is.
        """
        return _Stages(self)

    @property
    def metadata(self) -> Metadata:
        options, shared = self._program.options, self._info["shared_bytes"]
        warps = self._info["threads"] // 32
        return Metadata(self.name, options.target, warps, options.num_stages, shared)

    @property
    def options(self) -> dict[str, Any]:
        """The launch options that it was compiled with."""
        options = self._program.options._asdict()
        del options["target"]
        return options

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """What the code receives, in order. Tuples and descriptors are flattened."""
        pairs = zip(self._program.parameters, self._written, strict=True)
        return tuple(Parameter(name, dtype, written) for (name, dtype), written in pairs)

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

    @property
    def wgmma_serialized(self) -> bool:
        """Whether ptxas made each `wgmma` wait for the one before. False without ptxas."""
        return bool(self._assembled().info()["wgmma_serialized"])

    @property
    def remarks(self) -> list[_remarks.Remark]:
        """The decisions that `explain` reports, each with an id and fields."""
        remarks = _remarks.collect(self._info["diagnostics"])
        return [each for each in remarks if each.id != "divisors"]

    def explain(self) -> str:
        """Says what the kernel uses, and what the compiler decided at each of its lines."""
        architecture, registers = self._program.destination.architecture, self.n_regs
        threads, shared = self._info["threads"], self._info["shared_bytes"]
        lines = [
            f"{self.name} for {architecture}: {threads} threads, {shared} bytes of shared memory"
        ]
        if registers is not None:
            lines[0] += f", {registers} registers, {self.n_spills} spills"
            barriers = _occupancy.read_barriers(self._assembled().info()["ptxas_log"])
            occupancy = _occupancy.occupancy(architecture, threads, registers, shared, barriers)
            lines.append(f"occupancy: {occupancy}")
        if self.wgmma_serialized:
            lines.append("ptxas made each wgmma wait for the one before")
        lines += _remarks.by_line(self.remarks)
        return "\n".join(lines)

    @cached_property
    def _info(self) -> dict[str, Any]:
        return self._build().info()

    @property
    def _written(self) -> list[bool]:
        """For each parameter, whether the kernel may write through it."""
        written: list[bool] = self._info["written"]
        return written[: len(self._program.parameters)]

    @property
    def _writes_untraced(self) -> bool:
        """Whether the kernel may write through an address that no parameter gave."""
        return bool(self._info["writes_untraced"])

    @cached_property
    def _divisors(self) -> _Divisors:
        fields = next(fields for *_, id, fields in self._info["diagnostics"] if id == "divisors")
        return _Divisors(*(tuple(map(int, fields[name].split())) for name in _Divisors._fields))

    def _suits(self, divisors: Sequence[int]) -> bool:
        """Whether compiling for `divisors` is known to change nothing. Compiles nothing."""
        return self._code is not None and all(
            least <= given <= most
            for given, least, most in zip(divisors, *self._divisors, strict=True)
        )

    def _find_writes(self) -> tuple[list[bool], bool]:
        """Returns `_written` and `_writes_untraced`, and makes no machine code."""
        info = self._inspect(_STAGES["thread"]).info()
        return info["written"][: len(self._program.parameters)], info["writes_untraced"]

    def _conflicts(self, storages: Storages) -> set[tuple[str, str]]:
        """Returns the pairs of pointers that may overlap, and of which the kernel writes one."""
        pointers = (each for each in self.parameters if each.dtype.is_ptr())
        pairs = itertools.combinations(zip(pointers, storages, strict=True), 2)
        return {
            (first.name, second.name)
            for (first, a), (second, b) in pairs
            if (first.written or second.written) and (a == b or a is None or b is None)
        }

    def _is_made_for(self, storages: Storages) -> bool:
        """Whether compiling for `storages` is known to change nothing. Compiles nothing."""
        own = self._program.storages
        if storages == own:
            return True
        return self._code is not None and self._conflicts(storages) == self._conflicts(own)

    def _build(self) -> _core.Kernel:
        """Runs the back end, unless that was done. Releases the GIL meanwhile."""
        with self._lock:
            if self._code is None:
                code = self._program.build()
                for severity, text, stack, *_ in code.info()["diagnostics"]:
                    if severity == "warning":
                        place = "".join(f"{file}:{line}: " for file, line, _ in stack[-1:])
                        _diagnostics.warn(place + text)
                self._code = code
            return self._code

    def _inspect(self, stage: int) -> _core.Kernel:
        """Returns a compilation that kept every stage up to `stage`."""
        with self._lock:
            if all(last < stage for last in self._inspected):
                self._inspected = {stage: self._program.compile(last_stage=stage, keep_stages=True)}
            return self._inspected[max(self._inspected)]

    def _assembled(self) -> _core.Kernel:
        simulated = self._program.destination.simulated
        return self._inspect(_STAGES["cubin"]) if simulated else self._build()

    def _load(self, device: int) -> int:
        """Returns the address of the kernel's `tegula_function` on a device."""
        with self._lock, self._program.named_in_errors():
            if (self.hash, device) not in _loaded:
                _loaded[self.hash, device] = self._build().load(device)
            self._function = _loaded[self.hash, device]
            return self._function["address"]
