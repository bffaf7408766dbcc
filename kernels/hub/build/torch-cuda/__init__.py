"""tegula's TriMul for Hugging Face's `kernels` library. The code is in the tegula package."""

try:
    from tegula_kernels import (
        layers,
        triangle_multiplicative_update,
        triangle_multiplicative_update_with_residual,
    )
except ModuleNotFoundError as error:
    # metadata.json cannot ask for it: `python-depends` takes only names that the library lists.
    raise ImportError("this kernel needs the package tegula, which is not installed") from error

__all__ = [
    "layers",
    "triangle_multiplicative_update",
    "triangle_multiplicative_update_with_residual",
]
