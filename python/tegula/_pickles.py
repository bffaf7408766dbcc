"""Keeps the names that pickles hold valid while the code behind them moves."""

from __future__ import annotations

import sys

# Private modules that pickles of version 0.1 name, and a module that has those names now.
_MOVED = {"tegula.runtime._config": "tegula"}


def install() -> None:
    for old, new in _MOVED.items():
        sys.modules[old] = sys.modules[new]
