"""What the simulator tells the author of a faulty kernel, and what it lets run."""

import linecache
import mmap
import signal

import numpy as np
import pytest
from thread_code import aligned

import tegula
import tegula.language as tl


def fault(launch, *arguments, **options):
    """The error of a launch, and the source line that it blames."""
    with pytest.raises(tegula.KernelError) as caught:
        launch(*arguments, **options)
    where = caught.value.locations[-1]
    return caught.value, linecache.getline(where.file, where.line).strip()


@tegula.jit
def copy(source, out, shift, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + offsets + shift)
    tl.store(out + offsets, values)


def test_load_past_the_end():
    source, out = np.ones(100, np.float32), np.zeros(128, np.float32)
    error, line = fault(copy[(2,)], source, out, 0, 64)
    assert (error.kind, error.argument, error.offset) == ("out-of-bounds", "source", 400)
    assert error.program_id == (1, 0, 0)
    assert line.startswith("values = tl.load")
    assert "'source'" in str(error)


def test_load_before_the_start():
    error, _ = fault(copy[(1,)], np.ones(64, np.float32), np.zeros(64, np.float32), -3, 64)
    assert (error.kind, error.offset) == ("out-of-bounds", -12)
    assert "wrapped" not in str(error)


def test_a_bad_store_is_not_made():
    memory = bytearray(256)
    out = np.frombuffer(memoryview(memory)[:128], np.float32)
    error, line = fault(copy[(1,)], np.ones(64, np.float32), out, 0, 64)
    assert (error.argument, line) == ("out", "tl.store(out + offsets, values)")
    assert not any(memory[128:])


def test_a_view_may_reach_its_whole_storage():
    source, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    copy[(1,)](source[8:16], out, -8, 64)
    np.testing.assert_array_equal(out, source)


def test_wrapped_offset():
    @tegula.jit
    def last_row(x, out, row, stride):
        tl.store(out, tl.load(x + row * stride))

    x = np.frombuffer(
        mmap.mmap(-1, 2**31 + 2**20), np.int8
    )  # Never touched, so it takes no memory.
    error, _ = fault(last_row[(1,)], x, np.zeros(1, np.int8), 2**16 + 1, 2**15)
    assert "a 32-bit offset has wrapped" in str(error)


def test_misaligned_access():
    @tegula.jit
    def reinterpret(x, out, shift):
        tl.store(out, tl.load((x + shift).to(tl.pointer_type(tl.int32))))

    error, _ = fault(reinterpret[(1,)], np.zeros(16, np.int8), np.zeros(1, np.int32), 3)
    assert (error.kind, error.argument, error.offset) == ("misaligned", "x", 3)


@tegula.jit
def increment_through(table):
    pointer = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.int32))
    tl.store(pointer, tl.load(pointer) + 1)


def test_pointers_made_from_integers():
    @tegula.jit
    def record(table, x):
        tl.store(table, (x + 1).to(tl.int64))

    x, other = np.zeros(2, np.int32), np.zeros(1, np.int32)
    table = np.array([0, other.ctypes.data])
    record[(1,)](table, x)
    assert table[0] == x.ctypes.data + 4
    increment_through[(2,)](table)
    assert (list(x), list(other)) == ([0, 1], [1])


def test_pointers_into_unmapped_or_read_only_memory():
    constant = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.int32)
    for address in [0, 64, -64, 2**62, constant.ctypes.data]:
        error, _ = fault(increment_through[(1,)], np.array([address]))
        assert error.kind == "unmapped"


def test_failed_assertion():
    @tegula.jit
    def checked(x):
        tl.device_assert(tl.load(x + tl.program_id(0)) < 2, "100% of %s")

    error, line = fault(checked[(3,)], np.arange(3), debug=True)
    assert (error.kind, error.program_id) == ("assertion", (2, 0, 0))
    assert "100% of %s" in error.message
    assert line.startswith("tl.device_assert")


@tegula.jit
def gather_runs(x, indices, out, count):
    offsets = tl.arange(0, 1024)
    rows = tl.max_contiguous(tl.multiple_of(tl.load(indices + offsets), 4), 4)
    values = tl.load(x + rows, mask=offsets < tl.multiple_of(count + 1, 4), other=-1.0)
    tl.store(out + offsets, values)


