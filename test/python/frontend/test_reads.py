"""A translation records everything that it read, so that no launch runs stale code."""

import dataclasses
import enum
import functools
import os
import types
import typing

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
IN_COMPUTED = ("FUNCTION_OFFSET", "columns")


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
    assert reads.changed().startswith("computed()" if name in IN_COMPUTED else name)


@pytest.mark.parametrize(
    ("owner", "name"), [(settings, "BIAS"), (Shape, "rows"), (Shape, "columns")]
)
def test_an_attribute_changes(monkeypatch, owner, name):
    reads = translated(kernel, POINTER).reads
    monkeypatch.setattr(owner, name, 99)
    assert reads.changed().startswith("computed()" if name in IN_COMPUTED else name)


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


def module_from(text):
    module = types.ModuleType("elsewhere")
    exec(text, vars(module))
    return module


def of_another_module(monkeypatch):
    other = module_from("SCALE = 1\ndef inner(): return SCALE\ndef get(): return inner()")
    return lambda: other.get(), (), lambda: setattr(other, "SCALE", 2)


def of_a_module_that_is_passed_on(monkeypatch):
    other = module_from("SCALE = 1\ndef get(module): return module.SCALE")
    return lambda module: other.get(module), (other,), lambda: setattr(other, "SCALE", 2)


def of_an_argument(monkeypatch):
    config = types.SimpleNamespace(inner=types.SimpleNamespace(scale=1))
    return lambda c: c.inner.scale, (config,), lambda: setattr(config.inner, "scale", 2)


def of_a_property_over_slots(monkeypatch):
    @dataclasses.dataclass(slots=True)
    class Config:
        size: int = 1
        scale = property(lambda self: self.size)

    config = Config()
    return lambda name: getattr(config, name), ("scale",), lambda: setattr(config, "size", 2)


def of_a_nested_container(monkeypatch):
    table = {"sizes": [np.ones(1, int)]}
    return lambda: table["sizes"][0][0], (), lambda: table["sizes"][0].fill(2)


def of_a_default(monkeypatch):
    sizes = [1]
    return lambda given=sizes: given[-1], (), lambda: sizes.append(2)


def of_a_partial(monkeypatch):
    sizes = {1}
    largest = functools.partial(max, sizes)
    return lambda: largest(), (), lambda: sizes.add(2)


def of_the_environment(monkeypatch):
    monkeypatch.setenv("SOME_SCALE", "1")
    return lambda: int(os.environ["SOME_SCALE"]), (), lambda: monkeypatch.setenv("SOME_SCALE", "2")


def of_a_method(monkeypatch):
    sizes = [1]

    class Kind(enum.Enum):
        WIDE = 0

        def size(self):
            return sizes[-1]

    return lambda kind: kind.size(), (Kind.WIDE,), lambda: sizes.append(2)


@pytest.mark.parametrize("read", [value for key, value in globals().items() if key[:3] == "of_"])
def test_a_launch_follows_what_a_constexpr_function_reads(monkeypatch, read):
    function, arguments, change = read(monkeypatch)
    function = tegula.constexpr_function(function)

    @tegula.jit
    def store(out):
        tl.store(out, function(*arguments))

    out = np.zeros(1, np.int32)
    first = store[(1,)](out)
    assert out[0] == 1
    assert store[(1,)](out) is first
    change()
    store[(1,)](out)
    assert out[0] == 2


class Block(typing.NamedTuple):
    rows: int


def test_a_function_of_constants_is_not_called_at_each_launch():
    @tegula.constexpr_function
    def padded(block):
        return max(tegula.next_power_of_2(block.rows), FUNCTION_OFFSET)

    def uses_it(p, BLOCK):
        tl.store(p, padded(BLOCK))

    assert not translated(uses_it, POINTER, Block(5)).reads.others


def test_a_function_that_makes_new_objects_does_not_make_a_kernel_stale():
    class Plan:
        def __init__(self):
            self.sizes, self.scale = np.array(SIZES), lambda: SIZES[0]

    @tegula.constexpr_function
    def plan(x):
        return Plan(), x + SIZES[0]

    def uses_it(p):
        tl.store(p, plan(tl.load(p))[1])

    reads = translated(uses_it, POINTER).reads
    assert reads.changed() is None
    SIZES[0] += 1
    assert reads.changed().startswith("plan()")
    SIZES[0] -= 1
