"""Stand-ins for the parts of Triton that tegula lacks. They can be imported, but not used."""

from __future__ import annotations

import functools
from typing import Any, NoReturn


class NotProvided(NotImplementedError, AttributeError):
    """Being an AttributeError too, it lets `hasattr` find out what works."""

    def __init__(self, name: str) -> None:
        super().__init__(f"tegula does not provide {name}")


class _Missing(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotProvided(cls._name)

    def __getattr__(cls, name: str) -> Any:
        raise NotProvided(f"{cls._name}.{name}")


@functools.cache
def missing(name: str) -> Any:
    """Returns a class, so that it also serves as a base, in annotations and for `isinstance`."""
    return _Missing(name.rpartition(".")[2], (), {"_name": name})
