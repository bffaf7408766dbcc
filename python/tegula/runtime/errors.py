"""The exceptions that Triton keeps in `triton.runtime.errors`."""

from ..errors import AutotunerError, OutOfResources

__all__ = ["AutotunerError", "OutOfResources"]
