"""The generator of layers like an MLP's: a loop over tiles, around loops over chunks of weights.

Producer warps load blocks of a few sizes at both levels, so rings form pools, which shrink, and
threads use those blocks before and after the dots.
"""

from hypothesis import strategies as st

from .draft import Draft
from .dtypes import F16, F32
from .kernels import CHECK

_BLOCKS = 4  # In each tensor.
_WIDTH = 64


def _blocks(d, rows):
    """Returns a function that writes the load of a tensor's block."""
    shape = f"[{_BLOCKS * rows}, {_WIDTH}], [{_WIDTH}, 1], [{rows}, {_WIDTH}]"
    base = d.array(F16, _BLOCKS * rows * _WIDTH, 2)
    descriptor = d.bind("d", f"tl.make_tensor_descriptor({base}, {shape})")
    return lambda index: f"{descriptor}.load([({index} + {d.below(3)}) % {_BLOCKS} * {rows}, 0])"


def _chunks(d, left, inputs, weights):
    stages = d.pick(2, 3, 2, 4, 13)
    with d.block(f"for chunk in tl.range({d.parameter(d.pick(3, 0, 1, 2))}, num_stages={stages}):"):
        first = d.bind("w", d.pick(*weights)("chunk"))
        uses_weights = d.chance(3)
        if uses_weights:
            d.emit(f"total += tl.max({first}.to(tl.float32), 0)[None, :]")
        product = f"tl.dot({d.pick(left, left, inputs('chunk'))}, {first})"
        if d.chance(2):
            product = f"tl.maximum({product}, tl.dot({left}, {d.pick(*weights)('chunk')}))"
        d.emit(f"total += {product}")
        if uses_weights:
            d.emit(f"total -= tl.min({first}.to(tl.float32), 0)[None, :]")


@st.composite
def _drafts(draw):
    d = Draft(draw)
    d.target, d.num_warps, d.programs = "sm_90a", d.pick(8, 4), d.pick(1, 2)
    height, tiles = d.pick(16 * d.num_warps, 128), d.pick(3, 1, 4)
    inputs, weights = _blocks(d, height), [_blocks(d, _WIDTH) for _ in range(d.pick(1, 2))]
    out = d.array(F32, tiles * height * _WIDTH, 0)
    bounds = f"tl.program_id(0), {d.parameter(d.pick(tiles, tiles, 0))}, tl.num_programs(0)"
    hints = f"num_stages={d.pick(1, 2)}, warp_specialize=True"
    with d.block(f"for tile in tl.range({bounds}, {hints}):"):
        left = d.bind("x", d.pick("-", "") + inputs("tile"))
        others = [d.bind("x", inputs("tile")) for _ in range(d.pick(1, 0, 2))]
        d.emit(f"total = tl.zeros(({height}, {_WIDTH}), tl.float32)")
        for step in range(d.pick(1, 2), -1, -1):
            for other in d.shuffled(others):
                if d.chance(2):
                    d.emit(f"total += {other}.to(tl.float32)")
            if step:
                _chunks(d, left, inputs, weights)
        places = f"tl.arange(0, {height})[:, None] * {_WIDTH} + tl.arange(0, {_WIDTH})[None, :]"
        d.emit(f"tl.store({out} + tile * {height * _WIDTH} + ({places}), total)")
    return d


def layers():
    """Files that each check one such kernel against its twin."""
    return _drafts().map(lambda draft: draft.file(CHECK))
