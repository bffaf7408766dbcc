"""Rules for loads, stores and atomics."""

import math

from . import addresses
from .draft import Index
from .dtypes import BF16, BOOL, F16, F32, F64, I32, I64, U32
from .values import any_type, rule, value


def _bound(d):
    return d.pick(3, 3, 2, 8, 100)


def _skip(d):
    return 0 if d.is_tidy else d.pick(0, 0, 0, 1, 2, 4)


def _mask(d, shape, axes):
    """The argument that masks an access, if it gets one."""
    kind = d.pick("none", "none", "indices", "indices", "indices", "indices", "data")
    if kind == "data" and d.fuel > 0:
        d.fuel -= 1
        return f", mask={value(d, shape, BOOL)}"
    return f", mask={addresses.mask(d, axes)}" if kind == "indices" else ""


def _step(d, span):
    return addresses.round_up(d.pick(span, 16), 16) if d.is_tidy else d.pick(16, span, 1, 4, 8)


def _moving_pointers(d, shape, type, bound):
    """Pointers that are computed from the counters."""
    tile = addresses.offsets(d, shape)
    terms, size = list(tile.terms), tile.span
    for counter in d.counters():
        if counter.count > 1 and not d.chance(5):
            if d.chance(10):
                table = d.array(I32, counter.count, 3, low=0)
                counter = Index(f"tl.load({table} + {counter})", 4)
            step = _step(d, tile.span)
            terms.insert(d.pick(0, len(terms)), f"{counter} * {d.number(step)}")
            size += (counter.count - 1) * step
    base = d.array(type, size, bound, skip=_skip(d))
    return addresses.pointers(d, base, terms), tile.axes


def _carried_pointers(d, shape, type, bound):
    """Pointers that one of the loops around carries."""
    loops = d.loops()
    first = d.pick(*reversed(range(len(loops))))
    with d.before(loops[first]):
        tile = addresses.offsets(d, shape)
        step = _step(d, tile.span)
        runs = math.prod(loop.counter.count for loop in loops[first:])
        base = d.array(type, tile.span + step * runs, bound, skip=_skip(d))
        name = d.bind("q", addresses.pointers(d, base, tile.terms))
    update = f"{name} += {d.number(step)}"
    if d.chance(8):
        loops[-1].last_lines += [f"if {loops[-1].counter} != 1:", f"    {update}"]
    else:
        loops[-1].last_lines.append(update)
    return name, tile.axes


@rule(8, leaf=True)
def load(d, shape, type):
    if d.is_tuned and d.chance(3):
        return descriptor_load(d, shape, type)
    type = any_type(d) if d.chance(8) else type
    bound = min(_bound(d), type.exact)
    make = _carried_pointers if d.loops() and d.chance(2) else _moving_pointers
    pointers, axes = make(d, shape, type, bound)
    options = _mask(d, shape, axes)
    if options and not d.chance(4):
        if d.chance(10) and d.fuel > 0:
            d.fuel -= 1
            options += f", other={value(d, shape, type, bound)}"
        else:
            options += f", other={d.pick(0, 0, 1)}{'.0' * type.is_float}"
    if d.chance(12):
        options += d.pick(
            ", cache_modifier='.cg'", ", eviction_policy='evict_last'", ", volatile=1"
        )
    return d.define(f"tl.load({pointers}{options})", shape, type, bound)


def plain_load(d, shape, type, bound):
    """A load as a matrix product would write it, which TMA may be able to make."""
    if d.chance(4):
        return descriptor_load(d, shape, type, bound)
    make = _carried_pointers if d.loops() and d.chance(2) else _moving_pointers
    pointers, axes = make(d, shape, type, bound)
    mask = f", mask={addresses.mask(d, axes)}, other=0" if not d.chance(3) else ""
    return d.define(f"tl.load({pointers}{mask})", shape, type, bound)


@rule(4, leaf=True)
def descriptor_load(d, shape, type, bound=None):
    if not shape:
        return None
    bound = bound or min(_bound(d), type.exact)
    block = (1,) * d.pick(0, 0, 0, 1, 2) + shape
    block = block if len(block) <= 5 else shape
    descriptor, offsets = addresses.descriptor(d, block, type, bound, distinct=False)
    text = f"{descriptor}.load({offsets})"
    return d.define(text if block == shape else f"tl.reshape({text}, {shape})", shape, type, bound)


def _own_pointers(d, shape, type, bound=1):
    """Pointers to elements that nothing else touches."""
    tile = addresses.offsets(d, shape, distinct=True)
    terms, size = addresses.own_part(d, tile.span)
    base = d.array(type, size, bound, skip=_skip(d))
    return addresses.pointers(d, base, terms + tile.terms), tile.axes


