"""Translates expressions. Constants stay Python values, and compute as Python does."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _builtins, _formatting
from ._arithmetic import select, truth
from ._branches import Frame, choose, condition
from ._builder import current
from ._convert import filled
from ._ir import Block, Site
from ._names import attribute, outer_name
from ._reads import MISSING
from ._scopes import local_names
from ._spelling import check_keywords
from ._tensor import describe, dtype_of, tensor, to_tensor
from ._values import Bundle, Undefined, like, to_constant

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _builtins.add,
    ast.Sub: operator.sub,
    ast.Mult: _builtins.multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _formatting.modulo,
    ast.Pow: _builtins.power,
    ast.MatMult: operator.matmul,
    ast.LShift: _builtins.shift_left,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: lambda x: not x if isinstance(x, bool) else ~x,
    ast.Not: lambda x: ~truth(x) if isinstance(x, tensor) else not x,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: lambda a, b: _is(a, b),
    ast.IsNot: lambda a, b: not _is(a, b),
    ast.In: lambda x, items: _contains(x, items),
    ast.NotIn: lambda x, items: OPERATORS[ast.Not](_contains(x, items)),
}

UNBOUND = Undefined("is a local variable that has not been assigned yet")

# Ops that can fault or be observed, so that `and` and `or` must really skip them.
_EFFECTS = (
    "tile.load",
    "tile.store",
    "tile.atomic",
    "tile.descriptor",
    "tile.print",
    "tile.probe",
    "tile.assert",
)
_UNSAFE = (*_EFFECTS, "tile.inline_asm", "arith.divs", "arith.divu", "arith.rem", "scf.while")


def _is(a: Any, b: Any) -> bool:
    a, b = (to_constant(x) if isinstance(x, tensor) else x for x in (a, b))
    for x, other in ((a, b), (b, a)):
        if isinstance(x, tensor) and x.dtype.is_bool() and isinstance(other, bool):
            raise TypeError(f"`is {other}` needs a constant; compare a run-time value with ==")
    return a is b


def _contains(x: Any, items: Any) -> Any:
    x = to_constant(x)
    if isinstance(items, (str, dict)) and not isinstance(x, tensor):
        return x in items
    found: Any = False
    for item in to_constant(_builtins.unrolled(items)):
        found = (x == item) | found
    return found


def _truth_value(x: Any) -> Any:
    return truth(x) if isinstance(x, tensor) and x._literal is None else bool(x)


def _is_indexed_bundle(value: Any) -> bool:
    return isinstance(value, Bundle) and hasattr(value, "__getitem__")


def _holds(value: Any, part: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    return value is part or any(_holds(item, part) for item in items)


class Expressions:
    """The part of the translator that evaluates expressions in one frame.

    `scopes` hold the variables of the comprehensions around them, the innermost first.
    """

    def __init__(self, frame: Frame, scopes: tuple[dict[str, Any], ...] = ()) -> None:
        self.frame = frame
        self.scopes = scopes
        self.builder = current()

    def _variables_with(self, name: str) -> dict[str, Any]:
        for scope in self.scopes:
            if name in scope:
                return scope
        return self.frame.state.variables

    def at(self, node: ast.expr | ast.stmt) -> None:
        """Makes `node` the place that new ops and errors belong to."""
        self.builder.site = Site(self.frame.source, node, self.frame.caller)

    def evaluate(self, node: ast.expr) -> Any:
        handler = getattr(self, "_" + type(node).__name__, None)
        if handler is None:
            self.at(node)
            raise SyntaxError(f"{type(node).__name__} expressions are not supported in a kernel")
        return handler(node)

    def test(self, node: ast.expr) -> Any:
        """Evaluates an expression of which only the truth matters."""
        return self._BoolOp(node, True) if isinstance(node, ast.BoolOp) else self.evaluate(node)

    def assign(self, target: ast.expr, value: Any) -> None:
        """Binds `value`, as it is, to a name, a pattern, or an item or field of a tuple."""
        if isinstance(target, ast.Name):
            if target.id in self.frame.declared:
                value = to_constant(value)
            self._variables_with(target.id)[target.id] = value
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, _builtins.unrolled(value))
        elif isinstance(target, (ast.Subscript, ast.Attribute)):
            whole = self.evaluate(target.value)
            if not isinstance(whole, tuple):
                raise TypeError(f"cannot assign to a part of {describe(whole)}; make a new value")
            if isinstance(name := target.value, ast.Name) and name.id not in self._variables_with(
                name.id
            ):
                raise TypeError(f"a kernel cannot change {name.id}, which is not a local variable")
            if isinstance(target, ast.Attribute):
                self.assign(target.value, whole._replace(**{target.attr: value}))  # type: ignore[attr-defined]
            else:
                items = list(whole)
                items[self.evaluate(target.slice)] = value
                self.assign(target.value, like(whole, items))
                self._forget_aliases(whole)
        else:
            raise SyntaxError("a kernel cannot assign to this")

    def _forget_aliases(self, changed: tuple[Any, ...]) -> None:
        """In Python, other names for a list would see a change to it. Here they cannot."""
        for frame in self.builder.frames:
            variables = frame.state.variables
            for name, value in variables.items():
                if _holds(value, changed):
                    variables[name] = Undefined(
                        "holds a list that was changed through another name; "
                        "copy it with list(), or return the changed list"
                    )

    def _unpack(self, targets: list[ast.expr], items: tuple[Any, ...]) -> None:
        for index, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                end = index + len(items) - len(targets) + 1
                items = (*items[:index], items[index:end], *items[end:])
        if len(items) != len(targets):
            raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        value = self._variables_with(node.id).get(node.id, MISSING)
        if value is MISSING and node.id in self.frame.source.local_names:
            value = UNBOUND
        if value is MISSING:
            self.at(node)
            return outer_name(self.frame.source, node.id, self.builder.reads)
        if isinstance(value, Undefined):
            self.at(node)
            raise NameError(f"{node.id} cannot be used here: it {value.reason}")
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        self.at(node)
        return attribute(owner, node.attr, self.builder.reads)

    def _Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.at(node)
        if isinstance(owner, (int, float)):
            owner = to_tensor(owner)
        elif not isinstance(owner, (tensor, tuple, str, dict)) and not _is_indexed_bundle(owner):
            raise TypeError(f"a kernel cannot index {describe(owner)}")
        part = owner[index]
        return (
            like(part, list(part)) if part is owner and isinstance(part, tuple) else part
        )  # A copy.

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(
            *(part and self.evaluate(part) for part in (node.lower, node.upper, node.step))
        )

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += _builtins.unrolled(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return tuple(items)

    def _Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._items(node.elts)

    _List = _Tuple

    def _Set(self, node: ast.Set) -> frozenset[Any]:
        items = self._items(node.elts)
        self.at(node)
        return frozenset(to_constant(items))

    def _Dict(self, node: ast.Dict) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            result.update(
                {to_constant(self.evaluate(key)): self.evaluate(value)}
                if key
                else self.evaluate(value)
            )
        return result

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        scope = dict.fromkeys(local_names(clause.target for clause in node.generators), UNBOUND)
        inner = type(self)(self.frame, (scope, *self.scopes))

        def items(clauses: list[ast.comprehension], around: Expressions) -> Iterator[Any]:
            if not clauses:
                yield inner.evaluate(node.elt)
                return
            for item in _builtins.unrolled(around.evaluate(clauses[0].iter)):
                inner.assign(clauses[0].target, item)
                if all(inner.test(test) for test in clauses[0].ifs):
                    yield from items(clauses[1:], inner)

        return tuple(items(node.generators, self))

    _GeneratorExp = _ListComp

    def _JoinedStr(self, node: ast.JoinedStr) -> str:
        return _formatting.joined(self._items(node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.evaluate(node.value)
        spec = self.evaluate(node.format_spec) if node.format_spec else ""
        self.at(node)
        return _formatting.replacement_field(value, node.conversion, spec)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = (self.test if isinstance(node.op, ast.Not) else self.evaluate)(node.operand)
        self.at(node)
        return OPERATORS[type(node.op)](operand)

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.at(node)
        return OPERATORS[type(node.op)](left, right)

    def _Compare(self, node: ast.Compare) -> Any:
        def compare(left: Any, index: int) -> Any:
            other = node.comparators[index]
            # A set to search may list run-time values.
            searched = isinstance(other, ast.Set) and isinstance(
                node.ops[index], (ast.In, ast.NotIn)
            )
            right = self._items(other.elts) if searched else self.evaluate(other)  # type: ignore[attr-defined]
            self.at(node)
            holds = OPERATORS[type(node.ops[index])](left, right)
            if index + 1 == len(node.ops):
                return holds
            return self._short_circuit(True, holds, lambda: compare(right, index + 1))

        return compare(self.evaluate(node.left), 0)

    def _BoolOp(self, node: ast.BoolOp, is_test: bool = False) -> Any:
        def rest(index: int) -> Any:
            operand = node.values[index]
            value = _truth_value(self.test(operand)) if is_test else self.evaluate(operand)
            if index + 1 == len(node.values):
                return value
            self.at(node)
            return self._short_circuit(isinstance(node.op, ast.And), value, lambda: rest(index + 1))

        return rest(0)

    def _short_circuit(self, is_and: bool, left: Any, evaluate_right: Callable[[], Any]) -> Any:
        if not isinstance(left, tensor) or left._literal is not None:
            return evaluate_right() if bool(left) == is_and else left
        with self.builder.inside(Block(), nests=False) as block:
            right = self._conditionally(evaluate_right)
        if not isinstance(right, (tensor, int, float)):
            raise TypeError(
                f"`{'and' if is_and else 'or'}` cannot choose between a run-time value ({left}) "
                f"and {describe(right)}"
            )

        def take_right() -> Any:
            self.builder.block.ops += block.ops
            return right

        # A branch around a tile's arithmetic would hide the form of a mask.
        unsafe = _EFFECTS if isinstance(right, tensor) and right.shape else _UNSAFE
        if left.shape or not any(op.name.startswith(unsafe) for op in block.walk()):
            take_right()
        else:
            skipped = filled(right.shape, 0, right.dtype) if isinstance(right, tensor) else right
            arms = take_right, lambda: skipped
            right = choose(truth(left), *(arms if is_and else arms[::-1]))
        if left.dtype.is_bool() and isinstance(right, int) and right in (0, 1):
            # A constant that decides the outcome keeps it constant.
            return left if bool(right) == is_and else right
        if left.dtype.is_bool() and dtype_of(right).is_bool():
            return left & right if is_and else left | right
        return select(left, right, left) if is_and else select(left, left, right)

    def _conditionally(self, evaluate: Callable[[], Any]) -> Any:
        """Evaluates what may be skipped at run time. A name that it binds is lost afterwards."""
        before = dict(self.frame.state.variables)
        value = evaluate()
        for name, now in self.frame.state.variables.items():
            if before.get(name, MISSING) is not now:
                before[name] = Undefined("is assigned in a part of an expression that may not run")
        self.frame.state.variables = before
        return value

    def _IfExp(self, node: ast.IfExp) -> Any:
        value = self.test(node.test)
        self.at(node)
        test = condition(value)
        if not isinstance(test, tensor):
            return self.evaluate(node.body if test else node.orelse)
        return choose(
            test,
            lambda: self._conditionally(lambda: self.evaluate(node.body)),
            lambda: self._conditionally(lambda: self.evaluate(node.orelse)),
        )

    def _Call(self, node: ast.Call, is_dropped: bool = False) -> Any:
        function, args = self.evaluate(node.func), self._items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update({keyword.arg: value} if keyword.arg else value)
        self.at(node)
        if is_dropped and (reason := getattr(function, "_must_use_result", False)):
            advice = f": {reason}" if isinstance(reason, str) else ""
            raise TypeError(f"the result of {ast.unparse(node.func)} is not used{advice}")
        try:
            return self.builder.call(function, *args, **kwargs)
        except TypeError:
            check_keywords(function, kwargs)
            raise
