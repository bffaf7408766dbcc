"""The namespace `torch.ops.tegula_kernels`, and the test for when a call must go through it.

Each operation has a public operator with its function's arguments. That one is a composite: it
checks them, reads the autocast state, and calls a private operator that has a fake and a gradient.
Exported programs name both kinds, so a schema may only gain arguments that have defaults.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .derivatives import has_tangent, is_in_torch_func, needs_backward

_library: Any = torch.library.Library("tegula_kernels", "DEF")  # type: ignore[no-untyped-call]
_active_modes = torch._C._len_torch_dispatch_stack
_jit_trace = torch._C._get_tracing_state


def is_traced(tensor: object) -> bool:
    """Whether anything watches the dispatcher. If not, going through it would only cost time."""
    if is_dynamo_compiling() or _active_modes() or _jit_trace():
        return True
    return type(tensor) is not Tensor and isinstance(tensor, Tensor)


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function` in a form at which Dynamo ends its graph."""
    disable: Any = torch.compiler.disable
    return disable(function) if is_dynamo_compiling() else function


def opaque(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hides a call of an autograd function from Dynamo, which would drop its `jvp` and `vmap`."""
    if is_dynamo_compiling() and is_in_torch_func():
        # A graph cannot end inside a transform, so the call goes into it whole.
        return torch._dynamo.nonstrict_trace(function)
    return untraced(function)


def define(schema: str, run: Callable[..., Any], fake: Callable[..., Any] | None = None) -> Any:
    """Returns a new operator. Without `fake`, tracers follow `run` to the operators it calls."""
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.tegula_kernels, name).default
    if fake is None:
        _library.impl(name, run, "CompositeImplicitAutograd")
    else:
        _library.impl(name, run, "CompositeExplicitAutograd")
        torch.library.register_fake(operator, fake, lib=_library)
    return operator


def differentiate(operator: Any, function: Any) -> None:
    """Gives an operator the derivatives of an autograd function, whose forward may call it.

    Unlike `torch.library.register_autograd`, this does not drop tangents.
    """

    def run(*arguments: Any) -> Any:
        if is_in_torch_func():
            raise NotImplementedError(f"{operator} does not support the transforms of torch.func")
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        if needs_backward(tensors) or has_tangent(tensors):
            return function.apply(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    _library.impl(operator, run, "Autograd")
