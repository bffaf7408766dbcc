"""One candidate of an autotuned kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _frontend

_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")


class Config:
    """Values for some of a kernel's constexprs (`kwargs`), and launch options.

    `pre_hook` is called before each trial and each launch with this config. It gets one dict of
    the arguments and the config's values.
    """

    @_frontend.suggests_keywords
    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], Any] | None = None,
        ir_override: str | None = None,
    ) -> None:
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_ctas = num_ctas
        self.num_stages = num_stages
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def all_kwargs(self) -> dict[str, Any]:
        """Returns the keyword arguments that the config adds to a launch."""
        options = {name: getattr(self, name) for name in _OPTIONS}
        return {**self.kwargs, **{k: v for k, v in options.items() if v is not None}}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        options = (f"{name}={getattr(self, name)!r}" for name in _OPTIONS if getattr(self, name))
        return f"Config({self.kwargs!r}, {', '.join(options)})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Config):
            return NotImplemented
        return (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        values = self.all_kwargs().items()
        return hash(frozenset(item for item in values if isinstance(item[1], int | str)))
