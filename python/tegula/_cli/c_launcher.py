"""Writes a C header and source that launch one compiled kernel through the CUDA driver alone."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .. import _core
from ..compiler._binary import Binary
from ..compiler._entries import Signature
from . import c_checks, c_templates
from .c_checks import Parameter


def _string(text: str) -> str:
    """Returns a C literal. A question mark is escaped too, since it may start a trigraph."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )
    return f'"{"".join(characters)}"'


def _integer(number: int) -> str:
    """C has no literal for the least int64."""
    return "INT64_MIN" if number == -(2**63) else str(number)


def _declare(parameters: Iterable[str]) -> str:
    return ",".join(f"\n    {parameter}" for parameter in parameters) or "void"


def _as_words(cubin: bytes) -> str:
    """Whole words, so that the image is aligned as an ELF file must be."""
    words = [f"{word:#x}," for (word,) in struct.iter_unpack("<Q", cubin + bytes(-len(cubin) % 8))]
    return "\n".join(f"  {' '.join(words[i : i + 4])}" for i in range(0, len(words), 4))


def _pointers(parameters: Sequence[Parameter]) -> list[str]:
    return [parameter.identifier for parameter in parameters if parameter.dtype.is_ptr()]


def _encode(variable: str, map: dict[str, Any], parameters: Sequence[Parameter]) -> str:
    def evaluate(field: str) -> str:
        return ", ".join(f"(int64_t)({c_checks.evaluate(each, parameters)})" for each in map[field])

    return c_templates.TENSOR_MAP.substitute(
        map,
        map=variable,
        element=_string(map["element"]),
        nan_fill=str(map["nan_fill"]).lower(),
        rank=len(map["box"]),
        box=", ".join(str(extent) for extent in map["box"]),
        address=c_checks.evaluate(map["address"], parameters),
        shape=evaluate("shape"),
        strides=evaluate("strides") or "0",
        borrow="".join(
            f"    base = tegula_tma_borrow(base, {pointer});\n" for pointer in _pointers(parameters)
        ),
    )


def _write_launch(variant: str, launch: dict[str, Any]) -> str:
    attributes = c_templates.DEPENDENT * launch["dependent"]
    attributes += c_templates.COOPERATIVE * launch["cooperative"]
    if launch["cluster_size"] > 1:
        attributes += c_templates.CLUSTERS.substitute(launch)
    template = c_templates.LAUNCH_WITH_ATTRIBUTES if attributes else c_templates.PLAIN_LAUNCH
    return template.substitute(launch, variant=variant, attributes=attributes)


