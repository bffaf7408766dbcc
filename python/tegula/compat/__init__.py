"""Running code that was written for Triton, without editing it."""

from ._redirect import redirect

__all__ = ["redirect"]
