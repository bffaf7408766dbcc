"""Translates a whole kernel: its parameters, its body, and any mistake in it."""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import CompilationError, OutOfResources
from . import _ir, _spelling, _types
from ._arguments import Aggregate, Argument, Constant, Descriptor, Options, Scalar
from ._branches import Frame
from ._builder import ACTIVE, Builder, current
from ._dataflow import add_nan_probes
from ._descriptor import tensor_descriptor
from ._limits import MAX_CALL_DEPTH, MAX_NESTING
from ._names import admit
from ._printing import has_numpy
from ._probes import Breakpoint, End, Probe, Simulation
from ._reads import Reads
from ._source import JitCallable, KernelSource
from ._statements import Translator, call
from ._tensor import Sign, constant, placeholder, tensor


class Translation(NamedTuple):
    text: str
    name: str  # Of the function in the IR.
    parameters: tuple[tuple[str, _types.dtype], ...]  # Of that function, in order.
    reads: Reads
    probes: tuple[Probe, ...]


@functools.lru_cache(maxsize=256)
def _tuple_class(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("arguments", fields, rename=True)


class _Parameters:
    """Flattens a kernel's arguments into the parameters of its function."""

    def __init__(self, storages: Sequence[int | None]) -> None:
        self.storages = iter(storages)
        self.listed: list[tuple[str, _types.dtype]] = []
        self.values: list[_ir.Value] = []
        self.attributes: list[str] = []

    def add(self, name: str, argument: Argument) -> Any:
        if isinstance(argument, Constant):
            return admit(argument.value, current().reads, name)
        if isinstance(argument, Aggregate):
            items = [self.add(f"{name}[{i}]", item) for i, item in enumerate(argument.items)]
            if argument.fields is None:
                return tuple(items)
            return _tuple_class(argument.fields)(*items)
        if isinstance(argument, Descriptor):
            return self._descriptor(name, argument)
        return self._scalar(name, argument)

    def _scalar(self, name: str, argument: Scalar) -> tensor:
        value = placeholder(argument.dtype)
        self.listed.append((name, argument.dtype))
        self.values.append(value.handle)
        storage = next(self.storages, None) if argument.dtype.is_ptr() else None
        facts: _ir.Attributes = {
            "tile.name": _ir.string(name),
            "tile.divisibility": argument.divisor > 1 and _ir.i32(argument.divisor),
            "tile.nonnegative": argument.nonnegative,
            "tile.storage": None if storage is None else _ir.i32(storage),
        }
        self.attributes.append(_ir.dictionary(facts))
        if argument.equals_one:
            # The optimiser sees a constant. The kernel must not, or it would work only for a 1.
            value = tensor(constant(1, argument.dtype).handle, argument.dtype)
            value._sign = Sign.POSITIVE
        elif argument.nonnegative:
            value._sign = Sign.NONNEGATIVE
        return value

    def _descriptor(self, name: str, argument: Descriptor) -> tensor_descriptor:
        axes = range(len(argument.block_shape))
        pointer = Scalar(_types.pointer_type(argument.element), divisor=16)
        base = self._scalar(name, pointer)
        extent, stride = (Scalar(type, nonnegative=True) for type in (_types.int32, _types.int64))
        extents = [extent] * (len(axes) - 1) + [extent._replace(divisor=argument.divisor)]
        shape = [self._scalar(f"{name}.shape[{axis}]", extents[axis]) for axis in axes]
        strides: list[Any] = [self._scalar(f"{name}.strides[{axis}]", stride) for axis in axes]
        return tensor_descriptor(
            base,
            shape,
            [*strides[:-1], 1],
            argument.block_shape,
            argument.padding,
            argument.rounds_to_tf32,
        )


def _build(
    source: KernelSource,
    arguments: Sequence[Argument],
    storages: Sequence[int | None],
    assumes: bool,
) -> Translation:
    builder = current()
    options, definition = builder.options, builder.site
    parameters = _Parameters(storages)
    pairs = zip(source.parameters, arguments, strict=True)
    variables = {
        parameter.name: parameters.add(parameter.name, given) for parameter, given in pairs
    }
    with builder.inside(_ir.Block(parameters.values)) as body:
        Translator(Frame(source, variables, None)).function()
        builder.site = definition
        builder.op("func.return")
    if builder.simulation:
        _finish_probes(body, builder.simulation)
    body.ops[:0] = builder.constants.values()

    def wish(choice: bool | None) -> str | None:
        return None if choice is None else str(choice).lower()

    name = source.name
    attributes: _ir.Attributes = {
        "sym_name": _ir.string(name),
        "function_type": f"({', '.join(value.type for value in parameters.values)}) -> ()",
        "arg_attrs": f"[{', '.join(parameters.attributes)}]" if parameters.values else None,
        "tile.num_warps": _ir.i32(options.num_warps),
        "tile.num_stages": _ir.i32(options.num_stages),
        "tile.maxnreg": _ir.i32(options.maxnreg) if options.maxnreg else None,
        "tile.dependent": options.launch_pdl,
        "tile.cooperative": options.launch_cooperative_grid,
        "tile.multicast": wish(options.multicast),
        "tile.persistent": wish(options.persistent),
        "tile.no_fp_fusion": not options.enable_fp_fusion,
        "tile.check_bounds": bool(options.check_bounds),
    }
    builder.op("func.func", (), (), attributes, [body])
    attributes = {
        "tile.target": _ir.string(options.target),
        "tile.refuted": None if assumes else "-1 : i64",
    }
    module = _ir.Op("builtin.module", (), (), attributes, [builder.block], definition)
    text, listed = _ir.print_module(module), tuple(parameters.listed)
    return Translation(text, name, listed, builder.reads, tuple(builder.probes))


def _finish_probes(body: _ir.Block, simulation: Simulation) -> None:
    builder = current()
    if simulation.checks_nan:
        if not has_numpy():
            raise ValueError("TEGULA_CHECK=nan needs NumPy")
        add_nan_probes(body)
    if builder.probes and (simulation.checks_nan or simulation.stops_at_lines):
        with builder.inside(_ir.Block(), nests=False) as end:
            builder.probe(End())
        body.ops[-1:-1] = end.ops


@contextlib.contextmanager
def _deep_stack() -> Iterator[None]:
    """Makes room for the translator's recursion, so that only the stated limits apply."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 16 * MAX_NESTING + 32 * MAX_CALL_DEPTH)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@_deep_stack()
def translate(
    fn: JitCallable,
    arguments: Sequence[Argument],
    options: Options,
    storages: Sequence[int | None] = (),
    assumes: bool = True,
    simulation: Simulation | None = None,
) -> Translation:
    """Translates `fn`, given one argument for each of its parameters.

    `storages` has a number for each pointer, and those with different numbers never overlap.
    `assumes` lets the compiler rely on bounds for integers, which each launch must then check.
    With `simulation` the code is for the simulator, which can do more for debugging than a GPU.
    Any mistake in the kernel raises `CompilationError`, with the calls that led to it.
    """
    builder = Builder(options, _ir.Site(fn.source, fn.source.tree, None), call, simulation)
    token = ACTIVE.set(builder)
    try:
        result = _build(builder.reads.item(vars(fn), "source"), arguments, storages, assumes)
    except OutOfResources:
        raise
    except CompilationError as error:
        raise type(error)(error.message, [*builder.site.chain(), *error.locations]) from None
    except RecursionError:
        chain = builder.site.chain()
        message = (
            f"calls or statements are nested too deeply (the limit is {MAX_CALL_DEPTH} calls); "
            "calls are inlined, so a recursion must end on a constexpr"
        )
        raise CompilationError(
            message, chain if len(chain) <= 6 else chain[:3] + chain[-3:]
        ) from None
    except Exception as error:
        message = f"no entry {error}" if isinstance(error, KeyError) else str(error)
        message += _spelling.for_error(error, builder.frames)
        raise CompilationError(message or repr(error), builder.site.chain()) from error
    finally:
        ACTIVE.reset(token)
    has_breakpoint = any(isinstance(probe.action, Breakpoint) for probe in result.probes)
    if simulation and has_breakpoint and not simulation.stops_at_lines:
        stepping = simulation._replace(stops_at_lines=True)
        return translate(fn, arguments, options, storages, assumes, stepping)
    return result