@pytest.mark.parametrize(("swapped", "count"), [(5, 1024), (None, 1022)])
def test_a_false_hint_on_a_load_is_a_warning(swapped, count):
    x, out = aligned(np.zeros((2, 1024), np.float32))
    indices = aligned(np.arange(1024, dtype=np.int32))
    if swapped:
        indices[swapped] = 0
    with pytest.warns(RuntimeWarning, match="false hint") as caught:
        gather_runs[(2,)](x, indices, out, count - 1)
    (warning,) = (each for each in caught if "hint" in str(each.message))
    assert f"offset {16 if swapped else 4080} of 'x'" in str(warning.message)
    assert "values = tl.load" in linecache.getline(warning.filename, warning.lineno)


@pytest.mark.filterwarnings("ignore:a false hint")
@pytest.mark.parametrize(("first", "kind"), [(1, "misaligned"), (1020, "out-of-bounds")])
def test_a_false_hint_that_makes_a_load_illegal(first, kind):
    x = aligned(np.zeros(1024, np.float32))
    x = np.frombuffer(memoryview(x)[:1022], np.float32)
    indices = aligned(np.full(1024, first, np.int32))
    error, _ = fault(gather_runs[(1,)], x, indices, np.zeros(1024, np.float32), 1023)
    assert error.kind == kind


def test_a_false_hint_on_a_store():
    @tegula.jit
    def scatter_runs(x, indices):
        rows = tl.load(indices + tl.arange(0, 1024))
        tl.store(x + tl.max_contiguous(tl.multiple_of(rows, 4), 4), 1.0)

    x, indices = aligned(np.zeros(1024, np.float32)), aligned(np.arange(1024, dtype=np.int32))
    indices[5] = 0
    error, _ = fault(scatter_runs[(1,)], x, indices)
    assert (error.kind, error.argument, error.offset) == ("false-hint", "x", 16)


def test_a_matmul_may_clamp_the_columns_that_it_hints():
    @tegula.jit
    def product(a, b, c, N):
        i, k = tl.arange(0, 64), tl.arange(0, 32)
        columns = tl.max_contiguous(tl.multiple_of(tl.where(i < N, i, 0), 64), 64)
        left = tl.load(a + i[:, None] * 32 + k)
        result = tl.dot(left, tl.load(b + k[:, None] * N + columns))
        tl.store(c + i[:, None] * N + i, result, mask=i < N)

    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 48)).astype(np.float16)
    a, b, c = aligned(a[:, :32]), aligned(b[:32]), aligned(np.zeros((64, 48), np.float32))
    with pytest.warns(RuntimeWarning, match="false hint"):
        product[(1,)](a, b, c, 48)
    np.testing.assert_array_equal(c, a @ b)


def test_hint_that_is_false_only_under_the_mask():
    x, out = aligned(np.tile(np.arange(1024, dtype=np.float32), (2, 1)))
    indices = aligned(np.arange(1024, dtype=np.int32))
    indices[1000:] = 7
    gather_runs[(1,)](x, indices, out, 999)
    np.testing.assert_array_equal(out, np.where(x < 1000, x, -1))


def test_false_assumption_about_an_atomic():
    @tegula.jit
    def add_ones(x, count):
        tl.assume(count % 4 == 0)
        offsets = tl.arange(0, 1024)
        tl.atomic_add(x + offsets, 1.0, mask=offsets < count)

    x = aligned(np.zeros(1024, np.float32))
    add_ones[(1,)](x, 1020)
    assert x.sum() == 1020
    error, line = fault(add_ones[(1,)], x, 1021)
    assert (error.kind, line[:13]) == ("false-hint", "tl.atomic_add")


def test_hints_are_checked_only_for_the_simulator():
    x, out = aligned(np.zeros((2, 1024), np.float32))
    compiled = gather_runs[(1,)](x, aligned(np.arange(1024, dtype=np.int32)), out, 999)
    assert "thread.expect" in compiled.asm["thread"]
    assert b"thread.expect" not in compiled._program.compile(last_stage=3).stage(3)


