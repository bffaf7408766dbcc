"""Offsets that wrap on the way to an address, and loops at the ends of the index type."""

import contextlib

from . import control
from .draft import Index
from .dtypes import I32

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1


def detour(d, terms):
    """Terms with the same sum in 32 bits, but not in exact arithmetic."""
    counter, text = d.counters()[-1], " + ".join(terms)
    kind = d.pick("product", "counter", "twice", "back")
    if kind == "counter":
        return [f"({counter} + 1) * {d.parameter(2**30)} * 4", *terms]
    if kind == "product" or "int64" in text:
        return [f"{d.parameter(2**16)} * {d.number(2**16)}", *terms]
    if kind == "twice":
        return [f"({text} + {d.parameter(_LOWEST)} + {d.number(_LOWEST)})"]
    return [f"({text} + {d.parameter(_HIGHEST - 15)} - {d.number(_HIGHEST - 15)})"]


def _run(d, extent):
    """Consecutive integers that have wrapped, or that wrap between two of them."""
    kind = d.pick("edge", "edge", "hashed", "carried")
    if kind == "hashed":
        start = f"{d.parameter(d.pick(2, 3, 16, 48))} * {d.number(1103515248)}"
    else:
        start = d.number(_HIGHEST + 1 - d.pick(16, extent // 2, 32, 1, 6, extent))
    if kind == "carried" and d.loops():
        with d.before(loop := d.loops()[-1]):
            name = d.bind("c", f"{start} + tl.arange(0, {extent})")
        loop.last_lines.append(f"{name} += {d.number(d.pick(16, 2**30, extent, 1))}")
        return name
    moved = f" + {d.counters()[-1]} * {d.pick(16, extent, 2**30)}" * d.chance(2)
    return d.bind("r", f"{start}{moved} + tl.arange(0, {extent})")


def load(d, extent, type):
    """Loads from a table at indices, or under a mask, that come from such integers."""
    run, plain, n = _run(d, extent), f"tl.arange(0, {extent})", d.pick(64, 48, 16, 256)
    offsets, size, mask = d.pick(
        (f"{n} + {run} % {d.number(n)}", 2 * n, ""),
        (f"({run} % {n} + {n})", 2 * n, ""),
        (f"({run} & {n - 1})", n, ""),
        (f"128 + {run} // {2**24}", 256, ""),
        (f"128 + ({run} >> 24)", 256, ""),
        (f"128 + {run}.to(tl.int8)", 256, ""),
        (f"{run}.to(tl.uint8)", 256, ""),
        (f"{2**15} + {run}.to(tl.int16)", 2**16, ""),
        (f"(({run}.to(tl.int64) >> 31) + 1) * {extent} + {plain}", 2 * extent, ""),
        (f"{n} + {run}.to(tl.int64) % {n}", 2 * n, ""),
        (f"tl.minimum(tl.maximum({run}, 0), {n})", n + 1, ""),
        (plain, extent, f"{run} >= 0"),
        (plain, extent, f"{run} < {d.number(n)}"),
        (f"({run} + {d.parameter(_LOWEST)})", extent, f"{run} < {_LOWEST + extent}"),
    )
    options = f", mask={mask}, other=1" if mask else ""
    text = f"tl.load({d.array(type, size, 100)} + {offsets}{options})"
    return d.define(text, (extent,), type, min(type.exact, 100))


@contextlib.contextmanager
def loop(d):
    """A loop whose index would wrap if it took one more step, or an unrolled number of them."""
    index, counter = d.name("j"), d.name("i")
    trips, step = d.pick(3, 1, 2, *(() if d.loops() else (4, 5))), d.pick(1, 2, 16, 3)
    kind = d.pick("top", "top", "bottom", "down", "strides", "wide")
    if kind == "strides":
        start, stop = d.pick((0, _HIGHEST), (_LOWEST, _HIGHEST), (_LOWEST, 1), (_HIGHEST, _LOWEST))
        step = d.pick(2**30, 2**30 + 2**29, _HIGHEST) * (1 if start < stop else -1)
        place, count = f"({index} >> 30) + 2", 4
    else:
        highest = 2**63 - 1 if kind == "wide" else _HIGHEST
        length = (trips - 1) * step + d.pick(step, 1)
        start, stop = {
            "bottom": (_LOWEST, _LOWEST + length),
            "down": (_LOWEST + length, _LOWEST),
        }.get(kind, (highest - length, highest))
        step = -step if kind == "down" else step
        place, count = f"(({index} - {start}) // {step}).to({I32})", trips
    bounds = ", ".join(map(str if kind == "wide" else d.number, (start, stop, step)))
    hints = f", loop_unroll_factor={d.pick(2, 3, 4)}" if d.chance(2) else control.hints(d, False)
    with d.block(f"for {index} in tl.range({bounds}{hints}):", Index(counter, count)):
        d.emit(f"{counter} = {place}")
        yield
