"""Translates statements, and calls between functions."""

from __future__ import annotations

import ast
import collections
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

from . import _loops, _ranges
from ._branches import NOTHING, Flag, Frame, branch, condition, if_live, negation
from ._builder import current
from ._builtins import BUILTINS, unrolled
from ._constexpr import constexpr
from ._debug import device_assert
from ._expressions import OPERATORS, UNBOUND, Expressions
from ._foreign import adopt, is_tritons
from ._formatting import formatted
from ._ir import Site
from ._limits import MAX_CALL_DEPTH, STEPS_OF_A_CALL
from ._names import admit, is_ours
from ._python_calls import call_python
from ._scopes import assigned_names, local_names
from ._source import JitCallable
from ._stepping import before_statement
from ._tensor import describe, tensor
from ._values import Bundle, as_annotated, tensors_in, to_constant, to_run_time

Pending = collections.deque[ast.stmt]  # The statements of a block that are still to translate.

_DICT_METHODS = ("get", "keys", "values", "items", "copy", "__contains__", "__getitem__", "__len__")


def _always_jumps(body: list[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], (ast.Return, ast.Break, ast.Continue))


class Translator(Expressions):
    """Translates one call of a function."""

    def function(self) -> Any:
        """Translates the function's body, and returns its result."""
        source, variables = self.frame.source, self.frame.state.variables
        for parameter in source.parameters:
            variables[parameter.name] = as_annotated(variables[parameter.name], parameter)
        self.builder.frames.append(self.frame)
        self.block([*source.tree.body, ast.copy_location(ast.Return(None), source.tree)])
        self.builder.frames.pop()
        result = self.frame.state.result
        return None if result is NOTHING else result

    def block(self, statements: Iterable[ast.stmt]) -> None:
        pending = collections.deque(statements)
        while pending and self.frame.state.live is True:
            node = pending.popleft()
            self.at(node)
            self.builder.spend(1)
            before_statement(self.frame, node)
            if isinstance(node, ast.If):
                self._if(node, pending)
            elif handler := getattr(self, "_" + type(node).__name__, None):
                handler(node)
            else:
                keyword = type(node).__name__.lower().replace("functiondef", "def")
                raise SyntaxError(f"`{keyword}` statements are not supported in a kernel")
        if pending:
            if_live(self.frame, lambda: self.block(pending))

    def _if(self, node: ast.If, pending: Pending) -> None:
        value = self.test(node.test)
        self.at(node)
        test = condition(value)
        if not isinstance(test, tensor):
            pending.extendleft(reversed(node.body if test else node.orelse))
            return
        first, second = list(node.body), list(node.orelse)
        if _always_jumps(first) or _always_jumps(second):
            # What follows belongs to the other branch, and then needs no flag.
            (second if _always_jumps(first) else first).extend(pending)
            pending.clear()
        branch(self.frame, test, lambda: self.block(first), lambda: self.block(second))

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Call):
            self.evaluate(node.value)
            return
        if not isinstance(self._Call(node.value, is_dropped=True), tensor):
            return
        # A hint whose result is dropped applies to the variable that it was given.
        ops, variables = self.builder.block.ops, self.frame.state.variables
        if ops and ops[-1].name == "tile.hint":
            for argument in node.value.args[:1]:
                hinted = isinstance(argument, ast.Name) and variables.get(argument.id)
                if isinstance(hinted, tensor) and hinted.handle is ops[-1].operands[0]:
                    self.assign(argument, tensor(ops[-1].results[0], hinted.dtype, hinted.shape))

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        self.at(node)
        value = to_run_time(value)
        for target in node.targets:
            self.assign(target, value)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = to_run_time(self.evaluate(node.value))
        self.assign(node.target, value)
        return value

    def _AugAssign(self, node: ast.AugAssign) -> None:
        left, right = self.evaluate(node.target), self.evaluate(node.value)
        self.at(node)
        self.assign(node.target, to_run_time(OPERATORS[type(node.op)](left, right)))

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            if isinstance(node.target, ast.Name) and self._means_constexpr(node.annotation):
                self.frame.constexprs.add(node.target.id)
                self.frame.declared.add(node.target.id)
            return
        value = self.evaluate(node.value)
        if isinstance(node.target, ast.Name) and self._means_constexpr(node.annotation):
            self.frame.constexprs.add(node.target.id)
            self.assign(node.target, to_constant(value))
        else:
            self.assign(node.target, to_run_time(value))

    def _means_constexpr(self, note: ast.expr) -> bool:
        if isinstance(note, ast.Name):
            alias = self.builder.reads.item(self.frame.source.function.__globals__, note.id)
            return adopt(alias) is constexpr or note.id == "constexpr"
        return "constexpr" in str(getattr(note, "attr", None) or getattr(note, "value", ""))

    def _Assert(self, node: ast.Assert) -> None:
        holds = self.test(node.test)
        message = self.evaluate(node.msg) if node.msg else ast.unparse(node.test)
        self.at(node)
        device_assert(holds if isinstance(holds, tensor) else bool(holds), message)

    def _Raise(self, node: ast.Raise) -> None:
        text = ast.unparse(node)
        if isinstance(node.exc, ast.Call):
            text = f"{ast.unparse(node.exc.func)}: {' '.join(map(str, self._items(node.exc.args)))}"
        self.at(node)
        raise ValueError(f"compiling reached a `raise` statement: {text}")

    def _Return(self, node: ast.Return) -> None:
        result = self.evaluate(node.value) if node.value else None
        self.at(node)
        if result is not None and self.frame.caller is None:
            raise TypeError("a kernel cannot return a value; store it through a pointer")
        state = self.frame.state
        state.live, state.broke, state.returned = False, True, True
        state.result = to_run_time(result)

    def _Break(self, node: ast.Break) -> None:
        self.frame.state.live, self.frame.state.broke = False, True

    def _Continue(self, node: ast.Continue) -> None:
        self.frame.state.live = False

    def _For(self, node: ast.For) -> None:
        def iteration(item: Any) -> None:
            self.assign(node.target, item)
            self.block(node.body)

        over = self.evaluate(node.iter)
        self.at(node)
        if isinstance(over, _ranges.range):
            names = assigned_names([node.target, *node.body])
            left_early = _loops.range_loop(self.frame, names, over, iteration)
        else:
            left_early = self._unroll(node, unrolled(over), iteration)
        self._loop_else(node, left_early)

    def _unroll(self, node: ast.For, items: Iterable[Any], body: Callable[[Any], None]) -> Flag:
        frame = self.frame
        frame.loop_depth += 1
        for item in items:
            if_live(frame, functools.partial(body, item))
            self.at(node)
            frame.state.live = negation(frame.state.broke)
        frame.loop_depth -= 1
        state = frame.state
        left_early = state.broke
        state.live, state.broke = negation(state.returned), state.returned
        return left_early

    def _While(self, node: ast.While) -> None:
        def test() -> Flag:
            value = self.test(node.test)
            self.at(node)
            return condition(value)

        if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node.test)):
            raise SyntaxError("the test of a `while` cannot assign; use `while True` and `break`")
        names = assigned_names(node.body)
        left_early = _loops.while_loop(self.frame, names, test, lambda: self.block(node.body))
        self._loop_else(node, left_early)

    def _loop_else(self, node: ast.For | ast.While, left_early: Flag) -> None:
        def completed() -> None:
            self.frame.state.resume()
            self.block(node.orelse)

        if node.orelse and isinstance(left_early, tensor):
            branch(self.frame, left_early, lambda: None, completed)
        elif node.orelse and not left_early:
            completed()

    def _Lambda(self, node: ast.Lambda) -> Callable[..., Any]:
        signature = node.args
        if signature.defaults or signature.vararg or signature.kwarg or signature.kwonlyargs:
            self.at(node)
            raise SyntaxError("a lambda in a kernel takes plain positional parameters")
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]

        def apply(*args: Any) -> Any:
            if len(args) != len(names):
                raise TypeError(f"the lambda takes {len(names)} arguments, but got {len(args)}")
            # As in Python, a lambda sees the variables around it as they are when it is called.
            own = dict.fromkeys(local_names([node.body]), UNBOUND) | dict(
                zip(names, args, strict=True)
            )
            variables = dict(collections.ChainMap(own, *self.scopes, self.frame.state.variables))
            site = _call_site()
            result = Translator(Frame(self.frame.source, variables, site)).evaluate(node.body)
            self.builder.site = site
            return result

        return apply


