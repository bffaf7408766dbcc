"""A kernel while it is being written: its lines, scopes, parameters and random choices."""

import contextlib
import dataclasses
import functools
import math
from typing import NamedTuple

from hypothesis import strategies as st

from .check import Array
from .dtypes import BOOL, Type

_TINY = (1, 2, 3, 4, 5, 7, 8)
_POWERS = (16, 32, 64, 64, 128, 256)
_MULTIPLES = (24, 40, 48, 80, 96, 112, 136, 160, 192, 384)
_RAGGED = (6, 9, 12, 15, 17, 20, 31, 33, 36, 50, 63, 65, 72, 100, 127, 129, 200, 257)

_integers = functools.cache(lambda count: st.integers(0, count - 1))


class Value(NamedTuple):
    """A variable. No element's magnitude is above `bound`, unless an integer has wrapped."""

    name: str
    shape: tuple[int, ...]
    type: Type
    bound: int

    def __str__(self):
        return self.name


class Index(NamedTuple):
    """An int32 expression whose values lie in `range(count)`."""

    text: str
    count: int

    def __str__(self):
        return self.text


@dataclasses.dataclass
class Scope:
    counter: Index | None = None  # Differs between any two runs of the scope in its parent.
    lines: list[str] = dataclasses.field(default_factory=list)
    last_lines: list[str] = dataclasses.field(default_factory=list)
    values: list[Value] = dataclasses.field(default_factory=list)


class Draft:
    """The first option of every choice is the plainest, which is where Hypothesis shrinks to."""

    def __init__(self, draw):
        self.draw = draw
        self.target = self.pick(*["sm_90a"] * 8, *["sm_80"] * 3, "sm_89")
        self.num_warps = self.pick(*(4, 4, 4, 1, 2, 8, 8, 16) * 3, 32)
        self.num_stages = self.pick(3, 1, 2, 3, 4, 5)
        self.programs = self.pick(1, 1, 2, 3)
        # A kernel has few different extents, so that its values often fit together.
        kinds = self.pick((_POWERS,), (_POWERS, _MULTIPLES), (_POWERS, _TINY, _MULTIPLES, _RAGGED))
        self.extents = [self.pick(*self.pick(*kinds)) for _ in range(3)]
        self.is_tidy = not self.chance(2)  # Memory is aligned and dense, as in tuned kernels.
        # Some kernels keep to what wgmma, TMA and the pipeliner take, to get deep into them.
        self.is_tuned = self.chance(3)
        if self.is_tuned:
            self.num_warps, self.is_tidy = self.pick(4, 4, 8, 8, 16), True
            self.extents = [64, self.pick(64, 128, 192), self.pick(32, 16, 64, 48, 96, 128)]
        self.fuel = 0  # The operations that may still be added.
        self.arguments = {}
        self.options = {}
        self.scopes = [Scope(Index("tl.program_id(0)", self.programs))]
        self._names = 0

    def below(self, count):
        return self.draw(_integers(count))

    def pick(self, *options):
        return options[self.below(len(options))]

    def chance(self, one_in):
        return self.below(one_in) == one_in - 1

    def shuffled(self, items):
        left = list(items)
        return tuple(left.pop(self.below(len(left))) for _ in range(len(left)))

    def grouped(self, function, *arguments):
        """Calls `function`, and tells Hypothesis that its choices can be dropped together."""
        return self.draw(_group(function, (self, *arguments)))

    def fits(self, shape, per_thread=32):
        """Whether a tile is small enough to compile quickly."""
        limit = min(per_thread * 32 * self.num_warps << self.is_tuned, 2**15)
        return len(shape) <= 4 and math.prod(shape) <= limit

    def extent(self, *others, per_thread=32):
        """An extent that fits beside `others`."""
        extent = self.pick(*self.extents, *self.extents, 16 if self.is_tuned else self.pick(*_TINY))
        while extent > 1 and not self.fits((extent, math.prod(others)), per_thread):
            extent = -(-extent // 2)
        return extent

    def shape(self, rank, per_thread=32):
        shape = ()
        for _ in range(rank):
            shape += (self.extent(*shape, per_thread=per_thread),)
        return self.shuffled(shape)

    def name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def emit(self, line):
        self.scopes[-1].lines.append(line)

    def bind(self, prefix, text):
        name = self.name(prefix)
        self.emit(f"{name} = {text}")
        return name

    def define(self, text, shape, type, bound):
        if type.is_float:
            assert bound <= type.exact, f"{text} may round"
        bound = 1 if type == BOOL else min(bound, type.exact + 1)
        value = Value(self.bind("v", text), tuple(shape), type, bound)
        self.scopes[-1].values.append(value)
        return value

    def visible(self):
        return [value for scope in self.scopes for value in scope.values]

    def counters(self):
        """The program's id and the indices of the loops around this point."""
        return [scope.counter for scope in self.scopes if scope.counter]

    def loops(self):
        return [scope for scope in self.scopes[1:] if scope.counter]

    def runs(self):
        """An upper bound on how often one program gets here."""
        return math.prod(scope.counter.count for scope in self.loops())

    @contextlib.contextmanager
    def block(self, header, counter=None):
        scope = Scope(counter)
        self.scopes.append(scope)
        yield
        self.scopes.pop()
        self.emit(header)
        for line in scope.lines + scope.last_lines:
            self.emit(f"    {line}")

    @contextlib.contextmanager
    def before(self, scope):
        """Writes in front of the statement that opened `scope`."""
        inside = self.scopes
        self.scopes = inside[: [id(open) for open in inside].index(id(scope))]
        yield
        self.scopes = inside

    def array(self, type, size, bound, low=None, skip=0):
        bound = min(bound, type.exact)
        low = (0 if type.is_unsigned else -bound) if low is None else low
        name = self.name("p")
        self.arguments[name] = Array(type.name, size, low, bound, skip)
        return name

    def number(self, value):
        """`value`, as a literal or as an argument."""
        return self.parameter(value) if self.chance(2) else str(value)

    def parameter(self, value):
        name = self.name("n")
        self.arguments[name] = value
        if value > 0 and self.chance(16):
            self.scopes[0].lines.insert(0, f"tl.assume({name} > 0)")
        return name

    def body(self):
        return "\n".join(f"    {line}" for line in self.scopes[0].lines)

    def file(self, call, body=None):
        """The text of a file that defines the kernel, and makes `call` when it is run."""
        options = {"num_warps": self.num_warps, "num_stages": self.num_stages} | self.options
        options = ", ".join(f"{name}={value}" for name, value in options.items())
        return _FILE.format(
            module=call.partition(".")[0],
            parameters=", ".join(self.arguments),
            body=body or self.body(),
            arguments="".join(f"    {name}={value!r},\n" for name, value in self.arguments.items()),
            target=self.target,
            call=call.format(programs=self.programs, options=options),
        )


@st.composite
def _group(draw, function, arguments):
    draw(st.just(None))
    return function(*arguments)


_FILE = """\
import os
import sys

import tegula
import tegula.language as tl
from fuzz import {module}
from fuzz.check import Array, View


@tegula.jit
def kernel({parameters}):
{body}


ARGUMENTS = dict(
{arguments})


def main(device="cpu"):
    os.environ["TEGULA_TARGET"] = "{target}"
    return {call}


if __name__ == "__main__":
    main(*sys.argv[1:])
"""
