"""The methods that `method` gives to `tensor` at run time, for editors and type checkers."""

from typing import Any

from ..language import (
    _atomics,
    _combining,
    _creation,
    _elementwise,
    _memory,
    _reductions,
    _shapes,
    _sorting,
    math,
)
from ._tensor import tensor

class Methods:
    abs = math.abs
    advance = _memory.advance
    argmax = _reductions.argmax
    argmin = _reductions.argmin
    associative_scan = _combining.associative_scan
    atomic_add = _atomics.atomic_add
    atomic_and = _atomics.atomic_and
    atomic_cas = _atomics.atomic_cas
    atomic_load = _atomics.atomic_load
    atomic_max = _atomics.atomic_max
    atomic_min = _atomics.atomic_min
    atomic_or = _atomics.atomic_or
    atomic_poll = _atomics.atomic_poll
    atomic_store = _atomics.atomic_store
    atomic_xchg = _atomics.atomic_xchg
    atomic_xor = _atomics.atomic_xor
    broadcast_to = _shapes.broadcast_to
    cast = _creation.cast
    cdiv = _elementwise.cdiv
    ceil = math.ceil
    cos = math.cos
    cumprod = _reductions.cumprod
    cumsum = _reductions.cumsum
    erf = math.erf
    exp = math.exp
    exp2 = math.exp2
    expand_dims = _shapes.expand_dims
    flip = _shapes.flip
    floor = math.floor
    gather = _shapes.gather
    histogram = _combining.histogram
    item = _shapes.item
    load = _memory.load
    log = math.log
    log2 = math.log2
    max = _reductions.max
    min = _reductions.min
    permute = _shapes.permute
    ravel = _shapes.ravel
    reduce = _combining.reduce
    reduce_or = _reductions.reduce_or
    reshape = _shapes.reshape
    rsqrt = math.rsqrt
    sigmoid = math.sigmoid
    sin = math.sin
    softmax = _reductions.softmax
    sort = _sorting.sort
    split = _shapes.split
    sqrt = math.sqrt
    sqrt_rn = math.sqrt_rn
    squeeze = _shapes.squeeze
    store = _memory.store
    sum = _reductions.sum
    trans = _shapes.trans
    unsqueeze = _shapes.unsqueeze
    view = _shapes.view
    xor_sum = _reductions.xor_sum
    to = _creation.cast
    def logical_and(self, other: Any, /) -> tensor: ...
    def logical_or(self, other: Any, /) -> tensor: ...
