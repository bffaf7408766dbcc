"""Triton's file cache interface, for libraries that keep their own files with it.

tegula's compiled kernels do not pass through this class.
"""

from __future__ import annotations

import os
from typing import Any

from ..compiler import _disk_cache

__all__ = ["FileCacheManager", "default_cache_dir", "get_cache_manager"]


def default_cache_dir() -> str:
    return _disk_cache.folder()


class FileCacheManager:
    """A folder of files that belong to one key."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = os.path.join(default_cache_dir(), "files", key)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        """Returns the file's path, if it exists."""
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        """Stores bytes, or anything else as text, and returns the path."""
        path = self._make_path(filename)
        _disk_cache.write_atomically(path, data if isinstance(data, bytes) else str(data).encode())
        return path


def get_cache_manager(key: str) -> FileCacheManager:
    return FileCacheManager(key)