def store(d, x):
    """Makes `x` visible in memory."""
    kind = d.pick("pointers", "pointers", "pointers", "descriptor", "descriptor", "atomic")
    if kind == "descriptor" and x.shape:
        block = (1,) * d.chance(4) + x.shape
        descriptor, offsets = addresses.descriptor(d, block, x.type, 1, distinct=True)
        d.emit(f"{descriptor}.store({offsets}, tl.reshape({x}, {block}))")
    elif kind == "atomic" and x.type in (I32, I64, U32, F32) and x.bound < 2**8:
        # Addresses repeat, and these operations give the same in any order.
        name = d.pick("add", "max", "min", *(() if x.type.is_float else ("and", "or", "xor")))
        pointers, axes = _moving_pointers(d, x.shape, x.type, 3)
        d.emit(f"tl.atomic_{name}({pointers}, {x}{_mask(d, x.shape, axes)}, sem='relaxed')")
    elif kind == "atomic" and x.type in (F16, BF16, F32, F64) and x.bound < x.type.exact:
        pointers, axes = _own_pointers(d, x.shape, x.type)
        d.emit(f"tl.atomic_add({pointers}, {x}{_mask(d, x.shape, axes)})")
    else:
        pointers, axes = _own_pointers(d, x.shape, x.type)
        d.emit(f"tl.store({pointers}, {x}{_mask(d, x.shape, axes) if d.chance(2) else ''})")


@rule(1)
def atomic(d, shape, type):
    type = type if type in (I32, I64, U32) else I32
    x = value(d, shape, type)
    pointers, _ = _own_pointers(d, shape, type, 3)
    name = d.pick("add", "max", "xor", "xchg", "cas")
    return d.define(f"tl.atomic_{name}({pointers}, {'1, ' * (name == 'cas')}{x})", shape, type, 3)


@rule(3)
def through_memory(d, shape, type):
    """Stores one tile and loads another from the same tensor, which takes barriers."""
    bound = min(type.exact, 100)
    x = value(d, d.pick(shape, d.shuffled(shape), d.shape(len(shape))), type, bound)
    written, read = addresses.offsets(d, x.shape, distinct=True), addresses.offsets(d, shape)
    counter = d.counters()[-1] if d.loops() and d.chance(2) else Index("0", 1)
    step = _step(d, written.span)
    span = addresses.round_up(max(written.span, read.span) + counter.count * step, 16)
    base = f"{d.array(type, span * d.programs, bound)} + tl.program_id(0) * {span}"
    # With a counter, the store reaches what the next iteration loads.
    target = addresses.pointers(d, f"{base} + ({counter} + {d.below(2)}) * {step}", written.terms)
    source = addresses.pointers(d, f"{base} + {counter} * {step}", read.terms)
    if store_first := not d.chance(3):
        d.emit(f"tl.store({target}, {x})")
    if d.chance(12):
        d.emit("tl.debug_barrier()")
    result = d.define(f"tl.load({source})", shape, type, bound)
    if not store_first:
        d.emit(f"tl.store({target}, {x})")
    # A store is not ordered against its own other iterations, unless a load stands between them.
    if d.loops():
        pointers, _ = _own_pointers(d, shape, type)
        d.emit(f"tl.store({pointers}, {result})")
    return result


@rule(2)
def updated_in_place(d, shape, type):
    """Loads and stores through the same pointers, whose layout may differ each time."""
    bound = min(type.exact, 100)
    tile = addresses.offsets(d, shape, distinct=True)
    terms, size = addresses.own_part(d, tile.span)
    base = d.array(type, size, bound, skip=_skip(d))
    offsets = d.bind("r", " + ".join(terms + tile.terms) or "0")
    result = d.define(f"tl.load({base} + {offsets})", shape, type, bound)
    if d.chance(3):
        # Two parameters may be one tensor, if they meet element for element.
        d.arguments[alias := d.name("p")] = base
        zero = d.bind("v", f"{result}.to({F32}) * 0.0")
        x = value(d, shape, F32, bound)
        d.emit(f"tl.store({alias} + {offsets}, tl.abs({x} + {zero}).to({type}))")
        return result
    for _ in range(d.pick(1, 2)):
        x = value(d, shape, type, bound)
        d.emit(f"tl.store({base} + {offsets}, {x}{_mask(d, shape, tile.axes)})")
        if d.chance(2):
            result = d.define(f"tl.load({base} + {offsets})", shape, type, bound)
    return result


@rule(2)
def through_descriptor(d, shape, type):
    """Uses one descriptor several times, so that TMA may have to stand back."""
    if not shape:
        return None
    bound = min(type.exact, 100)
    descriptor, offsets = addresses.descriptor(d, shape, type, bound, distinct=True)
    result = None
    for _ in range(d.pick(2, 3)):
        if d.chance(2):
            result = d.define(f"{descriptor}.load({offsets})", shape, type, bound)
        else:
            d.emit(f"{descriptor}.store({offsets}, {value(d, shape, type, bound)})")
    return result


