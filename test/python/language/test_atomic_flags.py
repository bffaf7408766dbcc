"""`atomic_load`, `atomic_store` and `atomic_poll`."""

import pytest
import torch
from tile_checks import name, same, whole

import tegula
import tegula.language as tl


@tegula.jit
def copy(source, target, LOAD: tl.constexpr, STORE: tl.constexpr):
    i = tl.arange(0, 12)
    tl.atomic_store(target + i, tl.atomic_load(source + i, i < 10, LOAD), i < 10, STORE, "sys")


@pytest.mark.parametrize(
    ("dtype", "sem"),
    [(torch.bool, None), (torch.bfloat16, None), (torch.float64, None), (torch.int32, "relaxed")],
    ids=name,
)
def test_load_and_store(device, dtype, sem):
    values, before = whole(12, dtype=dtype), whole(12, dtype=dtype, seed=1)
    source, target = values.to(device, copy=True), before.to(device, copy=True)
    copy[(1,)](source, target, sem, sem)
    same(target, torch.cat([values[:10], before[10:]]))
    same(source, values)


def test_programs_pass_a_message(device, monkeypatch):
    @tegula.jit
    def chain(rows, flags):
        me, i = tl.program_id(0), tl.arange(0, 64)
        if me > 0:
            tl.atomic_poll(flags + me - 1, 1)
            tl.store(rows + me * 64 + i, tl.load(rows + me * 64 - 1 - i) + 1)
        tl.atomic_store(flags + me, 1)

    monkeypatch.setenv("TEGULA_CHECK", "compiler,races")
    rows = torch.arange(64.0, device=device).repeat(3, 1)
    chain[(3,)](rows, torch.zeros(3, dtype=torch.int32, device=device))
    same(rows[2], torch.arange(64.0) + 2)


def test_poll_gives_up_on_some(device):
    @tegula.jit
    def kernel(flags, out):
        i = tl.arange(0, 3)
        tl.store(out + i, tl.atomic_poll(flags + i, 7, timeout_ns=1000))

    out = torch.zeros(3, dtype=torch.bool, device=device)
    kernel[(1,)](torch.tensor([7, 0, 7], device=device), out)
    assert out.tolist() == [True, False, True]


def test_orderings_that_do_not_apply():
    with pytest.raises(tegula.CompilationError, match="atomic_load takes sem='acquire' or"):
        copy.warmup(tl.int32, tl.int32, "release", None)
    with pytest.raises(tegula.CompilationError, match="atomic_store takes sem='release' or"):
        copy.warmup(tl.int32, tl.int32, None, "acq_rel")
