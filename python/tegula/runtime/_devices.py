"""The GPUs, and the code that a device needs."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _core
from ..compiler import _settings
from ..compiler._architectures import ARCHITECTURES
from ..compiler._program import Destination
from ..errors import DriverError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def destination_for(architecture: str, simulated: bool = False) -> Destination:
    checks_nan = simulated and _settings.checks_nan()
    return Destination(ARCHITECTURES[architecture].target, architecture, simulated, checks_nan)


def constant_when_traced(function: _Function) -> _Function:
    """Does what `torch.compiler.assume_constant_result` does, without importing torch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@functools.cache
def properties(device: int) -> dict[str, Any]:
    return _core.device_info(device)


@constant_when_traced
def is_available() -> bool:
    """Returns whether there is a GPU that tegula supports. Never raises."""
    try:
        return any(properties(device)["architecture"] for device in range(_core.device_count()))
    except DriverError:
        return False


def seems_available() -> bool:
    """Guesses `is_available` without initializing CUDA, which forked children could not use."""
    if properties.cache_info().currsize or _torch_cuda():
        return is_available()
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and os.path.exists("/dev/nvidiactl")


def _torch_cuda() -> Any:
    """Returns `torch.cuda` if the program is using it."""
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None


@constant_when_traced
def current_device() -> int:
    cuda = _torch_cuda()
    return int(cuda.current_device()) if cuda else _core.current_device()


@constant_when_traced
def describe(device: Any = None) -> dict[str, Any]:
    """The properties of a GPU, by default the current one, or of the one that is simulated."""
    if is_available():
        index = device if isinstance(device, int) else getattr(device, "index", None)
        return properties(current_device() if index is None else index)
    return _settings.get_architecture()._asdict()


def current_stream(device: int) -> int:
    cuda = _torch_cuda()
    return int(cuda.current_stream(device).cuda_stream) if cuda else 0


def simulator(wanted: str | None) -> Destination:
    return destination_for(wanted or _settings.DEFAULT_TARGET, simulated=True)


def gpu(architecture: str, wanted: str | None) -> Destination:
    if wanted == "sm_80":  # The one code path that suits every card.
        return Destination(wanted, architecture)
    if wanted and ARCHITECTURES[wanted].target == "sm_90" and architecture == "sm_90a":
        return Destination("sm_90", "sm_90")  # Hopper has all that Blackwell's code uses.
    return destination_for(_settings.check_target(architecture, "the architecture"))


def destination(device: int, wanted: str | None = None) -> Destination:
    """Returns what a launch on `device` compiles for. `wanted` overrides TEGULA_TARGET."""
    wanted = wanted or _settings.target()
    if device == _core.HOST:
        return simulator(wanted)
    card = properties(device)
    if not card["architecture"]:
        raise DriverError(
            f"cuda:{device} ({card['name']}) has compute capability "
            f"{card['major']}.{card['minor']}, and tegula needs 8.0 or later"
        )
    return gpu(card["architecture"], wanted)
