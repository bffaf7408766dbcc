"""The autograd functions and private operators of an operation, from its forward and backward.

To a tracer each direction is one opaque call, so no length reaches a guard.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from .derivatives import Tensors, first_derivative, needs_backward
from .library import define, differentiate
from .precision import torch_precision
from .replay import Replayed

_SCHEMA_TYPES = {bool: "bool", float: "float", str: "str", torch.dtype: "ScalarType"}


def new_gradients(tensors: Tensors, plan: Any) -> Tensors:
    """The fake of a backward whose gradients are all contiguous."""
    return [None if t is None else t.new_empty(t.shape) for t in tensors]


class Operation:
    def __init__(
        self,
        name: str,
        names: Sequence[str],
        plan_type: Any,
        forwards: tuple[Callable[..., list[Tensor]], Callable[..., list[Tensor]]],
        backwards: tuple[Callable[..., Tensors], Callable[..., Tensors]],
        keeps_result: bool,
    ) -> None:
        """A call consists of tensors with these names, and a named tuple with a `precision`.

        `forward(tensors, plan, keep, *context)` returns the result, then tensors without gradient,
        among them what the backward needs if `keep`. `backward(d_out, kept, tensors, plan, needs,
        *context)` gets those in a list that it may empty, and never sees the tensor "residual".
        Each comes with a fake that only allocates, of which the backward's takes `tensors, plan`.
        A call without a context is replayed.
        """
        self.name, self.names, self._plan_type = name, names, plan_type
        (self._forward, fake_forward), (self._backward, fake_backward) = forwards, backwards
        self.replays = Replayed(self._forward), Replayed(self._backward_of_list)
        self._first_kept = 0 if keeps_result else 1
        fields = [f"{_SCHEMA_TYPES[t]} {field}" for field, t in plan_type.__annotations__.items()]
        self.schema = ", ".join([*(f"Tensor? {each}" for each in names), *fields])
        self._forward_operator = define(
            f"_{name}_forward(bool keep, {self.schema}) -> Tensor[]",
            lambda keep, *arguments: [*self.forward(*self.split(arguments), keep)],
            lambda keep, *arguments: fake_forward(*self.split(arguments), keep),
        )
        self._backward_operator = define(
            f"_{name}_backward(Tensor d_out, Tensor[] kept, bool[] needs, {self.schema})"
            " -> Tensor[]",
            lambda d_out, kept, needs, *arguments: [
                *compress(self.backward(d_out, list(kept), *self.split(arguments), needs), needs)
            ],
            lambda d_out, kept, needs, *arguments: [
                *compress(fake_backward(*self.split(arguments)), needs)
            ],
        )
        differentiate(self._forward_operator, self._traced_function())

    def split(self, arguments: Sequence[Any]) -> tuple[Tensors, Any]:
        """Takes apart the arguments that `schema` describes."""
        plan = self._plan_type(*arguments[len(self.names) :])
        plan = plan if plan.precision else plan._replace(precision=torch_precision())
        return arguments[: len(self.names)], plan

    def forward(self, tensors: Tensors, plan: Any, keep: bool, *context: Any) -> Tensors:
        if context:  # It talks to other ranks.
            return self._forward(tensors, plan, keep, *context)
        return self.replays[0]([*tensors], plan, keep)

    def backward(
        self,
        d_out: Tensor,
        kept: list[Any],
        tensors: Tensors,
        plan: Any,
        needs: Sequence[bool],
        *context: Any,
    ) -> Tensors:
        if context:
            return self._backward(d_out, kept, tensors, plan, needs, *context)
        kept[:0] = d_out, *tensors
        return self.replays[1](kept, plan, *needs)

    def _backward_of_list(self, given: list[Any], plan: Any, *needs: bool) -> Tensors:
        d_out, *tensors = given[: 1 + len(needs)]
        del given[: 1 + len(needs)]
        return self._backward(d_out, given, tensors, plan, needs)

    def run(self, tensors: Tensors, plan: Any, *context: Any) -> Tensors:
        """A call that nothing traces."""
        if needs_backward(tensors):
            results: Tensors = _Eager.apply(self, plan, context, *tensors)  # type: ignore[no-untyped-call]
            return results
        return self.forward(tensors, plan, False, *context)

    def trace(self, tensors: Tensors, plan: Any) -> Tensors:
        results: Tensors = self._forward_operator(needs_backward(tensors), *tensors, *plan)
        return results

    def save(self, ctx: Any, tensors: Tensors, results: Tensors) -> tuple[Tensor, ...]:
        pairs = zip(self.names, tensors, strict=True)
        tensors = [None if name == "residual" else tensor for name, tensor in pairs]
        ctx.save_for_backward(*tensors, *results[self._first_kept :])
        ctx.mark_non_differentiable(*results[1:])
        ctx.set_materialize_grads(False)
        return tuple(results)

    def derive(
        self,
        d_out: Tensor | None,
        saved: list[Any],
        needs: Sequence[bool],
        compute: Callable[[list[Tensor], Tensors, list[bool]], Tensors],
    ) -> Tensors:
        """The residual's gradient is `d_out` itself, and `compute` gives the others."""
        if d_out is None:
            return [None] * len(needs)
        others = [need and name != "residual" for name, need in zip(self.names, needs, strict=True)]

        def run() -> Tensors:
            tensors = saved[: len(needs)]
            del saved[: len(needs)]
            return compute(saved, tensors, others)

        gradients = first_derivative(self.name, run, d_out, saved) if any(others) else others
        return [
            d if is_other else d_out if need else None
            for d, is_other, need in zip(gradients, others, needs, strict=True)
        ]

    def _traced_function(self) -> type[torch.autograd.Function]:
        count = len(self.names)

        class Traced(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, keep: bool, *arguments: Any) -> tuple[Tensor, ...]:
                ctx.has_kept, ctx.plan = keep, arguments[count:]
                return self.save(ctx, arguments[:count], self._forward_operator(keep, *arguments))

            @staticmethod
            def backward(ctx: Any, d_out: Tensor | None, *unused: None) -> tuple[Any, ...]:
                def compute(kept: Tensors, tensors: Tensors, needs: list[bool]) -> Tensors:
                    if not ctx.has_kept:  # The graph was traced for inference.
                        kept = self._forward_operator(True, *tensors, *ctx.plan)[self._first_kept :]
                    found = iter(self._backward_operator(d_out, kept, needs, *tensors, *ctx.plan))
                    return [next(found) if need else None for need in needs]

                needs = ctx.needs_input_grad[1 : 1 + count]
                gradients = self.derive(d_out, list(ctx.saved_tensors), needs, compute)
                return None, *gradients, *[None] * len(ctx.plan)

            @staticmethod
            def jvp(ctx: Any, *tangents: Tensor | None) -> None:
                raise NotImplementedError(f"{self.name} has no forward-mode derivative")

        return Traced


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operation: Operation, plan: Any, context: Any, *tensors: Tensor | None
    ) -> tuple[Tensor, ...]:
        ctx.call = operation, plan, context
        results = operation.forward(tensors, plan, True, *context)
        ctx.result_form = (results[0].shape, results[0].dtype) if context else None
        return operation.save(ctx, tensors, results)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
        operation, plan, context = ctx.call
        saved = list(ctx.saved_tensors)
        ctx.maybe_clear_saved_tensors()  # Each is then freed after its last use.
        if d_out is None and context:  # The other ranks wait for this one's terms of their sums.
            shape, dtype = ctx.result_form
            d_out = saved[0].new_zeros(shape, dtype=dtype)

        def compute(kept: list[Tensor], tensors: Tensors, needs: list[bool]) -> Tensors:
            gradients: Tensors = operation.backward(d_out, kept, tensors, plan, needs, *context)
            return gradients

        return None, None, None, *operation.derive(d_out, saved, ctx.needs_input_grad[3:], compute)
