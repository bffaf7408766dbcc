"""A progress bar for tuning."""

from __future__ import annotations

import sys

_BAR_WIDTH = 24


class Progress:
    """A progress bar on standard error, if that is a terminal. It is erased at the end."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._visible = sys.stderr is not None and sys.stderr.isatty()

    def __enter__(self) -> Progress:
        self.advance(0)
        return self

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        bar = "#" * (_BAR_WIDTH * self._done // max(self._total, 1))
        self._draw(f"{self._title} [{bar:<{_BAR_WIDTH}}] {self._done}/{self._total}")

    def __exit__(self, *exception: object) -> None:
        self._draw("")

    def _draw(self, text: str) -> None:
        if self._visible:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