def _call_site() -> Site:
    """Returns the current place, as the site of one more call."""
    current().spend(STEPS_OF_A_CALL)
    site = outer = current().site
    for _ in range(MAX_CALL_DEPTH):
        if outer.caller is None:
            return site
        outer = outer.caller
    raise RecursionError


def _call_jit(function: JitCallable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    builder = current()
    source = builder.reads.item(vars(function), "source")
    try:
        bound = source.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{source.name}(): {error}") from None
    bound.apply_defaults()
    variables = {name: admit(value) for name, value in bound.arguments.items()}
    site = _call_site()
    result = Translator(Frame(source, variables, site)).function()
    builder.site = site
    return result


def _runs_as_python(function: Any) -> bool:
    """Says whether `function` is part of the language, or is known to depend on nothing else."""
    if isinstance(function, type) and issubclass(function, (tuple, Bundle)):
        return True
    owner = getattr(function, "__self__", None)
    if isinstance(owner, (tensor, Bundle, tuple, str, int, float, dict, frozenset)):
        if isinstance(owner, dict) and function.__name__ not in _DICT_METHODS:
            raise TypeError(
                f"a kernel cannot change a dict with {function.__name__}(); make a new one"
            )
        return True
    module = getattr(function, "__module__", None)
    return is_ours(module) or module == "math"


def _is_users_method(function: Any) -> bool:
    """Says whether `function` is a method that the user gave a named tuple or a number."""
    return (
        isinstance(function, types.MethodType)
        and isinstance(function.__self__, (tuple, str, int, float))
        and not tensors_in(function.__self__)
        and not is_ours(function.__module__)
    )


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` as a kernel does."""
    if isinstance(function, (type, types.BuiltinFunctionType)) and function in BUILTINS:
        return admit(BUILTINS[function](*args, **kwargs))
    inner = function
    while not isinstance(inner, (JitCallable, type(None), types.FunctionType, types.MethodType)):
        inner = getattr(inner, "fn", None)  # Autotuners and heuristics wrap a jit function.
    if isinstance(inner, JitCallable):
        return _call_jit(inner, args, kwargs)
    if getattr(function, "_runs_at_compile_time", False) or _is_users_method(function):
        return call_python(function, args, kwargs)
    if not callable(function):
        raise TypeError(f"{describe(function)} cannot be called")
    if not _runs_as_python(function):
        name = getattr(function, "__name__", describe(function))
        homes = type(function).__module__, str(getattr(function, "__module__", ""))
        if any(map(is_tritons, homes)):
            raise TypeError(f"{name} belongs to Triton, and tegula has nothing in its place")
        raise TypeError(
            f"a kernel cannot call {name}; "
            "decorate it with @tegula.jit or @tegula.constexpr_function"
        )
    text = getattr(function, "__self__", None)
    if isinstance(text, str) and function.__name__ in ("format", "join"):
        return formatted(getattr(str, function.__name__), text, *args, **kwargs)
    if isinstance(text, str) or getattr(function, "__module__", None) == "math":
        args = to_constant(args)
    return admit(function(*args, **kwargs))
