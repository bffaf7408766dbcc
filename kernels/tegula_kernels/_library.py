"""The namespace `torch.ops.tegula_kernels`, and the test for when a call must go through it.

Each operation has a public operator with its function's arguments. That one is a composite: it
checks them, reads the autocast state, and calls a private operator that has a fake and a gradient.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

_library: Any = torch.library.Library("tegula_kernels", "DEF")  # type: ignore[no-untyped-call]
_active_modes = torch._C._len_torch_dispatch_stack
_jit_trace = torch._C._get_tracing_state


def is_traced(tensor: object) -> bool:
    """Whether anything watches the dispatcher. If not, going through it would only cost time."""
    if is_dynamo_compiling() or _active_modes() or _jit_trace():
        return True
    return type(tensor) is not Tensor and isinstance(tensor, Tensor)


def needs_backward(tensors: Iterable[Tensor | None]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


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
