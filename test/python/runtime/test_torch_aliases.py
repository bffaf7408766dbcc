"""A compiled launch sees the same views, aliases and storages as an eager one."""

import random

import pytest
import torch

import tegula
import tegula.language as tl

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fresh_dynamo")]


@tegula.jit
def bump(x, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + i) + 1)


@tegula.jit
def write_then_read(target, source, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(target + i, i + 100)
    tl.debug_barrier()
    tl.store(out + i, tl.load(source + i))


def assert_compiles_faithfully(program, backend, make_inputs, **options):
    eager, inputs = make_inputs(), make_inputs()
    want = program(*eager)
    got = torch.compile(program, backend=backend, fullgraph=True, **options)(*inputs)
    torch.testing.assert_close((got, inputs), (want, eager), rtol=0, atol=0)


def seen_through(pick):
    def program(x):
        y, out = x + 1, torch.empty_like(x[:8])
        write_then_read[(1,)](*pick(y), out, 8)
        return out, y

    return program


ALIASES = {
    "same": lambda y: (y, y),
    "copy": lambda y: (y, y.clone()),
    "written copy": lambda y: (y.clone(), y),
    "views": lambda y: (y[2:], y[4:]),
    "detached": lambda y: (y, y.detach()),
    "detached target": lambda y: (y[3:].detach(), y),
    "detached views": lambda y: (y[:8].detach(), y[4:].detach()),
    "other dtype": lambda y: (y.view(torch.float32), y[1:]),
    "other size": lambda y: (y[1:], y.view(torch.int16)),
    "other dtypes": lambda y: (y[:8].view(torch.float32), y[2:].view(torch.int16)),
    "past the views": lambda y: (y[:2], y[4:5]),
    "expanded": lambda y: (y[1].expand(3, 8), y[:1].expand(8)),
}


@pytest.mark.parametrize("pick", ALIASES.values(), ids=ALIASES)
def test_aliases(where, pick):
    inputs = lambda: [torch.arange(16, dtype=torch.int32, device=where)]  # noqa: E731
    assert_compiles_faithfully(seen_through(pick), "aot_eager", inputs)


def test_aliases_under_inductor(where):
    """One graph has them all, since Inductor takes long to build each."""
    programs = [seen_through(pick) for pick in ALIASES.values()]

    def program(x):
        return [each(x * (index + 1)) for index, each in enumerate(programs)]

    inputs = lambda: [torch.arange(16, dtype=torch.int32, device=where)]  # noqa: E731
    assert_compiles_faithfully(program, "inductor", inputs)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_the_storage_behind_a_view_and_its_other_dtypes(where, backend):
    def program(x):
        padded, bits, out = x * 2, x + 1, torch.empty_like(x)
        bump[(1,)](padded[:20], 32)
        write_then_read[(1,)](torch.empty_like(x), (padded + 1)[:20], out, 32)
        bump[(1,)](bits.view(torch.int32), 32)
        bump[(1,)](x.view(torch.int32), 32)
        return out, bits

    assert_compiles_faithfully(program, backend, lambda: [torch.arange(1.0, 33, device=where)])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_inputs_may_overlap_that_did_not_when_traced(where, backend):
    def program(target, source, out):
        write_then_read[(1,)](target, source, out, 8)

    compiled = torch.compile(program, backend=backend, fullgraph=True)
    compiled(*[torch.zeros(8, device=where) for _ in range(3)])
    x, out = torch.zeros(12, device=where), torch.zeros(8, device=where)
    compiled(x[:8], x[4:], out)
    assert out.tolist() == [104, 105, 106, 107, 0, 0, 0, 0]
    assert x.tolist() == [*range(100, 108), 0, 0, 0, 0]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_the_storage_behind_an_input(where, backend):
    x = torch.zeros(16, device=where)
    torch.compile(lambda x: bump[(1,)](x, 8), backend=backend, fullgraph=True)(x[4:6])
    assert x.tolist() == [0] * 4 + [1] * 8 + [0] * 4


def test_views_in_inference_mode(where):
    with torch.inference_mode():
        program = seen_through(ALIASES["past the views"])
        assert_compiles_faithfully(program, "aot_eager", lambda: [torch.zeros(16, device=where)])


@tegula.jit
def mix(target, source, target_step, source_step, trips, BLOCK: tl.constexpr):
    """One program, so that overlapping arguments have a defined result."""
    i = tl.arange(0, BLOCK)
    for trip in range(trips):
        value = tl.load(source + i * source_step).to(tl.int32)
        tl.debug_barrier()
        total = tl.load(target + i * target_step).to(tl.int32) * 3 + value + trip
        tl.debug_barrier()
        tl.store(target + i * target_step, total)
        tl.debug_barrier()


@tegula.jit
def count(counter, BLOCK: tl.constexpr, trips):
    tl.atomic_add(counter, BLOCK + trips)


VIEWS = [
    lambda t, start: t,
    lambda t, start: t.detach(),
    lambda t, start: t.clone(),
    lambda t, start: t[start:],
    lambda t, start: t[start : start + 1],
    lambda t, start: t[start::2],
    lambda t, start: t[start:].detach(),
    lambda t, start: t[start:].view(torch.int16),
    lambda t, start: t.view(torch.int16)[start:],
    lambda t, start: t.view(4, -1).t()[start:],
]


def random_program(rng):
    """Returns launches on random views of two inputs and of a tensor that the graph computes."""

    def tuned(kernel):
        configs = [tegula.Config({"BLOCK": b, "trips": t}) for b in (2, 4) for t in (1, 2)]
        rng.shuffle(configs)
        times = iter(rng.sample(range(3), 3))
        bench = lambda call, quantiles: call() or next(times)  # noqa: E731
        return tegula.autotune(configs[:3], [], do_bench=bench, cache_results=False)(kernel)

    def view(tensor):
        return tensor, rng.choice(VIEWS), rng.randrange(4)

    steps = []
    for _ in range(3):
        target = rng.randrange(3)
        source = rng.choice([target, target, rng.randrange(3)])
        steps.append(
            (tuned(mix), view(target), view(source), rng.randrange(1, 3), rng.randrange(3))
        )
    counter = tuned(count)

    def program(a, b):
        tensors = [a, b, a + b]
        for kernel, *views, target_step, source_step in steps:
            target, source = (make(tensors[index], start) for index, make, start in views)
            kernel[(1,)](target, source, target_step, source_step)
        counter[lambda meta: (meta["BLOCK"] * meta["trips"],)](tensors[2][-1:])
        return tensors[2]

    return program


@pytest.mark.parametrize("seed", range(6))
def test_random_launches_leave_the_same_memory(where, seed):
    backend = "inductor" if seed == 0 else "aot_eager"
    results = []
    for compiles in (False, True):
        program = random_program(random.Random(seed))  # Each tunes for itself.
        if compiles:
            program = torch.compile(program, backend=backend, fullgraph=True, dynamic=seed % 3 == 2)
        inputs = [torch.arange(k, k + 32, dtype=torch.int32, device=where) for k in (0, 50)]
        results.append((program(*inputs), inputs))
    torch.testing.assert_close(*results, rtol=0, atol=0)
