"""A translation records everything that it read, so that no launch runs stale code."""

import types

import numpy as np
import pytest
from translating import POINTER, translated

import tegula
import tegula.language as tl

SCALE, UNUSED, HELPER_OFFSET, FUNCTION_OFFSET = 0.0, 1, np.int64(2), 3
SIZES, TABLE = [4, 8], {"width": [2]}
settings = types.ModuleType("settings")
settings.BIAS = tl.constexpr(5)


class Shape:
    rows = 6


@tegula.jit
def helper():
    return HELPER_OFFSET


@tegula.constexpr_function
def computed():
    return FUNCTION_OFFSET + Shape.columns


Shape.columns = 7


def kernel(p):
    sizes = SIZES[0] + TABLE["width"][0] + Shape.rows + abs(-1)
    tl.store(p, SCALE + helper() + computed() + settings.BIAS + sizes)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SCALE", -0.0),
        ("SCALE", 0),
        ("SCALE", False),
        ("HELPER_OFFSET", np.int64(3)),
        ("FUNCTION_OFFSET", 4),
        ("helper", tegula.jit(kernel)),
        ("abs", min),
    ],
)
def test_a_global_changes(monkeypatch, name, value):
    reads = translated(kernel, POINTER).reads
    assert reads.changed() is None
    monkeypatch.setitem(globals(), name, value)
    assert reads.changed().startswith(name)


@pytest.mark.parametrize(
    ("owner", "name"), [(settings, "BIAS"), (Shape, "rows"), (Shape, "columns")]
)
def test_an_attribute_changes(monkeypatch, owner, name):
    reads = translated(kernel, POINTER).reads
    monkeypatch.setattr(owner, name, 99)
    assert reads.changed().startswith(name)


@pytest.mark.parametrize("container", [SIZES, TABLE["width"]])
def test_a_container_changes_in_place(container):
    reads = translated(kernel, POINTER).reads
    container[0] += 1
    assert reads.changed() is not None
    container[0] -= 1
    assert reads.changed() is None


def test_a_closure_variable_changes():
    def uses_closure(p):
        tl.store(p, factor)

    factor = 2
    reads = translated(uses_closure, POINTER).reads
    factor = 3
    assert reads.changed() == "factor changed from 2 to 3"


def test_equal_and_unread_values_change_nothing(monkeypatch):
    first = translated(kernel, POINTER)
    monkeypatch.setattr(settings, "BIAS", tl.constexpr(5))
    monkeypatch.setitem(globals(), "UNUSED", 2)
    assert first.reads.changed() is None
    assert translated(kernel, POINTER).text == first.text


def test_the_default_precision_is_read_from_the_environment(monkeypatch):
    def product():
        x = tl.zeros((16, 16), tl.float32)
        tl.dot(x, x, allow_tf32=True)

    monkeypatch.delenv("TRITON_F32_DEFAULT", raising=False)
    first = translated(product)
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    assert first.reads.changed() is not None
    assert "tf32" in first.text
    assert "tf32" not in translated(product).text
