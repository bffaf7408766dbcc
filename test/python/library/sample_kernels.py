"""Input for `python -m tegula compile`."""

import tegula
import tegula.language as tl


@tegula.jit
def double(x):
    return 2 * x


@tegula.heuristics({"BLOCK": lambda arguments: 128})
@tegula.jit
def scale(x, n, stride, factor, BLOCK: tl.constexpr, bias=None, TYPE: tl.constexpr = tl.float32):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i * stride, mask=i < n).to(TYPE) * factor
    tl.store(x + i * stride, values if bias is None else values + tl.load(bias), mask=i < n)


@tegula.jit
def constants(count: tl.int64, FIRST: tl.constexpr, SECOND: tl.constexpr):
    tl.static_print(repr(FIRST), repr(SECOND))


@tegula.jit
def copy(source, pair):
    """`pair` is a descriptor and a row."""
    pair[0].store([pair[1], 0], source.load([pair[1], 0]))


@tegula.jit
def WARP_SZ(int, NULL, größe, gr_e, arguments, map0):
    """Each name means something to C, to PTX or to the launcher, or is like another in ASCII."""
    tl.store(int, NULL + größe + gr_e + arguments + map0)


@tegula.jit
def reverse(first, second, out):
    """If `out` overlaps an input, every thread must load before any stores."""
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(first + 1023 - i) + tl.load(second + 1023 - i))


@tegula.jit
def repeat(x, out, n):
    """The loads are vectors only while the dividend does not wrap."""
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + i, tl.load(x + i % n))


@tegula.jit
def squares(rows, out):
    total = tl.zeros((64, 64), tl.float32)
    for row in tl.range(0, 256, 64, warp_specialize=True):
        tile = rows.load([row, 0])
        total = tl.dot(tile, tile, total)
    tl.store(out + tl.program_id(0), tl.sum(total))


@tegula.jit
def nothing():
    pass


@tegula.jit
def mistaken(x):
    tl.store(x, undefined)  # noqa: F821
