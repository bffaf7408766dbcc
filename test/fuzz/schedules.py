"""The generator of loops that give the scheduler work: chains of dots, like attention's."""

import contextlib

from hypothesis import strategies as st

from .draft import Draft
from .dtypes import F16, F32, I32
from .kernels import CHECK

KEYS = 512  # The rows of each tensor that the loop walks through.
ROWS = 384


def _mask(d, index, end):
    """A mask on `index`, bounded from above, from below or both, or None."""
    upper = d.pick(f"({index} < {end})", f"({end} > {index})", f"({index} <= {end} - 1)")
    start = d.number(d.pick(0, 16, 48, 80))
    lower = d.pick(f"({index} >= {start})", f"({index} > {start} - 1)")
    return d.pick(upper, None, upper, lower, f"{upper} & {lower}")


def _load(pointers, mask, other=0):
    return f"tl.load({pointers}, {mask}, {other})" if mask else f"tl.load({pointers})"


@contextlib.contextmanager
def _loop(d, block):
    """Yields the first key of each trip."""
    trips, start = d.pick(3, 0, 1, 2, 5), d.pick(0, 0, block)
    first, end = d.number(start), d.parameter(start + min(trips, KEYS // block - 2) * block)
    key, form = d.name("k"), d.pick("for", "for", "for", "while", "for" if d.is_tuned else "break")
    if form == "while":
        d.emit(f"{key} = {d.parameter(start)}")
        with d.block(f"while {key} < {end}:"):
            yield key
            d.emit(f"{key} += {block}")
        return
    hint = d.pick("", "", "", ", warp_specialize=True", f", num_stages={d.pick(2, 3, 4)}")
    with d.block(f"for {key} in tl.range({first}, {end}, {block}{hint}):"):
        if form == "break":
            stop = d.pick(d.parameter(2 * block), f"tl.load({d.array(I32, 9, 400, low=100)})")
            with d.block(f"if {key} >= {stop}:"):
                d.emit("break")
        yield key


def _keys(d, key, block, head):
    """The rows to load: in order, by pages, or gathered, through up to two tables."""
    form = d.pick("dense", "dense", "dense", "paged", "gathered", "twice")
    if d.is_tuned and head == 128 and d.chance(2):
        form = "gathered"  # Only such wide heads get producers for it.
    if form == "dense":
        return "j"
    if form == "gathered":
        return d.bind("r", f"tl.load({d.array(I32, KEYS, KEYS - 1, low=0)} + j)")
    pages, page = KEYS // block, f"{key} // {block}"
    for _ in range(1 + (form == "twice")):
        page = d.bind("r", f"tl.load({d.array(I32, pages, pages - 1, low=0)} + {page})")
    return d.bind("r", f"{page} * {block} + tl.arange(0, {block})")


def _describe(d, block, head):
    """A descriptor whose shape the launch cannot know."""
    rows, columns = d.pick(KEYS, 100, 0), d.pick(head, head - 3)
    shape = [f"tl.load({d.array(I32, 1, extent, low=extent)})" for extent in (rows, columns)]
    base = d.array(F16, KEYS * head, 2)
    return f"tl.make_tensor_descriptor({base}, [{', '.join(shape)}], [{head}, 1], {[block, head]})"


def _adjust(d, key, rows, end, block, load_rows):
    """One thing that kernels do to their scores."""
    form = d.pick("mask", "causal", "bias", "scale", "scalar", "count", "row", "dot", "row")
    if form == "mask":
        d.emit(f"s = tl.where({_mask(d, 'j[None, :]', end) or 'j[None, :] != 7'}, s, -3.0)")
    elif form == "causal":
        offset = d.number(d.pick(0, 100, -40))
        d.emit(f"s = tl.where(j[None, :] {d.pick('<=', '<', '>=')} i[:, None] + {offset}, s, 2.0)")
    elif form == "bias":
        bias = (
            f"{d.array(d.pick(F16, F32), ROWS * KEYS, 3)} + {rows}[:, None] * {KEYS} + j[None, :]"
        )
        mask = d.pick(None, f"j[None, :] < {d.parameter(208)}", "j[None, :] >= 32")
        d.emit(f"s += {_load(bias, mask, d.pick(0, 0, 1))}.to(tl.float32)")
    elif form == "scale":
        d.emit(f"s *= tl.load({d.array(F32, KEYS, 2)} + j)[None, :]")
    elif form == "row":
        d.emit("s += row[None, :]")
    elif form == "dot":
        d.emit(f"s = s * 2 - tl.dot(q, tl.permute({load_rows()}, (1, 0)))")
    elif form == "scalar":
        d.emit(f"s += tl.load({d.array(F32, KEYS, 2)} + {key} // {block})")
    else:
        d.emit(f"tl.atomic_add({d.array(I32, KEYS, 0)} + j, 1)")


def _trip(d, key, rows, block, head):
    end = d.number(d.pick(KEYS, 100, 192))
    d.emit(f"j = {key} + tl.arange(0, {block})")
    keys = _keys(d, key, block, head)

    def load_rows():
        if keys == "j" and d.chance(6):
            return f"{_describe(d, block, head)}.load([{key}, 0])"
        stride = d.number(head)
        pointers = f"{d.array(F16, KEYS * head, 2)} + {keys}[:, None] * {stride} + c[None, :]"
        masks = [_mask(d, "j[:, None]", end)]
        if not d.is_tuned and d.chance(4):
            masks.append(f"(c[None, :] < {d.parameter(d.pick(head - 3, 9, head, 0))})")
        return _load(pointers, " & ".join(filter(None, masks)))

    with contextlib.ExitStack() as around:
        if not d.is_tuned and d.chance(5):
            around.enter_context(d.block(f"if {key} != {d.parameter(block)}:"))
        d.emit(f"s = tl.dot(q, tl.permute({load_rows()}, (1, 0)))")
        if d.chance(4):
            other = f"tl.permute({load_rows()}, (1, 0))"
            d.emit(d.pick(f"s += tl.dot(q, {other})", f"s = tl.dot(q, {other}, s)"))
        for _ in range(d.pick(0, 1, 1, 2, 3)):
            _adjust(d, key, rows, end, block, load_rows)
        sign = "total *= (1 - 2 * (tl.max(s, 1) > 12).to(tl.int32)).to(tl.float32)[:, None]"
        negate = "total = tl.where(tl.max(s, 1)[:, None] > 12, -total, total)"
        d.emit("p = (s.to(tl.int32) % 5).to(tl.float16)")
        d.emit(d.pick("pass", sign, negate, sign))
        if block == 32:
            # A softmax's divisor, with a factor that is exactly 0 or 1.
            d.emit("top, old = tl.maximum(top, tl.max(s, 1)), top")
            d.emit("norm = norm * tl.exp2((old - top) * 4096) + tl.sum(tl.abs(s), 1)")
        is_staged = d.is_tuned and d.num_warps == 4 and d.num_stages == 4
        d.emit(f"total = tl.dot(p, {'-' * is_staged}{load_rows()}, total)")


@st.composite
def _drafts(draw):
    d = Draft(draw)
    d.num_warps, height = d.pick((8, 128), (4, 64), (4, 128), (4, 32), (8, 128), (2, 16))
    block, head = d.pick(64, 32, 64, 128, 16), d.pick(32, 64, 16)
    # Half keep to what TMA and producers take, since few would by chance.
    d.is_tuned = d.chance(2)
    if d.is_tuned:
        d.target, d.num_stages = "sm_90a", d.pick(3, 2, 4)
        d.num_warps, height = d.pick((8, 128), (4, 64), (8, 128), (4, 128))
        block, head = d.pick(64, 32, 64), d.pick(64, 128, 32)
    live = d.parameter(d.pick(ROWS, height - 9, height + 16))
    d.emit(f"i = tl.program_id(0) * {height} + tl.arange(0, {height})")
    d.emit(f"c = tl.arange(0, {head})")
    rows = d.bind("r", d.pick("i", f"i % {live}"))
    d.emit(f"q = tl.load({d.array(F16, ROWS * head, 2)} + {rows}[:, None] * {head} + c[None, :])")
    d.emit(f"row = tl.load({d.array(F32, block, 3)} + tl.arange(0, {block}))")
    d.emit(f"total = tl.zeros(({height}, {head}), tl.float32)")
    d.emit(f"norm = top = tl.full(({height},), 3, tl.float32)")
    with contextlib.ExitStack() as around:
        if d.chance(5):
            hint = d.pick("", ", flatten=True")
            around.enter_context(d.block(f"for _ in tl.range({d.parameter(2)}{hint}):"))
        for _ in range(d.pick(1, 1, 1, 2)):
            with _loop(d, block) as key:
                _trip(d, key, rows, block, head)
    if block == 32:
        d.emit(f"total += (norm + tl.load({d.array(F32, ROWS, 3)} + i))[:, None]")
    out = f"{d.array(F32, ROWS * head, 0)} + i[:, None] * {head} + c[None, :]"
    d.emit(f"tl.store({out}, total, {d.pick(f'i[:, None] < {live}', 'None')})")
    return d


def schedules():
    """Files that each check one such kernel against its twin."""
    return _drafts().map(lambda draft: draft.file(CHECK))
