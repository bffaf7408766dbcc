"""The generator of kernels that are right only in program order, and with integers that wrap.

Each kernel reads and writes one storage through several arguments, at places that overlap within
and between iterations. Its programs keep to separate parts, so the twin's answer is the only one.
"""

import dataclasses

from hypothesis import strategies as st

from . import addresses, control, wrapping
from .check import Array, View
from .draft import Draft, Value
from .dtypes import BF16, F16, F32, I8, I16, I32, I64, U8, Type
from .kernels import CHECK
from .values import convert

_BOUND = 12  # Of the floats in the storage. Its integers may be anything.
_INTEGERS = (I32, I16, I8, U8, I64)


@dataclasses.dataclass
class _Argument:
    """A view of the storage. Where it starts is settled once all its accesses are known."""

    name: str
    type: Type
    shift: int  # In bytes.
    is_reversed: bool
    pitch: str  # The parameter that holds the distance between two programs' parts.
    reach: int = 1  # In elements.


class _Storage:
    def __init__(self, d, type):
        self.d, self.type = d, type
        self.arguments = [self._argument(is_first=True)]
        self.arguments += [self._argument() for _ in range(d.pick(1, 0, 1, 2))]

    def _argument(self, is_first=False):
        d, type = self.d, self.type
        if is_first:
            return _Argument(d.name("p"), type, 0, False, d.name("n"))
        # The twin holds floats as float64, so only integers can be viewed as another type.
        type = d.pick(*_INTEGERS) if not type.is_float and d.chance(3) else type
        shift = d.pick(0, 16, 128, 512, 2048, *(() if d.is_tuned else (type.bytes, 3 * type.bytes)))
        return _Argument(d.name("p"), type, shift, d.chance(6), d.name("n"))

    def base(self, argument):
        if self.d.programs == 1:
            return argument.name
        return f"{argument.name} + tl.program_id(0) * {argument.pitch}"

    def declare(self):
        d, (first, *others) = self.d, self.arguments
        part = addresses.round_up(
            max(x.shift + x.reach * x.type.bytes for x in self.arguments), 128
        )
        low = 0 if self.type.is_unsigned else -_BOUND
        size = part * d.programs // self.type.bytes
        d.arguments[first.name] = Array(self.type.name, size, low, _BOUND)
        for x in others:
            start = x.shift // x.type.bytes + (x.reach - 1) * x.is_reversed
            d.arguments[x.name] = View(first.name, x.type.name, start)
        if d.programs > 1:
            d.arguments.update({x.pitch: part // x.type.bytes for x in self.arguments})


def _loop_counters(d):
    return [scope.counter for scope in d.loops() if not d.chance(4)]


def _pointers(d, storage, argument, shape, distinct):
    tile = addresses.offsets(d, shape, distinct)
    terms, reach = list(tile.terms), tile.span
    for counter in _loop_counters(d):
        steps = (addresses.round_up(tile.span, 16), 16, 48, *(() if d.is_tuned else (1, 40)))
        step = d.pick(*steps)
        terms.insert(0, f"({counter} + {(ahead := d.pick(0, 0, 1, 2))}) * {d.number(step)}")
        reach += (counter.count + ahead) * step
    if terms and d.chance(6):
        terms = wrapping.detour(d, terms)
    argument.reach = max(argument.reach, reach)
    if argument.is_reversed and terms:
        return f"{storage.base(argument)} - ({' + '.join(terms)})", tile.axes
    return addresses.pointers(d, storage.base(argument), terms), tile.axes


def _block(d, storage, argument, shape):
    """A descriptor and the offsets of a block, or None where pointers are to be used."""
    unit = 16 // argument.type.bytes
    if len(shape) != 2 or argument.is_reversed or argument.shift % 16 or not d.chance(2):
        return None
    starts, extents = [[], []], list(shape)
    for counter in _loop_counters(d):
        axis = d.below(2)
        step = addresses.round_up(d.pick(shape[axis], 1, 8), unit if axis else 1)
        starts[axis].append(f"({counter} + {(ahead := d.pick(0, 0, 1))}) * {step}")
        extents[axis] += (counter.count + ahead) * step
    rows, columns = extents[0], addresses.round_up(extents[1], 16)
    argument.reach = max(argument.reach, rows * columns)
    text = (
        f"tl.make_tensor_descriptor({storage.base(argument)}, [{d.number(rows)}, {columns}], "
        f"[{d.number(columns)}, 1], {list(shape)})"
    )
    return d.bind("d", text), f"[{', '.join(' + '.join(terms) or '0' for terms in starts)}]"


def _mask(d, axes):
    return f", mask={addresses.mask(d, axes)}" if d.chance(4) else ""


def _load(d, storage, shape, is_plain=False):
    argument = d.pick(*storage.arguments)
    type = argument.type
    if block := _block(d, storage, argument, shape):
        text = "{}.load({})".format(*block)
    else:
        pointers, axes = _pointers(d, storage, argument, shape, is_plain or d.chance(2))
        text = f"tl.load({pointers}{(mask := _mask(d, axes))}{', other=0' * bool(mask)})"
    return d.define(text, shape, type, _BOUND if type.is_float else type.exact + 1)


def _mixed(d, shape):
    """A value that depends on what was loaded, on the element and on the iteration."""
    known = [x for x in d.visible() if x.shape in (shape, ())]
    terms = [f"{d.pick(*reversed(known))}.to({I32})" for _ in range(d.pick(1, 2) if known else 0)]
    terms += [f"{counter} * {d.pick(1, 5)}" for counter in d.counters()]
    terms += [addresses.along(f"tl.arange(0, {n})", i, len(shape)) for i, n in enumerate(shape)]
    return d.define(f"({' + '.join(terms)}) % {_BOUND + 1}", shape, I32, _BOUND)


def _store(d, storage, shape):
    argument = d.pick(*reversed(storage.arguments))
    x = convert(d, _mixed(d, shape), argument.type)
    if block := _block(d, storage, argument, shape):
        d.emit("{}.store({}, {})".format(*block, x))
        return
    pointers, axes = _pointers(d, storage, argument, shape, distinct=True)
    if argument.type in (I32, I64) and d.chance(6):
        name = d.pick("add", "xor", "max")
        d.emit(f"tl.atomic_{name}({pointers}, {x}{_mask(d, axes)}, sem='relaxed')")
    else:
        d.emit(f"tl.store({pointers}, {x}{_mask(d, axes)})")


def _keep(d, x):
    """Stores `x` where nothing else reads or writes, so that a wrong value shows."""
    tile = addresses.offsets(d, x.shape, distinct=True)
    terms, size = addresses.own_part(d, tile.span)
    d.emit(f"tl.store({addresses.pointers(d, d.array(x.type, size, 1), terms + tile.terms)}, {x})")


def _loop(d, is_specialized=False):
    return wrapping.loop(d) if d.chance(3) else control.loop(d, is_specialized)


def _dots(d, storage):
    """A loop of dots, whose stores may reach what later iterations load."""
    m, n, k = d.pick(64, 64, 128 if d.num_warps >= 8 else 64), d.pick(32, 64), d.pick(32, 16, 64)
    total = Value(d.bind("c", f"tl.zeros({(m, n)}, {F32})"), (m, n), F32, 2**20)
    with _loop(d, is_specialized=d.chance(2)):
        a, b = (_load(d, storage, shape, is_plain=True) for shape in ((m, k), (k, n)))
        d.emit(f"{total} = tl.dot({a}, {b}, {total})")
        if not d.chance(3):
            if d.chance(2):
                d.define(*total)
            _store(d, storage, d.pick((m, n), (m, k), (k, n)))
    result = d.define(*total)
    _keep(d, result)
    if d.chance(2):
        _store(d, storage, (m, n))


def _steps(d, storage, shapes):
    for _ in range(d.pick(1, 2, 3)):
        d.grouped(_step, storage, shapes)


def _step(d, storage, shapes):
    shape, can_nest = d.pick(*shapes), d.fuel > 0 and len(d.loops()) < 2
    d.fuel -= 1
    kind = d.pick("update", "update", "store", "load", "loop", "loop", "loop", "if", "wrap")
    if can_nest and d.is_tuned and d.chance(2):
        _dots(d, storage)
    elif can_nest and kind in ("loop", "if"):
        with _loop(d) if kind == "loop" else control.branch(d):
            _steps(d, storage, shapes)
    elif kind == "wrap":
        _keep(d, wrapping.load(d, d.pick(128, 512, 64, 1024), d.pick(F32, F16, I8)))
    elif kind == "load":
        _keep(d, _load(d, storage, shape))
    else:
        for _ in range(0 if kind == "store" else d.pick(1, 1, 2)):
            _load(d, storage, shape)
        _store(d, storage, shape)


@st.composite
def _drafts(draw):
    d = Draft(draw)
    type = d.pick(F16, BF16) if d.is_tuned else d.pick(I32, F32, F16, *_INTEGERS)
    storage = _Storage(d, type)
    shapes = [d.shape(d.pick(1, 2, 2, 1, 0), per_thread=8) for _ in range(d.pick(1, 1, 2))]
    d.fuel = d.pick(2, 3, 5)
    _steps(d, storage, shapes)
    storage.declare()
    return d


def hazards():
    """Files that each check one such kernel against its twin."""
    return _drafts().map(lambda draft: draft.file(CHECK))
