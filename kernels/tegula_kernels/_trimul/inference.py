"""The first two stages where nothing but the contraction reads the planes, in any layout."""

from torch import Tensor

from .contract import multiply
from .layouts import gains_from_transposing, new_passing_planes
from .operands import Numerics, Weights
from .project import project


def passing_product(
    pair: Tensor,
    mask: Tensor | None,
    weights: Weights,
    numerics: Numerics,
    outgoing: bool,
    rstd: Tensor | None,
) -> Tensor:
    """Returns the product of a whole pair tensor, and fills any `rstd`."""
    channels = len(weights.value_in.weight)
    turns = outgoing and rstd is None and gains_from_transposing(pair, channels, numerics.dtype)
    planes = project(pair, mask, *weights[:3], numerics, new_passing_planes, rstd, turns)
    product, outgoing = planes.new_empty(channels // 2, *planes.shape[1:]), outgoing and not turns
    # The operands have no further use, so L2 had better keep the last results for the next stage.
    multiply(planes, not outgoing, planes, outgoing, product, numerics.precision, "evict_last")
    return product
