"""The operators in `torch.ops.tegula`. Exported programs hold their names and their arguments'."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode

from . import _aliases, _examples, _sites
from ._layouts import BIAS, Operands

_library: Any = torch.library.Library("tegula", "FRAGMENT")  # type: ignore[no-untyped-call]
# An empty list of floats is None, because torch.export cannot save the list.
_NUMBERS = "SymInt[] ints, Scalar[]? floats"


def _define(schema: str, run: Callable[..., None]) -> Any:
    name = _library.define(f"{schema} -> ()", tags=(torch.Tag.needs_exact_strides,))
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"tegula::{name}", lambda *operands: None, lib=_library)
    return getattr(torch.ops.tegula, name).default


def _run(site: _sites.Site, tensors: Any, grids: Any, ints: Any, floats: Any) -> None:
    integers = [each - BIAS for each in (*ints, *grids)]
    site.launch(Operands(tensors, integers, [float(each) for each in floats or ()]))


def _launch(site: str, grids: Any, reads: Any, writes: Any, written: Any, *numbers: Any) -> None:
    _run(_sites.find(site), _sites.merge(reads, writes, written), grids, *numbers)


def _launch_on_bases(
    name: str, grids: Any, bases: Any, results: Any, written: Any, geometry: Any, *numbers: Any
) -> None:
    site = _sites.find(name)
    dtypes = site.description.dtypes
    views = _aliases.Views(_aliases.Bases(bases, written, geometry), results, dtypes)
    _run(site, views.tensors, grids, *numbers)
    views.write_back()


def _functionalize(mode: Any, func: Any, types: Any, args: Sequence[Any], kwargs: Any) -> None:
    site, grids, reads, writes, written, *numbers = args
    bases = _aliases.split(_sites.merge(reads, writes, written), written)
    tensors = list(bases.tensors)
    lazy = [index for index in bases.written if _aliases.is_lazy_bitcast(tensors[index])]
    with mode:
        for index in lazy:
            tensors[index] = _aliases.stored_copy(tensors[index])
        results = [tensors[index] for index in bases.written]
        operator = _on_bases if results else _for_effects
        operator(site, grids, tensors, results, bases.written, bases.geometry, *numbers)
        for index in lazy:
            bases.tensors[index].copy_(tensors[index])


def _launch_recorded(site: str, grids: Any, reads: Any, writes: Any, *numbers: Any) -> None:
    _launch(site, grids, reads, writes, _sites.find(site).description.written, *numbers)


_TENSORS = "str site, SymInt[] grids, Tensor[] reads, Tensor(a!)[] writes"
_BASES = (
    "str site, SymInt[] grids, Tensor[] bases, Tensor(a!)[] results, int[] written, "
    "SymInt[] geometry"
)

# What a launch is traced as.
_traced = _define(f"launch({_TENSORS}, int[] written, {_NUMBERS})", _launch)
# What functionalization turns that into.
_on_bases = _define(f"launch_on_bases({_BASES}, {_NUMBERS})", _launch_on_bases)
torch.library.register_torch_dispatch(_traced, FunctionalTensorMode, _functionalize, lib=_library)
# The same for a kernel that only prints or asserts, which would otherwise be dead code.
_for_effects = _define(f"launch_for_effects({_BASES}, {_NUMBERS})", _launch_on_bases)
torch.fx.node.has_side_effect(_for_effects)
# What programs exported with version 0.1 have for a launch.
_define(f"record({_TENSORS}, {_NUMBERS})", _launch_recorded)

# Shows its operands to `_examples`, and leaves nothing in the graphs below Dynamo's.
_library.define(f"offer(Tensor[] tensors, {_NUMBERS}) -> ()")
_library.impl("offer", _examples.offer, "CompositeImplicitAutograd")
