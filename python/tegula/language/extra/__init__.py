"""Functions that belong to one kind of GPU."""

from . import cuda, libdevice

__all__ = ["cuda", "libdevice"]
