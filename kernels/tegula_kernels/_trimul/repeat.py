"""Repeats an earlier forward's launches on other tensors. The host's time bounds short lengths."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

import tegula

from .._common.device import card_of
from .contract import contract_kernel
from .emit import emit_kernel, emit_parameters
from .operands import Plan, Tensors, unpack
from .project import project_kernel
from .scaling import with_scale

Results = tuple[Tensor, Tensor | None, Tensor]

_MOST_RECORDS = 256
# Each kernel takes its tensors first. The other arguments follow from shapes and types alone.
_TENSOR_ARGUMENTS = {project_kernel: 7, contract_kernel: 3, emit_kernel: 6}


class _Record(NamedTuple):
    planes_shape: tuple[int, ...]
    out_dtype: torch.dtype
    launches: tuple[Any, ...]
    """The grid, the other arguments and the config of each of the three kernels."""


_records: dict[Hashable, _Record] = {}


def repeat_or_run(
    run: Callable[[Tensors, Plan, bool], Results], tensors: Tensors, plan: Plan, keep: bool
) -> Results:
    """Does what `run` does, which is the forward by stages, in one process."""
    pair, mask, drop_mask, residual, weights = unpack(tensors, plan)
    key = (
        plan, card_of(pair), pair.shape, weights.value_out.weight.shape, residual is pair,
        None if drop_mask is None else drop_mask.shape,
        *[None if tensor is None else tensor.dtype for tensor in tensors],
    )  # fmt: skip
    if (record := _records.get(key)) is None:
        return _record(key, run, tensors, plan, keep)
    shape, out_dtype, (project, contract, emit) = record
    numerics = with_scale(plan.numerics, weights, pair)

    planes = torch.empty(*shape, dtype=numerics.dtype, device=pair.device)
    grid, rest, config = project
    project_kernel[grid](pair, mask, *weights[:3], numerics.scale, planes, *rest, **config)

    b = planes[shape[0] // 2 :]
    product = torch.empty_like(b)
    grid, rest, config = contract
    contract_kernel[grid](planes, b, product, *rest, **config)
    kept = planes if keep else None
    del planes, b  # Unless they are kept, the output takes their memory.

    out = torch.empty_like(pair, dtype=out_dtype)
    parameters = emit_parameters(weights, numerics)
    grid, rest, config = emit
    emit_kernel[grid](pair, product, parameters, drop_mask, residual, out, *rest, **config)
    return out, kept, product


def _record(key: Hashable, run: Callable[..., Results], *arguments: Any) -> Results:
    launches = []

    def note(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kernel in _TENSOR_ARGUMENTS:
            launches.append((grid, args[_TENSOR_ARGUMENTS[kernel] :], kwargs))
        return kernel[grid](*args, **kwargs)

    with tegula.override_launches(note):
        out, _, product = results = run(*arguments)
    if launches:  # An empty tensor has none.
        if len(_records) >= _MOST_RECORDS:
            _records.clear()
        h, *positions = product.shape
        _records[key] = _Record((2 * h, *positions), out.dtype, tuple(launches))
    return results