def _describe_binary(
    binary: Binary, launch: dict[str, Any], parameters: Sequence[Parameter]
) -> dict[str, Any]:
    """Returns the fields of the templates that differ between binaries."""
    maps = {f"map{index}": map for index, map in enumerate(launch["tensor_maps"])}
    bounds = ["lowest", "highest"] * ((len(launch["parameters"]) - len(parameters)) // 2)
    extents = ["extent_x", "extent_y", "extent_z"] * launch["takes_grid"]
    variables = [*(parameter.identifier for parameter in parameters), *bounds, *extents, *maps]
    encodings = "".join(_encode(*entry, parameters) for entry in maps.items())
    return {
        "cubin": _as_words(binary.asm["cubin"]),
        "shared_bytes": launch["shared_bytes"],
        "locals": (c_templates.BOUNDS if bounds else "") + encodings,
        "addresses": ", ".join(f"&{variable}" for variable in variables) or "NULL",
    }


def _write_checks(
    signature: Signature, maps: Iterable[dict[str, Any]], parameters: Sequence[Parameter]
) -> str:
    checks = list(c_checks.check_arguments(signature.arguments, iter(parameters)))
    for map in maps:
        checks += c_checks.check_tensor_map(map, parameters)
    statements = [f"  (void){parameter.identifier};\n" for parameter in parameters]
    for check in dict.fromkeys(checks):
        statements.append(f"  if (!({check.condition}))\n")
        statements.append(f"    return {_string(check.requirement)};\n")
    return "".join(statements)


def _write_bounds_test(
    fields: dict[str, str], variant: str, words: Sequence[int], parameters: Sequence[Parameter]
) -> str:
    """Adds a function that checks a binary's assumptions, and returns the call of it."""
    steps = [", ".join(map(_integer, words[i : i + 4])) for i in range(0, len(words), 4)]
    fields["helpers"] += c_templates.BOUNDS_TEST.substitute(
        fields,
        variant=variant,
        count=len(steps),
        steps="".join(f"    {{{step}}},\n" for step in steps),
        addresses=", ".join(f"&{parameter.identifier}" for parameter in parameters) or "NULL",
    )
    return f"{fields['name']}_{variant}holds({fields['launch_arguments']})"


def _write_overlap_test(
    fields: dict[str, str], signature: Signature, binary: Binary, parameters: Sequence[Parameter]
) -> str:
    """The test leaves out the pointers that are promised to overlap no other."""
    written = [each.written for each in binary.parameters if each.dtype.is_ptr()]
    pointers = zip(_pointers(parameters), written, signature.restricted, strict=True)
    tested = {pointer: is_written for pointer, is_written, promised in pointers if not promised}
    fields["helpers"] += c_templates.OVERLAP_TEST.substitute(
        fields,
        count=len(tested),
        parameters=_declare(f"CUdeviceptr {pointer}" for pointer in tested),
        pointers=", ".join(tested),
        written=", ".join(str(is_written).lower() for is_written in tested.values()),
    )
    return f"{fields['name']}_are_disjoint({', '.join(tested)})"


class Forms(NamedTuple):
    """A kernel's binaries. Each needs more of a launch than the one before it."""

    general: Binary
    bounded: Binary  # Its offsets must not wrap.
    disjoint: Binary  # Nor may its pointers overlap.


def generate(name: str, signature: Signature, forms: Forms) -> dict[str, str]:
    """Returns the text of each file, by its name. `name` is a C identifier.

    The launcher holds the forms whose code differs, and takes the last that a launch allows.
    """
    general = forms.general
    binaries = {"": general}
    for variant, binary, before in zip(("bounded_", "disjoint_"), forms[1:], forms, strict=False):
        if binary.asm["ptx"] != before.asm["ptx"]:
            binaries[variant] = binary
    launches = {key: json.loads(binary._build().launch_json()) for key, binary in binaries.items()}
    maps = [map for launch in launches.values() for map in launch["tensor_maps"]]

    parameters = c_checks.name_parameters(general._program.parameters)
    identifiers = [parameter.identifier for parameter in parameters]
    declarations = [f"{p.c_type} {p.identifier} /* {p.dtype.signature} */" for p in parameters]
    fixed = [f"const {name}_module *module, CUstream stream"]
    fixed.append("unsigned grid_x, unsigned grid_y, unsigned grid_z")
    fields = {
        "name": name,
        "version": _core.VERSION,
        "architecture": general._program.destination.architecture,
        "symbol": _string(launches[""]["symbol"]),
        "check_parameters": _declare(declarations),
        "launch_parameters": _declare([*fixed, *declarations]),
        "identifiers": ", ".join(identifiers),
        "launch_arguments": ", ".join(["module, stream, grid_x, grid_y, grid_z", *identifiers]),
        "checks": _write_checks(signature, maps, parameters),
        "helpers": f"\n{_core.tensor_map_source()}" if maps else "",
        **dict.fromkeys(("handles", "loads", "unloads", "choice"), ""),
    }
    for variant, binary in binaries.items():
        own = _describe_binary(binary, launches[variant], parameters) | {"variant": variant}
        own["launch"] = _write_launch(variant, launches[variant])
        fields["handles"] += c_templates.HANDLES.substitute(fields, **own)
        fields["loads"] += c_templates.LOAD.substitute(fields, **own)
        if (launch := launches[variant])["takes_grid"]:
            fields["handles"] += c_templates.BLOCKS.substitute(own)
            fields["loads"] += c_templates.COUNT_BLOCKS.substitute(launch, variant=variant)
            own["locals"] += c_templates.TAKE_GRID.substitute(launch, variant=variant)
        fields["helpers"] += c_templates.BINARY.substitute(fields, **own)
        fields["unloads"] += c_templates.UNLOAD.substitute(fields, **own)
    if any(launch["assumptions"] for launch in launches.values()):
        fields["helpers"] += f"\n{_core.assumption_source()}"
    for variant in reversed(list(binaries)[1:]):
        tests = []
        if words := launches[variant]["assumptions"]:
            tests.append(_write_bounds_test(fields, variant, words, parameters))
        if variant == "disjoint_":
            tests.append(_write_overlap_test(fields, signature, general, parameters))
        test = " &&\n      ".join(tests) or "true"
        fields["choice"] += c_templates.CHOICE.substitute(fields, variant=variant, test=test)
    return {
        f"{name}.h": c_templates.HEADER.substitute(fields),
        f"{name}.c": c_templates.SOURCE.substitute(fields),
    }
