"""Chooses the modules of a model that tegula's kernels can stand in for."""

import inspect
import logging
import warnings
from collections import defaultdict
from collections.abc import Hashable

from torch import nn

from . import probe
from .adapter import Adapter
from .parts import HOOKED, TOO_WIDE, Block
from .switching import is_switched, migrate, restore, switch
from .table import adapter_of

_log = logging.getLogger("tegula_kernels")


def accelerate(model: nn.Module, enabled: bool = True) -> int:
    """Makes the pair blocks of Boltz-2, OpenFold3, Protenix or ESMFold2 run tegula's kernels.

    Parameters and the state dict stay as they are. `enabled=False` undoes it. Returns how many
    modules this call switched. The logger "tegula_kernels" names them, at the level INFO, and
    those that it left, with the reason.

    A module that is not fully recognised is left as it is, with a warning. That may be for its
    layers, such as LoRA's, for its widths, or because its code computes something else.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is {type(model).__name__}")
    if not enabled:
        for module in model.modules():
            migrate(module)
        switched = [module for module in model.modules() if is_switched(module)]
        for module in switched:
            restore(module)
        return len(switched)

    known = [
        (name or "model", module, adapter)
        for name, module in model.named_modules()
        if (adapter := adapter_of(module)) is not None
    ]
    if not known:
        warnings.warn("accelerate switched nothing: it knows no module of the model", stacklevel=2)
    count, probed = 0, dict[Hashable, str | None]()
    notes: dict[str, list[str]] = defaultdict(list)
    # A block depends on the modules in it.
    for name, module, adapter in sorted(known, key=lambda each: isinstance(each[2].part, Block)):
        migrate(module)
        if is_switched(module):
            continue
        bound = adapter.part.bind(module)
        unfit = bound if isinstance(bound, str) and bound != HOOKED else None
        reason = unfit or _changed_code(module, adapter)
        if reason is None and adapter.has_stock_code(adapter.stock_class(type(module))):
            if (kind := probe.kind_of(module)) not in probed:
                probed[kind] = probe.difference(module, adapter)
            reason = probed[kind]
        if reason is not None:
            _log.info("left %s: %s", name, reason)
            if reason != TOO_WIDE:
                notes[f"did not switch {{}}: {reason}"].append(name)
            continue
        switch(module)
        count += 1
        _log.info("switched %s", name)
        if bound == HOOKED:
            notes[f"switched {{}}, which runs its stock code while {HOOKED}"].append(name)
    for note, names in notes.items():
        which = names[0] + f" and {len(names) - 1} more" * (len(names) > 1)
        warnings.warn("accelerate " + note.replace("{}", which, 1), stacklevel=2)
    return count


def _changed_code(module: nn.Module, adapter: Adapter) -> str | None:
    """Says how the module's methods differ from those that the adapter was written for."""
    stock = adapter.stock_class(type(module))
    if not hasattr(stock, adapter.method):
        return f"it has no method {adapter.method}"
    if unknown := adapter.unknown_arguments(stock):
        return f"its {adapter.method} has other arguments ({', '.join(sorted(unknown))})"
    methods = {
        name
        for base in stock.__mro__
        if base not in nn.Module.__mro__
        for name, value in vars(base).items()
        if inspect.isfunction(value) and not name.startswith("__") and name != "extra_repr"
    }
    methods.add(adapter.method)
    if adapter.method != "forward":
        methods.discard("forward")  # It still runs.
    for name in sorted(methods):
        # Nothing goes around a block, so a subclass may wrap the method that the stand-in replaces.
        may_wrap = isinstance(adapter.part, Block) and name == adapter.method
        inherited = inspect.getattr_static(type(module), name)
        if inherited is not inspect.getattr_static(stock, name) and not may_wrap:
            return f"its class {type(module).__name__} overrides {name}"
        function = getattr(vars(module).get(name), "__func__", None)
        owner = getattr(function, "__qualname__", "").lower()
        is_from_hub = owner == f"{adapter.hub_layer}.forward".lower()
        if name in vars(module) and function is not inherited and not is_from_hub:
            return f"its {name} was replaced"
    return None
