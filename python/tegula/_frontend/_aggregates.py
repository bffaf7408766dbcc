"""Users' classes whose objects hold run-time values."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, ClassVar

from ._annotations import describe_parameter
from ._builder import ACTIVE, current
from ._names import admit
from ._python_calls import call_python
from ._source import JitCallable
from ._tensor import describe, tensor
from ._values import Bundle, to_constant, to_run_time

_Parameter = inspect.Parameter
_OF_PYTHON = ("__annotate__", "__annotate_func__")  # Python 3.14 gives classes these functions.
# The objects whose `__init__` is running, and which may therefore still be assigned to.
_unfinished: set[int] = set()


def _run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a jit function as the kernel would, and any other function as Python."""
    if isinstance(function, JitCallable):
        return current().call(function, *args, **kwargs)
    return call_python(function, args, kwargs) if ACTIVE.get() else function(*args, **kwargs)


def _callable_in_kernels(function: Any) -> Callable[..., Any]:
    def member(*args: Any, **kwargs: Any) -> Any:
        return _run(function, *args, **kwargs)

    member.__name__, member.__doc__ = function.__name__, function.__doc__
    return member


class _Aggregate(Bundle):
    _signature: ClassVar[inspect.Signature]  # Lists the fields.
    _initialize: ClassVar[Callable[..., None] | None]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        initialize = cls._initialize
        if initialize is not None:
            return _run(functools.partial(cls._constructed, initialize), *args, **kwargs)
        try:
            bound = cls._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{cls.__name__}(): {error}") from None
        bound.apply_defaults()
        return replace(object.__new__(cls), bound.arguments)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done the work."""

    @classmethod
    def _constructed(cls, initialize: Callable[..., None], /, *args: Any, **kwargs: Any) -> Any:
        self = object.__new__(cls)
        _unfinished.add(id(self))
        try:
            initialize(self, *args, **kwargs)
        finally:
            _unfinished.remove(id(self))
        for name, field in cls._signature.parameters.items():
            if name not in vars(self) and field.default is _Parameter.empty:
                raise TypeError(f"{cls.__name__}.__init__ did not set the field {name}")
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if id(self) not in _unfinished:
            raise TypeError(f"{describe(self)} cannot change; use tl.aggregate_replace")
        vars(self).update(vars(replace(self, {name: value})))

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)


def replace(instance: Any, changes: dict[str, Any]) -> Any:
    """Returns a copy of an aggregate, with new values for some of its fields."""
    if not isinstance(instance, _Aggregate):
        raise TypeError(f"expected an object of a @tegula.aggregate, not {describe(instance)}")
    values = {}
    for name, given in changes.items():
        field, value = instance._signature.parameters.get(name), admit(given)
        if field is None:
            raise TypeError(f"{type(instance).__name__} has no field {name}")
        if describe_parameter(field).is_constexpr:
            value = to_constant(value)
        elif field.annotation is tensor or str(field.annotation).rpartition(".")[2] == "tensor":
            value = to_run_time(value)
        values[name] = value
    return instance._with(**values)


def _fields(cls: type) -> inspect.Signature:
    notes: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if base is not _Aggregate:
            notes.update(inspect.get_annotations(base))
    kind, empty = _Parameter.POSITIONAL_OR_KEYWORD, _Parameter.empty
    return inspect.Signature(
        [
            _Parameter(name, kind, default=getattr(cls, name, empty), annotation=note)
            for name, note in notes.items()
        ],
        __validate_parameters__=False,  # A subclass may add a field without a default.
    )


def aggregate(cls: type) -> type:
    """Makes a class whose objects kernels can create, pass to functions and carry through loops.

    Its annotations list the fields, which may have defaults. They hold tiles, constants, tuples
    and other aggregates, and cannot change: `tl.aggregate_replace` makes a copy. Methods are jit
    functions, or Python that runs while the kernel compiles, as does an `__init__`.
    """
    if not isinstance(cls, type):
        raise TypeError(f"aggregate decorates a class, not {describe(cls)}")
    members: dict[str, Any] = {"_signature": _fields(cls), "_initialize": None}
    for base in reversed(cls.__mro__[:-1]):
        if "_signature" in vars(base) or base in _Aggregate.__mro__:
            continue  # The class that it was made from is among the bases too.
        for name, member in vars(base).items():
            wrapper = type(member) if isinstance(member, (staticmethod, classmethod)) else None
            function = member.__func__ if wrapper else member
            if name == "__init__":
                members["_initialize"] = staticmethod(function)
            elif isinstance(function, (JitCallable, types.FunctionType)) and name not in _OF_PYTHON:
                function = _callable_in_kernels(function)
                members[name] = wrapper(function) if wrapper else function
    if isinstance(members["_initialize"] and members["_initialize"].__func__, JitCallable):
        raise TypeError(f"{cls.__name__}.__init__ runs as Python, so it cannot be a jit function")
    names = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    bases = (cls,) if issubclass(cls, _Aggregate) else (_Aggregate, cls)
    return type(cls.__name__, bases, members | names | {"__init__": _Aggregate.__init__})
