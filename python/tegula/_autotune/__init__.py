"""The decorators that choose some of a launch's arguments: `autotune` and `heuristics`."""

from ._autotuner import Autotuner, autotune
from ._config import Config
from ._heuristics import Heuristics, heuristics

__all__ = ["Autotuner", "Config", "Heuristics", "autotune", "heuristics"]
