"""Each name here is an `Any` that mypy and pyright allow both as a function and as a type."""

from typing import Any

def __getattr__(name: str) -> Any: ...
