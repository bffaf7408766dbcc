"""A bounded store of bytes on disk that any number of processes may share.

An entry is written under a temporary name and then renamed, so a reader sees all of it or none,
without locks. Readers check what they get. Entries are spread over shards, and each shard keeps to
its part of the size limit, so that a write never has to look at the whole cache.

Entries are code that will run, so only their user may read or write them.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import stat
import threading

from . import _diagnostics

_SHARDS = 32
_DEFAULT_MEGABYTES = 1024
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.\w+(\.\d+-\d+\.tmp)?")

_unwritable: set[str] = set()


def _default_folder() -> str:
    home = os.path.expanduser(os.environ.get("XDG_CACHE_HOME", ""))
    return os.path.join(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "tegula")


def folder() -> str:
    return os.path.expanduser(os.environ.get("TEGULA_CACHE_DIR", "")) or _default_folder()


def _make_private_folder(path: str) -> None:
    """`os.makedirs` would give its mode to the last folder only."""
    if path and not os.path.isdir(path):
        _make_private_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def _is_trusted(status: os.stat_result) -> bool:
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (os.geteuid(), 0) and not is_shared


def _shard_limit() -> float:
    text = os.environ.get("TEGULA_CACHE_MB")
    try:
        return float(text or _DEFAULT_MEGABYTES) * 2**20 / _SHARDS
    except ValueError:
        raise ValueError(f"TEGULA_CACHE_MB is {text!r}, and must be a number") from None


def _path(key: str, kind: str) -> str:
    return os.path.join(folder(), f"{int(key[:2], 16) % _SHARDS:02}", f"{key}.{kind}")


def read(key: str, kind: str) -> bytes | None:
    """Returns the entry for `key`, a SHA-256 in hex, if there is one."""
    path = _path(key, kind)
    try:
        with open(path, "rb") as file:
            if not _is_trusted(os.fstat(file.fileno())):
                return None
            data = file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # The entries used longest ago go first.
    return data


def write(key: str, kind: str, data: bytes) -> None:
    path, limit = _path(key, kind), _shard_limit()
    if len(data) > limit:
        return
    try:
        write_atomically(path, data)
        _trim(os.path.dirname(path), limit)
    except OSError as error:
        if folder() not in _unwritable:
            _unwritable.add(folder())
            _diagnostics.warn(
                f"cannot write to the cache {folder()} ({error.strerror}), so each process will "
                "compile its kernels again. Set TEGULA_CACHE_DIR to a writable folder."
            )


def write_atomically(path: str, data: bytes) -> None:
    _make_private_folder(os.path.dirname(path))
    if folder() == _default_folder():  # A folder that the user named keeps its mode.
        with contextlib.suppress(OSError):
            os.chmod(folder(), 0o700)
    # Process ids repeat between the containers that share a folder.
    temporary = f"{path}.{threading.get_native_id()}-{int(os.urandom(4).hex(), 16)}.tmp"
    try:
        with open(temporary, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        raise


def _trim(shard: str, limit: float) -> None:
    """Removes the oldest files, which in time include those of killed writers."""
    files = []
    with os.scandir(shard) as entries:
        for entry in entries:
            if _OWN_FILE.fullmatch(entry.name):
                with contextlib.suppress(FileNotFoundError):
                    status = entry.stat()
                    files.append((status.st_mtime_ns, status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > limit:
            with contextlib.suppress(OSError):
                os.remove(path)
