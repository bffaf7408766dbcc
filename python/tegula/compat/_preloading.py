"""`specialization_data`: a variant of a kernel as JSON, from which `preload` compiles it again."""

from __future__ import annotations

import json
from typing import Any

from .. import _frontend
from ..runtime import CompiledKernel, JITFunction, _compile, _compiled

_RECORDS = {
    kind.__name__: kind
    for kind in (_frontend.Aggregate, _frontend.Constant, _frontend.Descriptor, _frontend.Scalar)
}


def _encoded(value: Any) -> Any:
    """Raises TypeError for a constant that is no plain data, such as a function."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, _frontend.dtype) and not value.is_block():
        return {"dtype": value.signature}
    if type(value) in (tuple, list, *_RECORDS.values()):
        return {type(value).__name__: list(map(_encoded, value))}
    raise TypeError(f"{value!r} has no form in JSON")


def _decoded(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    [(kind, contents)] = data.items()
    if kind == "dtype":
        return _frontend.dtype_from_signature(contents)
    items = list(map(_decoded, contents))
    return items if kind == "list" else tuple(items) if kind == "tuple" else _RECORDS[kind](*items)


def _name(fn: JITFunction[Any]) -> str:
    return f"{fn.fn.__module__}.{fn.fn.__qualname__}"


def describe(fn: JITFunction[Any], kernel: CompiledKernel) -> str | None:
    """Returns None if one of the kernel's constants is no plain data."""
    try:
        arguments = _encoded(list(kernel._arguments))
    except TypeError:
        return None
    facts = {"arguments": arguments, "storages": kernel._program.storages}
    return json.dumps({"name": _name(fn), "options": kernel.options, **facts})


def preload(fn: JITFunction[Any], text: str) -> CompiledKernel:
    """Compiles for the current device. A launch then finds the binary in the disk cache."""
    data = json.loads(text)
    if data["name"] != _name(fn):
        raise ValueError(f"the specialization data is for {data['name']}, not for {_name(fn)}")
    destination = _compile.find_destination(None)
    options = fn._read_options(data["options"], destination.target)
    arguments = _decoded(data["arguments"])
    kernel, _ = _compiled.translate(fn, arguments, options, destination, data["storages"])
    kernel._build()
    return kernel