@rule(2)
def rearranged_pointers(d, shape, type):
    """Loads through pointers that have been through shape operations, selects and branches."""
    if not shape:
        return None
    bound = min(3, type.exact)

    def make(shape):
        text, _ = _moving_pointers(d, shape, type, bound)
        return d.bind("q", text)

    kind = d.pick("reshape", "permute", "where", "if", "slice", "flip", "broadcast", "cast")
    if kind == "reshape":
        text = f"tl.reshape({make(d.pick(d.shuffled(shape), (math.prod(shape),)))}, {shape})"
    elif kind == "cast":
        detour = d.pick("tl.pointer_type(tl.int16)", "tl.int64")
        text = f"{make(shape)}.to({detour}).to(tl.pointer_type({type}))"
    elif kind == "permute":
        text = f"tl.permute({make(shape[::-1])}, {tuple(reversed(range(len(shape))))})"
    elif kind == "slice":
        start = d.pick(0, 1, 4, 8, shape[-1])
        source = make((*shape[:-1], shape[-1] + d.pick(start, shape[-1] + start)))
        text = f"{source}[..., {start}:{start + shape[-1]}]"
    elif kind == "flip":
        text = f"tl.flip({make(shape)}, {d.below(len(shape))})"
    elif kind == "broadcast":
        text = f"tl.broadcast_to({make(tuple(d.pick(1, n) for n in shape))}, {shape})"
    else:
        tile = addresses.offsets(d, shape)
        shift = d.pick(16, 1, 4)
        base = d.array(type, tile.span + shift, bound)
        first = d.bind("q", addresses.pointers(d, base, tile.terms))
        if kind == "where":
            text = f"tl.where({addresses.mask(d, tile.axes)}, {first}, {first} + {shift})"
        else:
            text = f"({first} if {d.counters()[-1]} == {d.number(1)} else {first} + {shift})"
    return d.define(f"tl.load({text})", shape, type, bound)


@rule(2)
def indexed_load(d, shape, type):
    """Loads at computed places: single elements, or whole rows."""
    bound = min(3, type.exact)
    if len(shape) < 2 or d.chance(2):
        places, terms, span = value(d, shape, I32), [], 1
    else:
        row = addresses.offsets(d, shape[1:])
        places = addresses.along(str(value(d, shape[:1], I32)), 0, len(shape))
        terms, span = row.terms, addresses.round_up(row.span, 16)
    base = d.array(type, 8 * span, bound)
    text = addresses.pointers(d, base, [f"({places} & 7) * {d.number(span)}", *terms])
    return d.define(f"tl.load({text})", shape, type, bound)


@rule(1, leaf=True)
def carried_indices_load(d, shape, type):
    """Loads at indices that a loop carries up or down, under a mask that tests them."""
    if not d.loops() or not shape:
        return None
    bound, loop, step = min(3, type.exact), d.loops()[-1], d.pick(shape[-1], 16, 1, 4)
    reach, sign = step * loop.counter.count, d.pick("+", "-")
    with d.before(loop):
        start = d.number(reach if sign == "-" else 0)
        name = d.bind("c", f"{start} + tl.arange(0, {shape[-1]})")
    loop.last_lines.append(f"{name} {sign}= {d.number(step)}")
    columns = Index(name, reach + shape[-1])
    rows, pitch = addresses.offsets(d, shape[:-1]), addresses.round_up(columns.count, 16)
    terms = [f"({' + '.join(rows.terms)})[..., None] * {d.number(pitch)}"] if rows.terms else []
    text = addresses.pointers(d, d.array(type, rows.span * pitch, bound), [*terms, name])
    return d.define(f"tl.load({text}, mask={addresses.mask(d, [columns])})", shape, type, bound)


@rule(1, leaf=True)
def chased_load(d, shape, type):
    """Loads at a place that the iteration before has read from memory."""
    if not d.loops():
        return None
    bound, loop = min(3, type.exact), d.loops()[-1]
    table = d.array(I32, 4 + loop.counter.count, 3, low=0)
    with d.before(loop):
        place = d.bind("c", f"tl.load({table})")
    tile = addresses.offsets(d, shape)
    step = _step(d, tile.span)
    base = d.array(type, tile.span + 3 * step, bound)
    loop.last_lines.append(f"{place} = tl.load({table} + {place} + {loop.counter})")
    text = addresses.pointers(d, f"{base} + {place} * {step}", tile.terms)
    return d.define(f"tl.load({text})", shape, type, bound)


@rule(2, tuned=1)
def also_stored(d, shape, type):
    x = value(d, shape, type)
    store(d, x)
    return x


@rule(1)
def asserted(d, shape, type):
    """A true assertion, which padding must not trip."""
    x = value(d, shape, I32)
    d.options.update(debug=True, check_bounds=True)
    d.emit(f"tl.device_assert(({x} | 1) != 0)")
    for axis, extent in enumerate(shape):
        index = addresses.along(f"tl.arange(0, {extent})", axis, len(shape))
        d.emit(f"tl.device_assert(({index} < {extent}) | ({x} != {x}))")
    return x
