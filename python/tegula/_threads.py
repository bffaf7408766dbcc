"""Locks that survive a fork. Only the forking thread lives on, so no other can release one."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


class Lock:
    """A reentrant lock. A child process and a pickled copy find it free of other threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _free_locks() -> None:
    for each in _locks:
        if each._lock.acquire(blocking=False):
            each._lock.release()
        else:
            each._lock = threading.RLock()


os.register_at_fork(after_in_child=_free_locks)


class cached_property(functools.cached_property[_T]):
    """Python's, without the lock that all instances share before Python 3.12."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        super().__init__(compute)
        self.lock = contextlib.nullcontext()


def without_caches(instance: object) -> dict[str, Any]:
    """Returns an object's attributes, less the values of its cached properties."""
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(type(instance), name, None), functools.cached_property)
    }
