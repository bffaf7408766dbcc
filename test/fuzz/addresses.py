"""Offsets, masks and descriptors."""

from typing import NamedTuple

from .draft import Index
from .dtypes import I32


def round_up(value, multiple):
    return -(-value // multiple) * multiple


def along(text, axis, rank):
    """Turns a tile of rank 1 into one that varies along `axis`."""
    if rank == 1:
        return text
    return f"{text}[{', '.join(':' if dim == axis else 'None' for dim in range(rank))}]"


def _start(d, extent):
    """Where a run of indices starts."""
    kind = d.pick("zero", "block", "number", "counter")
    counter = d.pick(*reversed(d.counters()))
    if kind == "block":
        return Index(f"{counter} * {extent}", (counter.count - 1) * extent + 1)
    if kind == "number":
        start = d.pick(16, 1, 2, 4, 8, 3, 32)
        return Index(d.number(start), start + 1)
    return counter if kind == "counter" else Index("0", 1)


def _twisted(d, index, extent):
    """Breaks up a run of indices in a way that the analysis of addresses has to see."""
    text, count = index
    k = d.pick(2, 4, 8, 16, 3, 32, 48, extent)
    kind = d.pick("%", "//", "reverse", "min", "max", "^", "&", "|", "where", "sum", "<<", "signed")
    if kind == "%":
        return Index(f"({text} % {d.number(k)})", k)
    if kind == "//":
        return Index(f"({text} // {d.number(k)})", count // k + 1)
    if kind == "reverse":
        return Index(f"({d.number(count - 1)} - {text})", count)
    if kind in ("min", "max"):
        return Index(f"tl.{kind}imum({text}, {d.number(k)})", max(count, k + 1))
    if kind in ("^", "&", "|"):
        return Index(f"({text} {kind} {d.number(k - d.below(2))})", count + k)
    if kind == "where":
        return Index(f"tl.where({text} < {d.number(k)}, {text}, {text} + {k})", count + k)
    if kind == "sum":
        return Index(f"({text} // {k} * {2 * k} + {text} % {k})", 2 * count + k)
    if kind == "<<":
        return Index(f"({text} >> {d.below(4)} << {d.below(2)})", 2 * count)
    return Index(f"(({text} - {d.number(k)}) {d.pick('%', '//')} 4 + {k + 4})", count + k + 8)


def indices(d, extent, distinct):
    """The indices along one axis. Unless they must be `distinct`, they can be anything."""
    index = Index(f"tl.arange(0, {extent})", extent)
    if not distinct and d.chance(3):
        start = _start(d, extent)
        index = Index(f"({start} + {index})", start.count + extent - 1)
    elif not distinct and d.chance(24):
        # The sign of this start is known only at run time.
        start = f"(tl.program_id(0) * {extent} - {d.number(d.pick(0, 16, 64))})"
        modulus = d.pick(16, 48, 64)
        index = Index(f"(({start} + {index}) % {d.number(modulus)} + {modulus})", 2 * modulus)
    while not distinct and d.chance(12 if d.is_tidy else 4):
        index = _twisted(d, index._replace(text=d.bind("r", index)), extent)
    if not distinct and d.chance(16):
        counter = d.counters()[-1]
        table = d.array(I32, index.count + counter.count, extent, low=0)
        index = Index(f"tl.load({table} + {counter} + {index})", extent + 1)
    elif index.text.startswith("tl.arange") and d.chance(12):
        # True promises about a value that the compiler cannot see through.
        run, zero = extent & -extent, d.array(I32, 1, 0, low=0)
        hidden = f"tl.load({zero}) + {index}"
        index = Index(f"tl.max_contiguous(tl.multiple_of({hidden}, {run}), {run})", extent)
    elif distinct and d.chance(16):
        index = Index(f"({extent - 1} - {index})", extent)
    return index._replace(text=d.bind("r", index))


class Offsets(NamedTuple):
    terms: list[str]
    span: int
    axes: list[Index]  # Each broadcasts to the tile.


def offsets(d, shape, distinct=False):
    """The offsets of a strided tile."""
    rank = len(shape)
    axes = [indices(d, extent, distinct) for extent in shape]
    axes = [Index(along(x.text, axis, rank), x.count) for axis, x in enumerate(axes)]
    order = d.shuffled(reversed(range(rank))) if d.chance(2) else reversed(range(rank))
    stride, terms, span = 1 if d.is_tidy else d.pick(1, 1, 1, 1, 2, 3), [], 1
    for axis in order:
        wide = ".to(tl.int64)" if d.chance(12) else ""
        scale = "" if stride == 1 and not d.chance(4) else f" * {d.number(stride)}"
        terms.insert(0, f"{axes[axis]}{wide}{scale}")
        span += (axes[axis].count - 1) * stride
        if not distinct and span > 2**16:
            stride = 16  # Overlapping rows keep the tensor small.
        else:
            stride = round_up(span, 16 if d.is_tidy else d.pick(16, 1, 1, 2, 4, 8))
    return Offsets(terms, span, axes)


def pointers(d, base, terms):
    if len(terms) > 1 and d.chance(2):
        return f"{base} + ({' + '.join(terms)})"
    return " + ".join([base, *terms])


def own_part(d, span):
    """An offset that gives each program and iteration `span` elements, and the size of it all."""
    terms, span = [], round_up(span, 16 if d.is_tidy else d.pick(16, 1, 4))
    for counter in reversed(d.counters()):
        if counter.count > 1:
            terms.append(f"{counter} * {d.number(span)}")
            span *= counter.count
    return terms, span


def mask(d, axes):
    """A test of the indices `axes`, or of the counters alone."""
    tests = []
    for axis in axes:
        if d.chance(3):
            continue
        limit = d.pick(axis.count // 16 * 16 or axis.count, axis.count - 1, axis.count // 2, 16)
        limit = round_up(limit, 16) if d.is_tuned and not d.chance(4) else limit
        counter = d.counters()[-1]
        right = d.pick("{}", "{}", f"{{}} - {counter} * {d.pick(16, 16, 32, 8, 1)}").format(
            d.number(limit)
        )
        test = "{} < {}" if d.is_tidy else d.pick(*_TESTS)
        tests.append(f"({test.format(axis, right)})")
    if not tests or d.chance(8):
        tests.append(f"({d.pick(*reversed(d.counters()))} != {d.number(1)})")
    return d.pick(*[" & "] * (9 if d.is_tidy else 3), " | ").join(tests)


_TESTS = ("{} < {}",) * 4 + (
    "{} <= {}",
    "{} > {}",
    "{} >= {}",
    "{} != {}",
    "{1} > {0}",
    "{1} <= {0}",
)


def descriptor(d, block, type, bound, distinct):
    """Makes a descriptor, and returns it with the offsets of one block."""
    unit, rank = 16 // type.bytes, len(block)
    starts, counts = [[] for _ in block], list(block)
    # One counter may move the base, which the launch then cannot compute.
    moving = [d.pick(*d.counters())] * d.chance(4)
    for counter in [counter for counter in reversed(d.counters()) if counter not in moving]:
        axis = d.below(rank)
        if counter.count > 1 and (distinct or not d.chance(4)):
            step = counts[axis] if distinct else d.pick(block[axis], 1)
            step = round_up(step, unit if axis == rank - 1 else 1)
            if not distinct and d.chance(8):
                table = d.array(I32, counter.count, counter.count - 1, low=0)
                starts[axis].append(f"tl.load({table} + {counter}) * {step}")
            else:
                starts[axis].append(f"{counter} * {step}")
            counts[axis] += (counter.count - 1) * step
    for axis in range(rank):
        if d.chance(6):
            shift = d.pick(1, 3, *(() if distinct else (-1, -2))) * (
                unit if axis == rank - 1 else 1
            )
            starts[axis].append(d.number(shift))
            counts[axis] += max(shift, 0)
    shape = [max(1, count - d.pick(0, 0, 1, 5, count // 2, -3)) for count in counts]
    strides = [1]
    for extent in shape[:0:-1]:
        strides.insert(0, round_up(strides[0] * extent, d.pick(16, unit, 64)))
    size = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    step = round_up(size, 16)
    base = d.array(type, size + step * sum(counter.count for counter in moving), bound)
    for counter in moving:
        place = d.pick(str(counter), f"({counter.count - 1} - {counter})")
        base += f" + {place} * {d.number(step)}"
    text = (
        f"tl.make_tensor_descriptor({base}, [{', '.join(map(d.number, shape))}], "
        f"[{', '.join([*map(d.number, strides[:-1]), '1'])}], {list(block)})"
    )
    return d.bind("d", text), f"[{', '.join(' + '.join(terms) or '0' for terms in starts)}]"
