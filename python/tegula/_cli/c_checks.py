"""A compiled kernel's parameters in C, and the conditions that their values must meet."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import _frontend

# 16-bit floats travel as their bits.
_C_TYPES = {"u1": "bool", "fp16": "uint16_t", "bf16": "uint16_t", "fp32": "float", "fp64": "double"}


class Parameter(NamedTuple):
    name: str  # As the kernel's author knows it, such as `a.shape[0]`.
    identifier: str
    dtype: _frontend.dtype

    @property
    def c_type(self) -> str:
        if self.dtype.is_ptr():
            return "CUdeviceptr"
        integer = f"{'int' if self.dtype.is_int_signed() else 'uint'}{8 * self.dtype.itemsize}_t"
        return _C_TYPES.get(self.dtype.signature, integer)


class Check(NamedTuple):
    condition: str  # In C.
    requirement: str  # In words.


def name_parameters(listed: Sequence[tuple[str, _frontend.dtype]]) -> list[Parameter]:
    """The prefix keeps the names apart from C's keywords and macros, and from the launcher's."""
    parameters: list[Parameter] = []
    for name, dtype in listed:
        identifier = "arg_" + "_".join(re.findall(r"[A-Za-z0-9]+", name))
        while any(identifier == other.identifier for other in parameters):
            identifier += f"_{len(parameters)}"
        parameters.append(Parameter(name, identifier, dtype))
    return parameters


def _require(parameter: Parameter, condition: str, requirement: str) -> Check:
    return Check(f"{parameter.identifier} {condition}", f"'{parameter.name}' must {requirement}")


def _check_scalar(argument: _frontend.Scalar, parameter: Parameter) -> Iterator[Check]:
    if isinstance(dtype := argument.dtype, _frontend.pointer_type):
        alignment = max(argument.divisor, dtype.element_ty.itemsize)
        if alignment > 1:
            yield _require(parameter, f"% {alignment} == 0", f"be aligned to {alignment} bytes")
    elif argument.equals_one:
        yield _require(parameter, "== 1", "be 1")
    else:
        if (divisor := argument.divisor) > 1:
            yield _require(parameter, f"% {divisor} == 0", f"be divisible by {divisor}")
        if argument.nonnegative and dtype.is_int_signed():
            yield _require(parameter, ">= 0", "not be negative")


def _check_descriptor(
    argument: _frontend.Descriptor, parameters: Iterator[Parameter]
) -> Iterator[Check]:
    yield _require(next(parameters), "% 16 == 0", "be aligned to 16 bytes")
    extents = [next(parameters) for _ in argument.block_shape]
    for extent in extents:
        yield _require(extent, "> 0", "be positive")
    if (divisor := argument.divisor) > 1:
        yield _require(extents[-1], f"% {divisor} == 0", f"be divisible by {divisor}")
    step = 16 // argument.element.itemsize
    for _ in argument.block_shape[:-1]:
        stride = next(parameters)
        yield _require(stride, ">= 0", "not be negative")
        yield _require(stride, f"% {step} == 0", f"be divisible by {step}")
    yield _require(next(parameters), "== 1", "be 1")


def check_arguments(
    arguments: Sequence[_frontend.Argument], parameters: Iterator[Parameter]
) -> Iterator[Check]:
    """Yields what the kernel was specialized on. Takes the parameters as the front end did."""
    for argument in arguments:
        if isinstance(argument, _frontend.Scalar):
            yield from _check_scalar(argument, next(parameters))
        elif isinstance(argument, _frontend.Descriptor):
            yield from _check_descriptor(argument, parameters)
        elif isinstance(argument, _frontend.Aggregate):
            yield from check_arguments(argument.items, parameters)


def evaluate(polynomial: Sequence[dict[str, Any]], parameters: Sequence[Parameter]) -> str:
    """Returns C for a field of a tensor map. Absurd arguments wrap, and are then refused."""

    def widen(parameter: Parameter) -> str:
        is_unsigned = parameter.dtype.is_int_unsigned()
        as_signed = f"(int{8 * parameter.dtype.itemsize}_t)" if is_unsigned else ""
        return f"(uint64_t){as_signed}{parameter.identifier}"

    terms = []
    for term in polynomial:
        factors = [widen(parameters[index]) for index in term["parameters"]]
        if term["coefficient"] != 1 or not factors:
            factors.insert(0, f"UINT64_C({term['coefficient'] % 2**64})")
        terms.append(" * ".join(factors))
    return " + ".join(terms) or "UINT64_C(0)"


def check_tensor_map(map: dict[str, Any], parameters: Sequence[Parameter]) -> Iterator[Check]:
    """Yields what the hardware asks of a tensor map."""

    def check(polynomial: Any, condition: str, subject: str, requirement: str) -> Check:
        used = dict.fromkeys(index for term in polynomial for index in term["parameters"])
        names = " and ".join(f"'{parameters[index].name}'" for index in used) or "constants"
        return Check(
            condition.format(f"({evaluate(polynomial, parameters)})"),
            f"the descriptor {subject} made from {names} must be {requirement}",
        )

    yield check(map["address"], "tegula_tma_takes_base{0}", "base", "aligned to 16 bytes")
    for extent in map["shape"]:
        yield check(extent, "tegula_tma_takes_extent((int64_t){0})", "extent", "below 2^31")
    for stride in map["strides"]:
        requirement = "a multiple of 16 bytes, from 0 to below 2^40"
        yield check(stride, "tegula_tma_takes_stride((int64_t){0})", "stride", requirement)
