"""The device and the stream of a launch, when they do not follow from torch tensors on one GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .. import _core
from . import _devices, _interchange, _tensors
from ._arguments import Leaf

# Two handles of the legacy default stream. The protocols use the second, CU_STREAM_LEGACY.
_DEFAULT_STREAM, _LEGACY_STREAM = 0, 1


def _device_name(device: int) -> str:
    return "cpu" if device == _core.HOST else f"cuda:{device}"


def _is_pinned(leaf: Leaf) -> bool:
    return leaf.view is not None and leaf.view.is_pinned


def choose_device(kernel: str, leaves: Sequence[Leaf]) -> int:
    """Returns the device of the tensors, or the current one if any would do."""
    tensors = [leaf for leaf in leaves if leaf.device != _core.ANY_DEVICE]
    # An empty tensor may be a placeholder from any device, and a GPU can reach pinned memory.
    tensors = [leaf for leaf in tensors if leaf.bits] or tensors
    tensors = [leaf for leaf in tensors if not _is_pinned(leaf)]
    if not tensors:
        return _devices.current_device() if _devices.is_available() else _core.HOST
    first = next((leaf for leaf in tensors if leaf.device != _core.HOST), tensors[0])
    for leaf in tensors:
        if leaf.device != first.device and leaf.bits:
            raise ValueError(
                f"{kernel}(): argument '{first.name}' is on {_device_name(first.device)}, but "
                f"'{leaf.name}' is on {_device_name(leaf.device)}"
            )
    return first.device


def _named_streams(leaves: Sequence[Leaf]) -> list[int]:
    """Returns the streams on which `__cuda_array_interface__` says that work may be pending."""
    streams = (leaf.view.stream for leaf in leaves if leaf.view)
    return list(dict.fromkeys(each or _LEGACY_STREAM for each in streams if each is not None))


def _has_torch_tensor(leaves: Sequence[Leaf]) -> bool:
    return any(leaf.bits and _tensors.is_torch(_tensors.unwrap(leaf.source)) for leaf in leaves)


def place(kernel: str, leaves: Sequence[Leaf]) -> tuple[int, int]:
    """Returns the device and the stream of a launch."""
    for leaf in leaves:
        if isinstance(_tensors.unwrap(leaf.source), _tensors.MockTensor):
            raise TypeError(f"{kernel}(): argument '{leaf.name}' is a MockTensor: use warmup")
    device = choose_device(kernel, leaves)
    if device == _core.HOST:
        return device, _DEFAULT_STREAM
    if (named := _named_streams(leaves)) and not _has_torch_tensor(leaves):
        return device, named[0]
    return device, _devices.current_stream(device)


def join_streams(leaves: Sequence[Leaf], device: int, stream: int) -> Callable[[], None] | None:
    """Makes `stream` wait for the work that other libraries have queued on the tensors.

    Returns what to call after the launch, so that their later work follows it in turn.
    """
    if device == _core.HOST:
        if any(map(_is_pinned, leaves)) and _devices.is_available():
            gpu = _devices.current_device()  # It may still be copying to or from them.
            _core.synchronize(gpu, _devices.current_stream(gpu))
        return None

    own = stream or _LEGACY_STREAM
    others = [each for each in _named_streams(leaves) if each != own]
    producers = [
        leaf.view.producer for leaf in leaves if leaf.view and leaf.view.producer is not None
    ]
    if not others and not producers:
        return None
    is_capturing = _core.is_capturing(device, stream)
    if is_capturing:  # A graph cannot depend on work outside it.
        others = [s for s in others if s != _LEGACY_STREAM and _core.is_capturing(device, s)]
    else:
        for producer in producers:
            _interchange.export(producer, own)
    for other in others:
        _core.stream_wait(device, stream, other)

    def finish() -> None:
        for other in others:
            _core.stream_wait(device, other, stream)
        # DLPack does not name the producer's stream, and the memory is ours only while we hold
        # the export. So the host waits in place of that stream.
        if producers and not is_capturing:
            _core.synchronize(device, stream)

    return finish