@tegula.jit
def wait_for(flag, value, HOW: tl.constexpr):
    if HOW == "atomic":
        while tl.atomic_add(flag, 0) < value:
            pass
    elif HOW == "volatile":
        while tl.load(flag, volatile=True) < value:
            pass
    elif HOW == "plain":
        while tl.load(flag) < value:
            pass
    elif HOW == "nested":
        seen = 0
        if value > 0:
            while seen < value:
                seen = tl.load(flag)
    else:
        tries = 0
        while tl.load(flag) < value:
            tries += 1
        tl.store(flag, tries)


@pytest.mark.parametrize("how", ["atomic", "volatile", "plain", "counted"])
def test_endless_spin(monkeypatch, how):
    monkeypatch.setenv("TEGULA_SPIN_LIMIT", "0.05")
    error, line = fault(wait_for[(3,)], np.zeros(1, np.int32), 2, how)
    assert error.kind == "spin"
    assert line.startswith("while")


@pytest.mark.parametrize("how", ["atomic", "volatile", "plain", "nested"])
def test_programs_that_wait_for_later_ones(monkeypatch, how):
    @tegula.jit
    def rotate(x, out, arrivals, HOW: tl.constexpr):
        program, count = tl.program_id(0), tl.num_programs(0)
        tl.store(x + program, program)
        tl.atomic_add(arrivals, 1)
        wait_for(arrivals, count, HOW)
        tl.store(out + program, tl.load(x + (program + 1) % count))

    for checks in ["compiler", "races"]:
        monkeypatch.setenv("TEGULA_CHECK", checks)
        x, out = np.zeros((2, 70), np.int32)
        rotate[(70,)](x, out, np.zeros(1, np.int32), how, num_warps=1)
        np.testing.assert_array_equal(out, np.roll(np.arange(70), -1))


@pytest.mark.parametrize("programs", [1, 8])
def test_a_signal_interrupts(programs):
    @tegula.jit
    def forever(x):
        value = tl.load(x)
        while value != 1:
            value += 2
        tl.store(x, value)

    forever[(1,)](np.ones(1, np.int32))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            forever[(programs,)](np.zeros(1, np.int32))
    finally:
        signal.signal(signal.SIGALRM, previous)


@tegula.jit
def accumulate(total, lock, HOW: tl.constexpr):
    pointers = total + tl.arange(0, 64)
    if HOW == "atomic":
        tl.atomic_add(pointers, 1, sem="relaxed")
    elif HOW == "nothing":
        tl.store(pointers, tl.load(pointers) + 1)
    else:
        while tl.atomic_cas(lock, 0, 1, sem=HOW) == 1:
            pass
        tl.store(pointers, tl.load(pointers) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0, sem=HOW)


@pytest.mark.parametrize("checks", ["compiler", "races"])
@pytest.mark.parametrize("how", ["atomic", "acq_rel"])
def test_atomics_and_locks_do_not_race(monkeypatch, checks, how):
    monkeypatch.setenv("TEGULA_CHECK", checks)
    total = np.zeros(64, np.int32)
    accumulate[(200,)](total, np.zeros(1, np.int32), how)
    assert (total == 200).all()


@pytest.mark.parametrize("how", ["nothing", "relaxed"])
def test_race_between_programs(monkeypatch, how):
    monkeypatch.setenv("TEGULA_CHECK", "races")
    error, _ = fault(accumulate[(2,)], np.zeros(64, np.int32), np.zeros(1, np.int32), how)
    assert (error.kind, error.argument, error.program_id) == ("race", "total", (1, 0, 0))
    assert "store of program (0, 0, 0)" in error.message


def test_the_last_program_may_reset_the_counters(monkeypatch):
    @tegula.jit
    def count(counters):
        tl.atomic_add(counters, 1)
        if tl.atomic_add(counters + 1, 1) == tl.num_programs(0) - 1:
            tl.store(counters + 1, -tl.load(counters))

    monkeypatch.setenv("TEGULA_CHECK", "races")
    counters = np.zeros(2, np.int32)
    count[(5,)](counters)
    assert list(counters) == [5, -5]
