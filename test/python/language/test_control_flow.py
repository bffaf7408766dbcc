"""Python's syntax has Python's meaning: each function is also run by Python, as its own oracle."""

import collections
import itertools

import pytest
import torch
from tile_checks import blank, check, same, whole

import tegula
import tegula.language as tl

PROGRAMS = []


def program(function):
    PROGRAMS.append(tegula.jit(function))
    return function


@program
def ranges_in_both_directions(a, b, c):
    digest = 0
    for i in range(a, b, c):
        digest = digest * 3 + i
    for i in range(b, a, -2):
        digest += i * i
    for i in range(a):
        for j in range(i, b):
            digest ^= i + 7 * j
    return digest


@program
def break_and_continue(a, b, c):
    total = 0
    for i in range(a, b + 9):
        if i == c:
            continue
        if i > 0:
            if total > 12:
                total += 100
                break
            if i == 2:
                continue
            total += 1
        total += i
    return total


@program
def loop_else(a, b, c):
    i = -50
    for i in range(b, a, c):
        if i == 3:
            break
    else:
        i += 1000
    while a < b:
        a += 2
        if a == 4:
            break
    else:
        return i - 1
    return i


@program
def return_from_nested_loops(a, b, c):
    steps = 0
    for i in range(a, 6):
        j = 0
        while j < b:
            steps += 1
            if i * j == c + 3:
                return steps * 100 + i
            if j > i:
                break
            j += 1
        steps += 10
    return -steps


@program
def endless_loop_with_return(a, b, c):
    while True:
        a += 3
        if a > b:
            return a * c


@program
def jumps_in_an_unrolled_loop(a, b, c):
    total = 0
    for i in (0, 1, 2, 3, 4):
        if i == a:
            continue
        if i == b:
            break
        if i == c + 2:
            return 1000 + total
        total += i * i + 1
    return total * 10 + i


@program
def simultaneous_assignment(a, b, c):
    pair = a, (b, c)
    for _ in range(b):
        a, c = c, a + c
        first, (second, third) = pair
        pair = third, (first, second + 1)
    head, *rest = pair[1]
    return a * 100 + c + pair[0] * head + rest[0]


@program
def early_returns_and_branches(a, b, c):
    if a < 0:
        if b > 3:
            return 1
        scale = 2
    elif a == 0:
        return 2
    else:
        scale = 3
    if c > 0:
        pass
    else:
        scale = -scale
    return scale * (a if a > b else b)


@program
def logic_and_comparisons(a, b, c):
    bits = [a < b <= c + 4, a > 0 and b > 0, not a or b == 5, a in (0, 2), c not in (1, b)]
    flags = sum(int(bit) << place for place, bit in enumerate(bits))
    return (
        flags + 100 * (a or b) + 1000 * (a and c) + max(a, b, c) - min(a, 0) + abs(d := a - b) * d
    )


@program
def a_name_is_reused_with_another_type(a, b, c):
    x = 0.5
    for i in range(b):
        x = i * c
        a += x
    return a


@program
def a_loop_carries_its_own_index(a, b, c):
    previous, counter, last = -1, -1, c
    for i in range(b):
        a = a * 3 + previous + 2 * last
        counter += 1
        previous, last = i, counter
    return a + 10 * previous + 100 * last


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_agrees_with_python(device, function):
    @tegula.jit
    def kernel(inputs, out, FUNCTION: tl.constexpr):
        row = inputs + 3 * tl.program_id(0)
        tl.store(out + tl.program_id(0), FUNCTION(tl.load(row), tl.load(row + 1), tl.load(row + 2)))

    cases = list(itertools.product([-3, 0, 2, 7], [-1, 0, 3, 5], [-2, -1, 1, 3]))
    out = blank(device, len(cases), dtype=torch.int32)
    kernel[(len(cases),)](torch.tensor(cases).int().to(device), out, function, num_warps=1)
    same(out, torch.tensor([function.fn(*case) for case in cases]).int())


def test_tiles_pass_through_jumps(device):
    @tegula.jit
    def double_until(x, limit):
        for i in range(10):
            if tl.max(x) > limit:
                return x, i
            x *= 2
        return tl.zeros_like(x), -1

    @tegula.jit
    def kernel(x):
        return *double_until(x, 20), *double_until(x, 1e9)

    x = whole(3, 50, high=4)
    check(device, kernel, [x], [x * 8, torch.tensor(3).int(), x * 0, torch.tensor(-1).int()])


