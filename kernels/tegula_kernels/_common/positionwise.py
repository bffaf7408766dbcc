"""The host's side of an operation that treats each position alone.

From a forward and a backward on checked, dense tensors, `Operation` makes the autograd function,
the private operators and the call on several ranks.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .agreement import Report
from .checks import all_dense, check_input, dense
from .derivatives import (
    Tensors,
    first_derivative,
    is_transformed,
    needs_backward,
    refuse_transforms,
)
from .library import define, differentiate
from .precision import torch_precision
from .ranks import check_together, is_dtensor, local_arguments, placed_like, sum_over_ranks
from .replay import Replayed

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


SETTINGS_SCHEMA = "ScalarType dtype, str precision, float eps, bool adds_input"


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


class Operation:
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
        self.name, self.banded, self.names = name, banded, (*banded, *parameters)
        self._new_result, self._fill, self._gradients = new_result, forward, backward
        self.forward = Replayed(self._compute)
        self.backward = Replayed(self._compute_gradients)
        self._is_residual = [each == "residual" for each in self.names]
        self.schema = ", ".join([*(f"Tensor? {each}" for each in self.names), SETTINGS_SCHEMA])
        self.operator = define(
            f"_{name}_forward({self.schema}) -> Tensor",
            lambda *arguments: self._forward(*self.split(arguments)),
            lambda *arguments: new_result(*self.split(arguments)),
        )
        self._backward_operator = define(
            f"_{name}_backward(Tensor d_out, bool[] needs, {self.schema}) -> Tensor[]",
            lambda d_out, needs, *arguments: [
                d for d in self._backward(d_out, *self.split(arguments), needs) if d is not None
            ],
            lambda d_out, needs, *arguments: [
                t.new_empty(t.shape) for t, need in zip(arguments, needs, strict=False) if need
            ],
        )
        differentiate(self.operator, self._traced_function())

    def split(self, arguments: Sequence[Any]) -> tuple[Tensors, Settings]:
        """Takes apart the arguments that `schema` describes."""
        dtype, precision, *rest = arguments[len(self.names) :]
        return arguments[: len(self.names)], Settings(dtype, precision or torch_precision(), *rest)

    def run(self, tensors: Tensors, settings: Settings, group: Any = None) -> Tensor:
        """A call that nothing traces."""
        if needs_backward(tensors):
            out: Tensor = _Eager.apply(self, settings, group, *tensors)  # type: ignore[no-untyped-call]
            return out
        return self._forward(tensors, settings)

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
        band = self.run(tensors, settings, group)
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

    def _forward(self, tensors: Tensors, settings: Settings) -> Tensor:
        results: Tensors = self.forward([*tensors], settings)
        out: Tensor = results[0]
        return out

    def _backward(
        self, d_out: Tensor, tensors: Tensors, settings: Settings, needs: Sequence[bool]
    ) -> Tensors:
        return self.backward([d_out, *tensors], settings, *needs)

    def _compute(self, tensors: Tensors, settings: Settings) -> Tensors:
        out = self._new_result(tensors, settings)
        if out.numel() != 0:
            self._fill(all_dense(tensors), settings, out)
        return [out]

    def _compute_gradients(self, given: Tensors, settings: Settings, *needs: bool) -> Tensors:
        d_out, *tensors = given
        if d_out.numel() == 0:
            pairs = zip(tensors, needs, strict=True)
            return [t.new_zeros(t.shape) if need else None for t, need in pairs]
        gradients = self._gradients(dense(d_out), all_dense(tensors), settings, needs)
        return [d if need else None for d, need in zip(gradients, needs, strict=True)]

    def _save(self, ctx: Any, tensors: Tensors) -> None:
        pairs = zip(tensors, self._is_residual, strict=True)
        ctx.save_for_backward(*(None if is_residual else t for t, is_residual in pairs))

    def _derive(
        self,
        ctx: Any,
        d_out: Tensor,
        needs: Sequence[bool],
        compute: Callable[[Tensors, list[bool]], Tensors],
    ) -> Tensors:
        """The residual's gradient is `d_out` itself, and `compute` gives the others."""
        saved = ctx.saved_tensors
        pairs = list(zip(needs, self._is_residual, strict=True))
        others = [need and not is_residual for need, is_residual in pairs]
        gradients: Tensors = [None] * len(others)
        if any(others):
            gradients = first_derivative(self.name, lambda: compute(saved, others), d_out, saved)
        return [d_out if all(pair) else d for d, pair in zip(gradients, pairs, strict=True)]

    def _traced_function(self) -> type[torch.autograd.Function]:
        count = len(self.names)

        class Traced(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, *arguments: Any) -> Any:
                self._save(ctx, arguments[:count])
                ctx.settings = arguments[count:]
                return self.operator(*arguments)

            @staticmethod
            def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
                def compute(saved: Tensors, needs: list[bool]) -> Tensors:
                    computed = iter(self._backward_operator(d_out, needs, *saved, *ctx.settings))
                    return [next(computed) if need else None for need in needs]

                gradients = self._derive(ctx, d_out, ctx.needs_input_grad[:count], compute)
                return *gradients, *[None] * len(ctx.settings)

            @staticmethod
            def jvp(ctx: Any, *tangents: Tensor | None) -> None:
                raise NotImplementedError(f"{self.name} has no forward-mode derivative")

        return Traced


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operation: Operation, settings: Settings, group: Any, *tensors: Tensor | None
    ) -> Tensor:
        ctx.call = operation, settings, group
        operation._save(ctx, tensors)
        return operation._forward(tensors, settings)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        operation, settings, group = ctx.call

        def compute(saved: Tensors, needs: list[bool]) -> Tensors:
            gradients: Tensors = operation._backward(d_out, saved, settings, needs)
            if group is not None:
                sum_over_ranks(gradients[len(operation.banded) :], group)
            return gradients

        return None, None, None, *operation._derive(ctx, d_out, ctx.needs_input_grad[3:], compute)
