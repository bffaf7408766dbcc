"""The generator of loops of dots whose operands neighbouring programs sometimes share.

The programs differ in which blocks they load, in how many tiles they take and in how deep each is.
"""

from hypothesis import strategies as st

from .draft import Draft
from .dtypes import BF16, F16, F32, I32
from .kernels import CHECK

_BLOCKS = 4  # Along each axis of an operand.


def _choice(d, of):
    """An expression in `range(_BLOCKS)`, which two values of `of` may or may not agree on."""
    form = d.pick("{} // 2", "{}", "0", "{} // 3", "({} + 1) // 2", "table")
    if form == "table":
        return f"tl.load({d.array(I32, 64, 1, low=0)} + {of})"
    return f"{form.format(of)} % {_BLOCKS}"


def _operand(d, type, rows, depth):
    """Returns a function that writes the load of a block, by descriptor or through pointers."""
    pitch = _BLOCKS * depth
    base = d.array(type, _BLOCKS * rows * pitch, 2)
    if d.chance(2):
        tile = f"tl.arange(0, {rows})[:, None] * {pitch} + tl.arange(0, {depth})[None, :]"
        return lambda i, k: f"tl.load({base} + ({i} * {rows * pitch} + {k} * {depth}) + ({tile}))"
    shape = f"[{_BLOCKS * rows}, {pitch}], [{pitch}, 1], [{rows}, {depth}]"
    descriptor = d.bind("d", f"tl.make_tensor_descriptor({base}, {shape})")
    return lambda i, k: f"{descriptor}.load([{i} * {rows}, {k} * {depth}])"


def _dots(d, left, right, total, tile):
    i, j = (d.bind("i", _choice(d, tile)) for _ in range(2))
    trips = d.pick(d.number(_BLOCKS), "1", _choice(d, tile), _choice(d, "tl.program_id(0)"))
    k = d.name("k")
    with d.block(f"for {k} in range({trips}):"):
        if d.chance(6):
            with d.block(f"if ({k} + {_choice(d, tile)}) % 2 == 0:"):
                d.emit(
                    f"{total} = tl.dot({left(i, k)}, tl.permute({right(j, k)}, (1, 0)), {total})"
                )
        else:
            d.emit(f"{total} = tl.dot({left(i, k)}, tl.permute({right(j, k)}, (1, 0)), {total})")


@st.composite
def _drafts(draw):
    d = Draft(draw)
    d.target, d.num_warps, d.programs = "sm_90a", d.pick(4, 8), d.pick(2, 2, 4, 3)
    d.options["multicast"] = True
    m, n, depth = 16 * d.num_warps, d.pick(16, 32, 64), d.pick(32, 16, 64, 128)
    type, tiles, tile = d.pick(F16, BF16), d.programs * d.pick(1, 2) + d.pick(0, 1, -1), "tile"
    operands = [(_operand(d, type, m, depth), _operand(d, type, n, depth))]
    for _ in range(d.pick(0, 0, 1)):
        operands.append(d.pick(operands[0], (operands[0][0], _operand(d, type, n, depth))))
    out = d.array(F32, tiles * m * n, 0)
    bounds = f"tl.program_id(0), {d.number(tiles)}, tl.num_programs(0)"
    with d.block(f"for {tile} in tl.range({bounds}, warp_specialize=True):"):
        total = d.bind("c", f"tl.zeros({(m, n)}, {F32})")
        for left, right in operands:
            _dots(d, left, right, total, tile)
        places = f"tl.arange(0, {m})[:, None] * {n} + tl.arange(0, {n})[None, :]"
        d.emit(f"tl.store({out} + {tile} * {m * n} + ({places}), {total})")
    return d


def neighbours():
    """Files that each check one such kernel against its twin."""
    return _drafts().map(lambda draft: draft.file(CHECK))