def test_a_kernel_returns_early_and_a_condition_short_circuits(device):
    @tegula.jit
    def kernel(x, out, n):
        pid = tl.program_id(0)
        if pid < n and tl.load(x + pid) < 0:
            return
        for i in range(4):
            if i == pid:
                return
            tl.store(out + pid * 4 + i, i)

    out = blank(device, 5, 4, dtype=torch.int32)
    kernel[(5,)](torch.tensor([1, 1, -1]).to(device), out, 3)
    wanted = [[i if i < pid != 2 else 77 for i in range(4)] for pid in range(5)]
    same(out, torch.tensor(wanted).int())


def test_wide_unsigned_and_zero_steps(device):
    @tegula.jit
    def kernel(out, big, zero):
        totals = tl.cast(0, tl.int64), tl.cast(0, tl.int64), 0
        for i in range(big, big + 5, 2):
            totals[0] += i
        for i in tl.range(2**31 - 2, 2**31 + 2, num_stages=2, loop_unroll_factor=2):
            totals[1] += i
        for _ in range(0, 5, zero):
            totals[2] += 1
        for place in tl.static_range(3):
            tl.store(out + place, totals[place])

    out = blank(device, 3, dtype=torch.int64)
    kernel[(1,)](out, 2**40, 0)
    same(out, torch.tensor([3 * 2**40 + 6, 2**33 - 2, 0]))


@tegula.jit
def walk_range(out, bounds, TYPES: tl.constexpr):
    start, stop, step = [tl.load(bounds + i).to(TYPES[i]) for i in (0, 1, 2)]
    trips, last = 0, tl.cast(0, tl.uint64)
    for index in range(start, stop, step):
        trips, last = trips + 1, index
    tl.store(out, trips)
    tl.store(out + 1, last.to(tl.int64))


@pytest.mark.parametrize(
    ("types", "ranges"),
    [
        ("uuu", [(2**63 - 5, 2**63 + 6, 1), (2**63, 5, 1), (1, 2**64 - 1, 2**63 + 1), (0, 9, 0)]),
        ("uss", [(3, -1, -1), (2**64 - 1, -1, -(2**62)), (2**63, -3, 2), (2, 9, 3)]),
        ("sus", [(0, 2**63 + 1, 2**62), (-2, 3, 1), (-2, 3, -1), (5, 2**64 - 1, -1)]),
    ],
)
def test_a_range_of_uint64_has_pythons_trips(device, types, ranges):
    def signed(number):
        return (number + 2**63) % 2**64 - 2**63

    out = blank(device, 2, dtype=torch.int64)
    types = tuple({"u": tl.uint64, "s": tl.int64}[letter] for letter in types)
    for bounds in ranges:
        walk_range[(1,)](out, torch.tensor([*map(signed, bounds)]).to(device), types)
        wanted = list(range(*bounds)) if bounds[2] else []
        assert out.tolist() == [len(wanted), signed(wanted[-1]) if wanted else 0], bounds


@pytest.mark.parametrize(
    "bounds",
    [(0, 2**31 - 1, 2**30), (2**31 - 5, 2**31 - 1, 3), (10, -(2**31), -(2**31)),
     (0, 2**63 - 1, 2**62), (-(2**31), 2**31 - 1, 2**31 - 1), (5, 5, 1)],
)  # fmt: skip
def test_a_loop_with_a_break_ends_where_its_next_index_would_wrap(device, bounds):
    @tegula.jit
    def kernel(out, start, stop, step):
        trips = 0
        for _ in range(start, stop, step):
            trips += 1
            if trips == 100:
                break
        tl.store(out, trips)

    out = blank(device, 1, dtype=torch.int32)
    kernel[(1,)](out, *bounds)
    assert out.item() == len(range(*bounds))


Window = collections.namedtuple("Window", "start size")


def test_calls_defaults_recursion_and_named_tuples(device):
    @tegula.jit
    def power(x, n: tl.constexpr = 3, *extra, scale=1):
        if n == 0:
            return scale + sum(extra)
        return x * power(x, n - 1, *extra, scale=scale)

    @tegula.jit
    def halvings(n):
        count = 0
        while tl.condition(n > 1, disable_licm=True):
            n, count = n // 2, count + 1
        return count

    @tegula.jit
    def kernel(x):
        window = Window(start=x, size=2)
        for _ in range(3):
            window = Window(window.start + window.size, window.size * 2)
        return power(x), power(x, 2, 4, 5, scale=x), window.start, halvings(40)

    x = torch.arange(9).int()
    check(device, kernel, [x], [x**3, x * x * (x + 9), x + 14, torch.tensor(5).int()])
