"""The disk cache. A new JITFunction of the same function stands for a new process."""

import hashlib
import os
import signal
import stat
import warnings

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.compiler import _disk_cache

SHIFT = 0


def put(out, VALUE: tl.constexpr):
    tl.store(out, VALUE + SHIFT)


def launch(value, **options):
    out = np.zeros(1, np.int32)
    tegula.jit(put)[(1,)](out, value, **options)
    return out[0]


def entries(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_binary_is_reused_until_something_changes(compilations, monkeypatch):
    assert [launch(5), launch(5), len(compilations)] == [5, 5, 1]
    assert [launch(6), launch(5, num_warps=1), len(compilations)] == [6, 5, 3]
    monkeypatch.setitem(globals(), "SHIFT", 100)
    assert [launch(5), len(compilations)] == [105, 4]
    monkeypatch.setenv("TEGULA_TARGET", "sm_80")
    assert [launch(5), len(compilations)] == [105, 5]


def test_a_kernel_with_barriers_runs_from_the_cache(compilations):
    def total(x, out):
        tl.store(out, tl.sum(tl.load(x + tl.arange(0, 512))))

    for value in (1, 2):
        out = np.zeros(1, np.int32)
        tegula.jit(total)[(1,)](np.full(512, value, np.int32), out)
        assert (out[0], len(compilations)) == (512 * value, 1)


def test_the_back_end_is_part_of_the_key(compilations, monkeypatch, tmp_path):
    key = tegula.compiler_key()
    launch(5)
    assert tegula.compiler_key() == key
    (tmp_path / "libdevice.10.bc").touch()
    monkeypatch.setenv("TEGULA_LIBDEVICE", str(tmp_path / "libdevice.10.bc"))
    assert [launch(5), len(compilations)] == [5, 2]
    assert tegula.compiler_key() != key


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
    ],
    ids=["empty", "truncated", "flipped"],
)
def test_a_damaged_entry_is_compiled_again_and_repaired(compilations, tmp_path, damage):
    launch(5)
    (entry,) = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [launch(5), launch(5), len(compilations)] == [5, 5, 2]


def test_an_unwritable_folder_warns_once(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "cannot write")
        assert [launch(1), launch(2)] == [1, 2]
    assert ["TEGULA_CACHE_DIR" in str(warning.message) for warning in caught] == [True]


def test_the_size_is_bounded_and_used_entries_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TEGULA_CACHE_MB", "1")
    keys = [hashlib.sha256(bytes(n)).hexdigest() for n in range(400)]
    _disk_cache.write(keys[0], "kernel", bytes(8000))
    (favourite,) = entries(tmp_path)
    (stranger := favourite.with_name("notes.txt")).write_text("not tegula's")
    os.utime(stranger, (0, 0))
    for key in keys[1:]:
        assert _disk_cache.read(keys[0], "kernel")
        _disk_cache.write(key, "kernel", bytes(8000))
    assert 2**19 < sum(path.stat().st_size for path in entries(tmp_path)) <= 2**20
    assert stranger.exists()


SCRIPT = """
    import os, signal, sys
    import numpy as np, tegula, tegula.language as tl

    @tegula.jit
    def put(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    if "die" in sys.argv:
        def replace(temporary, path):
            os.truncate(temporary, 100)
            os.kill(os.getpid(), signal.SIGKILL)
        os.replace = replace
    if "warm" in sys.argv:
        tegula._core.compile = None
    out = np.zeros(3, np.int32)
    for value in range(3):
        put[(1,)](out[value:], value + 1)
    print(*out)
"""


def test_processes_share_a_cache_and_survive_a_killed_writer(start_python, run_python, tmp_path):
    cache = {"TEGULA_CACHE_DIR": str(tmp_path / "cache")}
    killed = start_python(SCRIPT, "die", **cache)
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    processes = [start_python(SCRIPT, **cache) for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == ["1 2 3\n"] * 3
    assert run_python(SCRIPT, "warm", **cache) == "1 2 3\n"


def test_the_cache_is_private_to_its_user(compilations, monkeypatch, tmp_path):
    monkeypatch.delenv("TEGULA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    mask = os.umask(0)
    try:
        launch(1)
        (tmp_path / "cache/tegula").chmod(0o775)  # As version 0.1 left it.
        launch(2)
    finally:
        os.umask(mask)
    paths = [tmp_path / "cache", *(tmp_path / "cache").rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


def test_an_entry_that_others_can_write_is_not_run(compilations, tmp_path):
    launch(5)
    (entry,) = entries(tmp_path)
    entry.chmod(0o666)
    assert [launch(5), launch(5), len(compilations)] == [5, 5, 2]


@pytest.mark.parametrize("variable", ["TEGULA_CACHE_DIR", "XDG_CACHE_HOME"])
def test_a_tilde_is_the_home_folder(variable, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("TEGULA_CACHE_DIR")
    monkeypatch.setenv(variable, "~/cache")
    launch(5)
    assert ([path.name for path in tmp_path.iterdir()], len(entries(tmp_path))) == (["cache"], 1)


@pytest.mark.parametrize("script", [None, "", "#!/bin/sh\nkill -9 $$\n"])
def test_a_failure_to_run_ptxas_is_reported_and_not_cached(
    script, compilations, monkeypatch, tmp_path
):
    if script is not None:
        (tmp_path / "ptxas").write_text(script)
        (tmp_path / "ptxas").chmod(0o700 if script else 0o600)
    monkeypatch.setenv("TEGULA_PTXAS", str(tmp_path / "ptxas"))
    kernel = tegula.jit(put)
    for _ in range(2):
        with pytest.raises((tegula.TegulaError, ValueError), match="ptxas"):
            kernel.warmup(tl.int32, 5, target="sm_80")
    assert not entries(tmp_path)
