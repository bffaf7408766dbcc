"""What `accelerate` knows of one kind of module."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._common.checks import FLOATS, autocast_dtype
from .._common.modules import has_global_hooks
from .._common.precision import dot_precision
from .parts import Attention, PairBias, Part, is_probe

# Wider rows of fp32 do not fit in registers. On an H100 at c = 256, TriMul and the transition were
# then faster than PyTorch only in inference with tf32.
_WIDEST_FP32 = 128

# These arguments only choose how the stock code gets its result, so a stand-in may leave them out.
_IMPLEMENTATION_CHOICES = frozenset({
    "_attn_chunk_size", "_inplace_chunk_size", "chunk_size", "chunk_size_tri_attn",
    "ckpt_chunk_size", "inplace_safe", "triangle_attention", "triangle_multiplicative",
    "use_cueq_triangle_kernels", "use_cuequiv_attn", "use_cuequiv_mul",
    "use_deepspeed_evo_attention", "use_kernels", "use_lma", "use_triton_triangle_kernels",
})  # fmt: skip


class Adapter(NamedTuple):
    package: str | None
    """None if the class's name says enough, so that a copy of the model's code counts too."""
    class_name: str
    """The stock class, known by name so that this package need not import the model's."""
    part: Part
    stand_in: Callable[..., Any]
    """Takes what `part.bind` gives, the module, and then by name the stock method's arguments,
    the pair tensor first. It may return NotImplemented to have the stock method run."""
    method: str = "forward"
    hub_layer: str | None = None
    """The name of the Hub layers that `kernelize` may have put in place of the stock `forward`."""

    def stock_class(self, kind: type) -> Any:
        """Returns the most basic class that this adapter is for among those of `kind`, or None."""
        found = [
            base
            for base in kind.__mro__
            if base.__name__ == self.class_name
            and self.package in (None, base.__module__.partition(".")[0])
        ]
        return found[-1] if found else None

    @property
    def arguments(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.stand_in).parameters.values())[2:]

    def has_stock_code(self, stock: type) -> bool:
        """A class that only holds the layers has no code that the stand-in could differ from."""
        return getattr(stock, self.method) is not nn.Module.forward

    def stock_arguments(self, stock: type) -> dict[str, bool]:
        """Says of each argument of the stock method whether it is required."""
        _, *rest = inspect.signature(getattr(stock, self.method)).parameters.values()
        if not self.has_stock_code(stock):
            rest = self.arguments
        return {each.name: each.default is each.empty for each in rest}

    def unknown_arguments(self, stock: type) -> set[str]:
        theirs = set(self.stock_arguments(stock))
        required = {each.name for each in self.arguments if each.default is each.empty}
        known = {each.name for each in self.arguments} | _IMPLEMENTATION_CHOICES
        return (theirs - known) | (required - theirs)

    def bind(self, module: nn.Module, x: object) -> Any:
        """Returns what the part gives, or None if the stock code must take this input."""
        if not isinstance(x, Tensor) or x.dtype not in FLOATS or not (x.is_cuda or x.is_cpu):
            return None
        if (has_global_hooks() or self._is_slower(x)) and not is_probe(module):
            return None
        kernel = self.part.bind(module)
        return None if isinstance(kernel, str) else kernel

    def _is_slower(self, x: Tensor) -> bool:
        if x.dtype != torch.float32 or x.ndim == 0 or x.shape[-1] <= _WIDEST_FP32:
            return False
        if autocast_dtype(x) or isinstance(self.part, (Attention, PairBias)):
            return False
        return torch.is_grad_enabled() or dot_precision(None, x.dtype) != "tf32"

    def replacement(self, stock: type) -> Callable[..., Any]:
        """Returns the method that runs the kernels where it can, and else the stock one."""
        names = tuple(self.stock_arguments(stock))
        ours = tuple(each.name for each in self.arguments)
        left_out = tuple(name for name in names if name not in ours)

        def run(module: Any, *args: Any, **kwargs: Any) -> Any:
            given = {**dict(zip(names, args, strict=False)), **kwargs}
            result = NotImplemented
            kernel = self.bind(module, given.get(ours[0]))
            if kernel is not None and len(given) == len(args) + len(kwargs):
                wanted = {name: value for name, value in given.items() if name not in left_out}
                result = self.stand_in(kernel, module, **wanted)
            if result is NotImplemented:
                return getattr(stock, self.method)(module, *args, **kwargs)
            return result

        run.__name__ = self.method
        return run
