"""Rules for loops and branches, and the values that they carry."""

import contextlib

from .arithmetic import accumulator_type, is_product, product
from .draft import Index, Value
from .dtypes import BF16, F16, F32, F64, I32
from .memory import plain_load
from .values import any_type, convert, leaf, rule, value

# An accumulator starts below the first. Its updates, at most six in each of 8 * 8 iterations, each
# add less than the second.
_START, _INCREMENT = 2**16, 2**15
_TOTAL = _START + 6 * 64 * _INCREMENT


def _condition(d):
    if d.chance(3):
        return f"{value(d, (), I32)} > 0"
    return f"{d.pick(*reversed(d.counters()))} {d.pick('% 2 ==', '>=', '<')} {d.number(1)}"


def hints(d, is_specialized):
    text = f", num_stages={d.pick(2, 1, 3, 4)}" * (not d.chance(3))
    text += ", warp_specialize=True" * (is_specialized or d.chance(2))
    text += f", loop_unroll_factor={d.pick(2, 3)}" * d.chance(8)
    return text + ", flatten=True" * d.chance(8) + ", disable_licm=True" * d.chance(8)


@contextlib.contextmanager
def loop(d, is_specialized=False):
    trips = d.pick(2, 3, 3, 1, 0, *(() if d.loops() else (4, 5, 7)))
    index = d.name("i")
    counter = Index(index, trips + 1)
    kind = d.pick(*["range"] * 3, *["hints"] * 4, "down", "step", "uneven", "while", "unrolled")
    kind = "hints" if is_specialized or (d.is_tuned and d.chance(2)) else kind
    bounds = d.number(trips)
    if kind == "down":
        bounds = f"{bounds}, 0, {d.number(-1)}"
    elif kind == "step":
        bounds = f"1, {bounds}, {d.number(2)}"
    elif kind == "uneven":
        bounds = f"{d.counters()[-1]}, {bounds}"
    elif kind == "hints" and d.chance(8):
        bounds = f"tl.cast({bounds}, tl.int64)"

    if kind == "while":
        d.emit(f"{index} = tl.cast(0, {I32})")
        with d.block(f"while {index} < {bounds}:", counter):
            d.emit(f"{index} += 1")
            yield
        return
    if kind == "unrolled":
        header = f"for {index}_ in tl.static_range({min(trips, 2)}):"
    elif kind == "range":
        header = f"for {index} in range({bounds}):"
    else:
        header = f"for {index} in tl.range({bounds}{hints(d, is_specialized)}):"
    with d.block(header, counter):
        if kind == "unrolled":
            d.emit(f"{index} = tl.cast({index}_, {I32})")
        elif "int64" in bounds:
            d.emit(f"{index} = {index}.to({I32})")
        yield
        if kind != "unrolled" and d.chance(16):
            with d.block(f"if {_condition(d)}:"):
                d.emit(d.pick("break", "continue", "return"))


@contextlib.contextmanager
def branch(d):
    with d.block(f"if {_condition(d)}:"):
        yield


def _carried(d, start, bound):
    """A variable that will be assigned again. Its bound holds at all times."""
    return Value(d.bind("c", start), start.shape, start.type, bound)


def _show(d, variable):
    """Lets other rules read a carried variable."""
    d.scopes[-1].values.append(variable._replace(name=d.bind("v", variable)))


def _scale_rows(d, total):
    signs = leaf(d, (*total.shape[:-1], 1) if total.shape else (), I32)
    d.emit(f"{total} *= (1 - ({signs} & 2)).to({total.type})")


def _chain(d, total):
    """One dot's result is the left operand of the next, as in attention."""
    *outer, columns = total.shape
    depth, type = d.extent(*outer, per_thread=64), d.pick(F16, BF16)
    text, bound = product(d, (*outer, depth), F32)
    scores = convert(d, d.define(text, (*outer, depth), F32, bound), type, 13)
    if d.chance(2):
        _scale_rows(d, total)
    values = plain_load(d, (*outer[:-1], depth, columns), type, 13)
    d.emit(f"{total} = tl.dot({scores}, {values}, {total})")


def _accumulate(d, total):
    kind = d.pick("dot", "dot", "dot", "dot", "dot", "add", "scale", "loop", "if", "restart")
    kind = "dot" if d.is_tuned and d.chance(2) else kind
    if kind == "loop" and len(d.loops()) < 2:
        with loop(d):
            _accumulate(d, total)
    elif kind == "if":
        with branch(d):
            _accumulate(d, total)
    elif kind == "scale":
        _scale_rows(d, total)
        _accumulate(d, total)
    elif kind == "restart":
        with branch(d):
            d.emit(f"{total} = tl.zeros({total.shape}, {total.type})")
        _accumulate(d, total)
    elif kind == "dot" and is_product(d, total.shape):
        is_fused = not d.chance(3)
        text, _ = product(d, total.shape, total.type, total if is_fused else None)
        d.emit(f"{total} {'=' if is_fused else '+='} {text}")
    else:
        d.emit(f"{total} += {value(d, total.shape, total.type, _INCREMENT)}")


@rule(12, tuned=6)
def accumulation(d, shape, type):
    """A loop that adds up dots or other values, as a matrix product or attention does."""
    if len(d.loops()) >= 2:
        return None
    type = accumulator_type(d, type) if type not in (F32, F64) else type
    zeros = f"tl.zeros({shape}, {type})"
    start = value(d, shape, type, _START) if d.chance(4) else Value(zeros, shape, type, 0)
    totals = [_carried(d, start, _TOTAL) for _ in range(d.pick(1, 1, 1, 2))]
    is_chain = d.is_tuned and type == F32 and is_product(d, shape) and d.chance(3)
    with loop(d, is_specialized=is_chain):
        if d.chance(6):
            _show(d, totals[0])
        if is_chain:
            _chain(d, totals[0])
        for total in totals[is_chain:] + totals[: d.chance(4)]:
            _accumulate(d, total)
    results = [d.define(total.name, shape, type, _TOTAL) for total in totals]
    if len(results) == 1:
        return results[0]
    return d.define("tl.maximum({}, {})".format(*results), shape, type, _TOTAL)


@rule(4, tuned=1)
def recurrence(d, shape, type):
    """A loop whose variables are computed from each other."""
    if len(d.loops()) >= 2:
        return None
    kinds = [(shape, type)]
    while len(kinds) < 3 and d.chance(2):
        kinds.append(d.pick((shape, type), (d.shape(d.below(3)), any_type(d))))
    bounds = [min(type.exact, 100) for _, type in kinds]
    variables = [
        _carried(d, leaf(d, *kind, bound), bound) for kind, bound in zip(kinds, bounds, strict=True)
    ]
    with loop(d):
        for variable in variables:
            _show(d, variable)
        updates = [value(d, x.shape, x.type, x.bound) for x in variables]
        if len(kinds) > 1 and kinds[0] == kinds[1] and d.chance(2):
            updates[0] = variables[1]  # The result lags one iteration behind.
        d.emit(f"{', '.join(map(str, variables))} = {', '.join(map(str, updates))}")
    return [d.define(*variable) for variable in reversed(variables)][-1]


@rule(3, tuned=1)
def choice(d, shape, type):
    result, bound = d.name("c"), 0
    headers = [f"if {_condition(d)}:", "else:"]
    if d.chance(3):
        headers.pop()
        x = value(d, shape, type)
        d.emit(f"{result} = {x}")
        bound = x.bound
    for header in headers:
        with d.block(header):
            x = value(d, shape, type)
            d.emit(f"{result} = {x}")
            bound = max(bound, x.bound)
    return d.define(result, shape, type, bound)
