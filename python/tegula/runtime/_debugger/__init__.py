"""The Python side of a simulated kernel's probes: `print`, `breakpoint()` and the NaN check.

It needs NumPy, and is imported only for a kernel that has probes.
"""

from ._session import simulate_with_probes

__all__ = ["simulate_with_probes"]
