"""Broadcasting, and the reshapes that it needs."""

from __future__ import annotations

from ._tensor import Shape, emit, tensor


def common_shape(a: Shape, b: Shape) -> Shape:
    if a == b or not b:
        return a
    if not a:
        return b
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    if any(m != n and m != 1 and n != 1 for m, n in pairs):
        raise ValueError(f"shapes {list(a)} and {list(b)} do not broadcast together")
    return tuple(map(max, pairs))


def reshape_tile(x: tensor, shape: Shape) -> tensor:
    """Gives `x` another shape, of rank 1 or more and with as many elements."""
    if x.shape == shape:
        return x
    return emit("tile.reshape" if x.shape else "tile.splat", (x,), x.dtype, shape)


def expand(x: tensor, shape: Shape, what: str = "a tile") -> tensor:
    """Broadcasts `x` to `shape`."""
    if x.shape == shape:
        return x
    if not x.shape:
        return emit("tile.splat", (x,), x.dtype, shape)
    aligned = (1,) * (len(shape) - len(x.shape)) + x.shape
    if len(aligned) > len(shape) or any(
        m not in (1, n) for m, n in zip(aligned, shape, strict=True)
    ):
        raise ValueError(f"cannot broadcast {what} of shape {list(x.shape)} to {list(shape)}")
    x = reshape_tile(x, aligned)
    return x if aligned == shape else emit("tile.broadcast", (x,), x.dtype, shape)


def expand_together(*values: tensor) -> list[tensor]:
    shape: Shape = ()
    for value in values:
        shape = common_shape(shape, value.shape)
    return [expand(value, shape) for value in values]
