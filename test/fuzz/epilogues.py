"""The generator of matmuls over many tiles, whose stores may wait for the next tile's dots.

A program takes one tile, which leaves the loop over tiles to the compiler, or has that loop itself.
"""

import contextlib

from hypothesis import strategies as st

from .draft import Draft
from .dtypes import F16, F32, I32
from .kernels import CHECK

_MOST_TRIPS = 9


def _accumulate(d, tiles, m, n):
    depth = 128 if m == 16 else d.pick(16, 16, 32, 64)
    pitch = _MOST_TRIPS * depth
    left, right = d.array(F16, tiles * m * pitch, 1), d.array(F16, n * pitch, 1)
    trips = d.pick(d.number(d.pick(8, 4, _MOST_TRIPS)), d.parameter(d.pick(8, 0, 3)), "tile % 3")
    live = d.parameter(tiles * m - 9)
    rows = d.bind("r", f"tile * {m} + i")
    window = f"({rows} < {live}) & ({rows} >= {d.number(d.pick(5, m + 1))})"
    mask = d.pick("", f", {rows} < {live}, 0", f", {window}, 0")
    k = d.name("k")
    with d.block(f"for {k} in tl.range({trips}, warp_specialize={not d.chance(4)}):"):
        along = f"({k} * {depth} + tl.arange(0, {depth})[None, :])"
        a = d.bind("a", f"tl.load({left} + {rows} * {pitch} + {along}{mask})")
        columns = f"tl.arange(0, {n})[:, None]"
        at = d.pick(f"{columns} * {pitch} + {along}", f"{along} * {n} + {columns}")
        ragged = d.pick("", f", {columns} < {d.number(n)} - tile % 3 * {n // 16 * 8}, 0")
        b = d.bind("b", f"tl.load({right} + ({at}){ragged})")
        d.emit(f"total = tl.dot({a}, tl.permute({b}, (1, 0)), total)")


def _adjust(d, tiles, m, n):
    """One thing that kernels do to a finished tile."""
    form = d.pick("bias", "scale", "residual", "clamp", "scalar", "center")
    if form == "bias":
        d.emit(f"total += tl.load({d.array(F32, tiles * n, 3)} + {d.pick(0, 'tile')} * {n} + j)")
    elif form == "scale":
        d.emit(f"total *= tl.load({d.array(F32, tiles * m, 1)} + tile * {m} + i)")
    elif form == "residual":
        other = d.array(F16, tiles * m * n, 3)
        at = f"{other} + (tile * {m} + i) * {n} + j"
        d.emit(f"total += tl.load({at}, j < {d.number(n - 8)}, 1).to(tl.float32)")
    elif form == "clamp":
        d.emit("total = tl.where(total > (j % 3).to(tl.float32), total, -1.0)")
    elif form == "scalar":
        d.emit(f"total += tl.load({d.array(F32, tiles, 3)} + tile)")
    else:
        d.emit("total -= tl.max(total, 1)[:, None]")


def _store(d, out, type, place, tiles, m, n):
    form = d.pick("rows", "descriptor", "masked", "transposed", "update", "reversed", "sums")
    at, value = f"{out} + ({place} * {m} + i) * {n} + j", f"total.to({type})"
    if form == "descriptor":
        shape = f"[{tiles * m - 5}, {n}], [{n}, 1], [{m}, {n}]"
        d.emit(f"tl.make_tensor_descriptor({out}, {shape}).store([{place} * {m}, 0], {value})")
    elif form == "masked":
        d.emit(f"tl.store({at}, {value}, (i < {d.number(m - 3)}) & (j < {d.number(n - 8)}))")
    elif form == "transposed":
        across = f"tl.arange(0, {n})[:, None] * {m} + tl.arange(0, {m})[None, :]"
        d.emit(f"tl.store({out} + {place} * {m * n} + ({across}), tl.permute({value}, (1, 0)))")
    elif form == "update":
        d.emit(f"tl.store({at}, tl.maximum(total, tl.load({at}).to(tl.float32)).to({type}))")
    elif form == "reversed":
        row = f"{m - 1} - i - tl.load({d.array(I32, m, 0)} + i)"
        d.emit(f"tl.store({out} + ({place} * {m} + {row}) * {n} + j, {value})")
    elif form == "sums":
        d.emit(f"tl.store({out} + {place} * {m * n} + i, tl.max(total, 1)[:, None].to({type}))")
    else:
        d.emit(f"tl.store({at}, {value})")


@st.composite
def _drafts(draw):
    d = Draft(draw)
    d.target, d.num_stages = "sm_90a", d.pick(3, 2, 4)
    d.num_warps, m = d.pick((8, 128), (8, 128), (4, 64), (4, 128), (8, 64), (4, 16))
    n, tiles, place = d.pick(256, 128, 64, 96, 32, 192, 72), d.pick(5, 4, 3, 6), "tile"
    if m == 16:
        n = 16 if n % 64 == 0 else 24  # So few that the warps divide the depth.
    if d.chance(3):
        d.options["multicast"] = True
    d.emit(f"i, j = tl.arange(0, {m})[:, None], tl.arange(0, {n})[None, :]")
    with contextlib.ExitStack() as around:
        if d.chance(2):
            d.programs = d.pick(2, 1)
            # The last of a program's tiles wins, if all go to one place.
            place = d.pick("tile", "tile", "tl.program_id(0)")
            hint = d.pick("", ", flatten=True")
            hint += d.pick("", ", independent=True") if place == "tile" else ""
            bounds = f"tl.program_id(0), {d.number(tiles)}, tl.num_programs(0)"
            around.enter_context(d.block(f"for tile in tl.range({bounds}{hint}):"))
        else:
            d.programs, d.options["persistent"] = tiles, d.pick(True, None)
            d.emit(f"tile = {d.pick('', 'tl.num_programs(0) - 1 - ')}tl.program_id(0)")
        d.emit(f"total = tl.zeros(({m}, {n}), tl.float32)")
        for _ in range(d.pick(1, 1, 1, 2)):
            _accumulate(d, tiles, m, n)
        out = None
        for _ in range(d.pick(1, 1, 2)):
            for _ in range(d.pick(0, 1, 2)):
                _adjust(d, tiles, m, n)
            if not out or d.chance(2):
                type = d.pick(F16, F16, F32)
                out = d.array(type, tiles * m * n, 3)
            _store(d, out, type, place, tiles, m, n)
    return d


def epilogues():
    """Files that each check one such kernel against its twin."""
    return _drafts().map(lambda draft: draft.file(CHECK))
