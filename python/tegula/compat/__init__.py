"""Running code that was written for Triton, without editing it."""

from . import _runtime as _runtime
from ._redirect import redirect

__all__ = ["redirect"]
