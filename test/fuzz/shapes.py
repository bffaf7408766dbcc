"""Rules that rearrange a tile, or use an earlier value again."""

import math

from .arithmetic import reduced
from .dtypes import I32
from .values import inserted, rule, value, with_extent


def _same(d, text, shape, *sources):
    return d.define(text, shape, sources[0].type, max(x.bound for x in sources))


def _subscript(axis, entry):
    return f"[{':, ' * axis}{entry}]"


def _resized(d, x, axis, extent):
    """Cuts or repeats `x` to `extent` along `axis`."""
    shape = with_extent(x.shape, axis, extent)
    if x.shape[axis] == 1 and extent > 1:
        return _same(d, f"tl.broadcast_to({x}, {shape})", shape, x)
    while x.shape[axis] < extent:
        doubled = with_extent(x.shape, axis, 2 * x.shape[axis])
        x = _same(d, f"tl.cat({x}, {x}, dim={axis})", doubled, x)
    if x.shape[axis] == extent:
        return x
    spare = x.shape[axis] - extent
    start = d.pick(0, spare, spare // 8 * 8, min(spare, extent), min(spare, 1), spare // 2)
    return _same(d, f"{x}{_subscript(axis, f'{start}:{start + extent}')}", shape, x)


@rule(5, leaf=True)
def reuse(d, shape, type):
    """Gives a value a second user, which may want it in another layout."""
    same = [x for x in d.visible() if sorted(x.shape) == sorted(shape)]
    near = [x for x in d.visible() if abs(len(x.shape) - len(shape)) <= 1]
    if not (options := same if same and not d.chance(4) else near):
        return None
    x = d.pick(*reversed(options))
    if x.shape != shape and sorted(x.shape) == sorted(shape):
        left = list(range(len(shape)))
        order = tuple(left.pop([x.shape[axis] for axis in left].index(extent)) for extent in shape)
        return _same(d, f"tl.permute({x}, {order})", shape, x)
    if len(x.shape) > len(shape):
        x = reduced(d, x, d.below(len(x.shape)))
    elif len(x.shape) < len(shape):
        axis = d.below(len(shape))
        x = _same(d, f"tl.expand_dims({x}, {axis})", inserted(x.shape, axis, 1), x)
    for axis in sorted(range(len(shape)), key=lambda axis: shape[axis] / x.shape[axis]):
        if shape[axis] > 4 * x.shape[axis] > 4:
            x = _resized(d, x, axis, 1)
        x = _resized(d, x, axis, shape[axis])
    return x


@rule(4)
def permute(d, shape, type):
    if len(shape) < 2:
        return None
    order = d.shuffled(reversed(range(len(shape))))
    x = value(d, [shape[order.index(axis)] for axis in range(len(shape))], type)
    return _same(d, f"tl.permute({x}, {order})", shape, x)


@rule(5)
def reshape(d, shape, type):
    source, rest = [], math.prod(shape)
    for _ in range(d.pick(1, 0, 1, 2, 3)):
        divisors = [n for n in range(1, min(rest, 400) + 1) if rest % n == 0]
        source.append(d.pick(*([n for n in d.extents if n in divisors] * 3 + divisors)))
        rest //= source[-1]
    x = value(d, (*source, rest), type)
    return _same(d, f"tl.reshape({x}, {shape})", shape, x)


@rule(2)
def broadcast(d, shape, type):
    if not shape:
        return None
    x = value(d, [d.pick(1, extent) for extent in shape], type)
    return _same(d, f"tl.broadcast_to({x}, {shape})", shape, x)


@rule(4, tuned=1)
def slice_of(d, shape, type):
    if not shape:
        return None
    axis = d.below(len(shape))
    extent = shape[axis] + d.pick(shape[axis], 1, 8, 3 * shape[axis], *d.extents)
    if not d.fits(source := with_extent(shape, axis, extent), 64):
        return None
    x = value(d, source, type)
    if extent == 2 * shape[axis] and d.chance(3):
        return _same(d, f"{x}{_subscript(axis, f'{d.below(2)}::2')}", shape, x)
    return _resized(d, x, axis, shape[axis])


@rule(2)
def element_of(d, shape, type):
    axis, extent = d.below(len(shape) + 1), d.pick(2, d.extent(*shape))
    if not d.fits(source := inserted(shape, axis, extent), 64):
        return None
    x = value(d, source, type)
    if axis == len(shape) and extent == 2:
        return _same(d, f"tl.split({x})[{d.below(2)}]", shape, x)
    return _same(d, f"{x}{_subscript(axis, d.below(extent))}", shape, x)


@rule(4)
def concatenate(d, shape, type):
    axis = d.below(len(shape)) if shape else None
    if axis is None or shape[axis] < 2:
        return None
    extent = shape[axis]
    if shape[-1] % 2 == 0 and d.chance(3):
        name, half = ("join", ()) if shape[-1] == 2 else ("interleave", (shape[-1] // 2,))
        a, b = (value(d, shape[:-1] + half, type) for _ in range(2))
        return _same(d, f"tl.{name}({a}, {b})", shape, a, b)
    first = d.pick(extent // 2, 2 ** ((extent - 1).bit_length() - 1), 1 + d.below(extent - 1))
    a, b = (value(d, with_extent(shape, axis, n), type) for n in (first, extent - first))
    return _same(d, f"tl.cat({a}, {b}, dim={axis})", shape, a, b)


@rule(3)
def gather(d, shape, type):
    if not shape:
        return None
    axis = d.below(len(shape))
    if d.chance(3):
        x = value(d, shape, type)
        return _same(d, f"tl.flip({x}, {axis})", shape, x)
    extent = d.extent(*with_extent(shape, axis))
    x, index = value(d, with_extent(shape, axis, extent), type), value(d, shape, I32)
    return _same(d, f"tl.gather({x}, ({index} & 0xFFFF) % {extent}, {axis})", shape, x)
