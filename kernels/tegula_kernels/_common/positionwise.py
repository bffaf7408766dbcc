"""The host's side of an operation that treats each position alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .agreement import Report
from .checks import all_dense, check_input, dense
from .derivatives import Tensors, is_transformed, needs_backward, refuse_transforms
from .operation import Operation, new_gradients
from .ranks import check_together, is_dtensor, local_arguments, placed_like, sum_over_ranks

MAX_WIDTH = 512
# Kernels count positions in 32 bits, and a tile may reach past the last.
_MAX_POSITIONS = 2**31 - 2**16


class Settings(NamedTuple):
    """What a call consists of besides its tensors."""

    dtype: torch.dtype
    """The type of the operands of dots."""
    precision: str
    """The `input_precision` of dots in fp32."""
    eps: float
    adds_input: bool = False
    """Whether the input is the residual too. The argument `residual` then counts as absent."""


def check_rows(name: str, x: Tensor, axes: Sequence[str]) -> None:
    """Checks an input whose last axes have these names, and end with the channels."""
    check_input(name, x)
    shape = x.shape
    if len(shape) < len(axes):
        raise ValueError(f"{name} must have shape [..., {', '.join(axes)}], but has {list(shape)}")
    if shape[-1] % 8 != 0 or not 0 < shape[-1] <= MAX_WIDTH:
        raise ValueError(
            f"the last dimension of {name} must be a multiple of 8 up to {MAX_WIDTH}, "
            f"but is {shape[-1]}"
        )


def count_positions(name: str, x: Tensor) -> int:
    if (count := math.prod(x.shape[:-1])) > _MAX_POSITIONS:
        raise ValueError(f"{name} must have at most {_MAX_POSITIONS} positions, but has {count}")
    return count


class Positionwise(Operation):
    def __init__(
        self,
        name: str,
        banded: Sequence[str],
        parameters: Sequence[str],
        new_result: Callable[[Tensors, Settings], Tensor],
        forward: Callable[[Tensors, Settings, Tensor], None],
        backward: Callable[[Tensor, Tensors, Settings, Sequence[bool]], Tensors],
    ) -> None:
        """A call's tensors are the `banded` ones, the input first, and then the parameters.

        `forward` fills the result. `backward` takes its gradient and which gradients are needed,
        and never sees the tensor named "residual". Neither sees an empty input.
        """
        self.banded = banded
        self._new_result, self._fill, self._gradients = new_result, forward, backward
        forwards = self._compute, lambda tensors, settings, keep: [new_result(tensors, settings)]
        backwards = self._compute_gradients, new_gradients
        super().__init__(name, (*banded, *parameters), Settings, forwards, backwards, False)

    def run_in_parallel(
        self,
        given: Tensors,
        group: Any,
        check: Callable[[Tensors], tuple[Tensors, Settings]],
        rows_axis: int = -3,
    ) -> Tensor:
        """No position needs another, so the ranks share only their parameters' gradients."""
        x = given[0]
        if is_dtensor(x):
            named = dict(zip(self.names, given, strict=True))
            given, group = local_arguments(named, self.banded, group)

        def checked() -> tuple[tuple[Tensors, Settings], Report]:
            if is_transformed():
                refuse_transforms(self.name, given)
            call = check(given)
            return call, {"shared": self._shared(*call)}

        (tensors, settings), _ = check_together(given[0], group, checked)
        band: Tensor = self.run(tensors, settings, group)[0]
        return placed_like(x, band, rows_axis) if is_dtensor(x) else band

    def _shared(self, tensors: Tensors, settings: Settings) -> dict[str, Any]:
        parameters = list(zip(self.names, tensors, strict=True))[len(self.banded) :]
        return {
            "the operation": self.name,
            "dtype": str(settings.dtype),
            "precision": settings.precision,
            "eps": settings.eps,
            "the device type": tensors[0].device.type,
            **{f"the shape of {n}": None if t is None else list(t.shape) for n, t in parameters},
            "which parameters need gradients": [n for n, t in parameters if needs_backward([t])],
        }

    def _compute(
        self, tensors: Tensors, settings: Settings, keep: bool, group: Any = None
    ) -> list[Tensor]:
        out = self._new_result(tensors, settings)
        if out.numel() != 0:
            self._fill(all_dense(tensors), settings, out)
        return [out]

    def _compute_gradients(
        self,
        d_out: Tensor,
        kept: Tensors,
        tensors: Tensors,
        settings: Settings,
        needs: Sequence[bool],
        group: Any = None,
    ) -> Tensors:
        if d_out.numel() == 0:
            gradients: Tensors = [t if t is None else t.new_zeros(t.shape) for t in tensors]
        else:
            gradients = self._gradients(dense(d_out), all_dense(tensors), settings, needs)
        gradients = [d if need else None for d, need in zip(gradients, needs, strict=True)]
        if group is not None:
            sum_over_ranks(gradients[len(self.banded) :], group)
        return gradients
