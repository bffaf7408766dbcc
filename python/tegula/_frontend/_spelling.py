"""Suggestions for misspelt names and keywords."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from ._branches import Frame
from ._builtins import BUILTINS
from ._names import is_ours

_LANGUAGE = "tegula.language"
_PARTS = ("", ".math", ".extra.libdevice", ".extra.cuda")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def did_you_mean(name: Any, known: Iterable[Any]) -> str:
    """Returns a sentence to append to a message, or "" if nothing in `known` is like `name`."""
    import difflib

    names = {each.lower(): each for each in known if isinstance(each, str) and each != name}
    close = difflib.get_close_matches(str(name).lower(), names, 1, 0.7)
    return f". Did you mean '{names[close[0]]}'?" if close else ""


def _elsewhere_in_language(name: str) -> str:
    for part in _PARTS:
        module = sys.modules[_LANGUAGE + part]
        if name in (getattr(module, "__all__", None) or dir(module)):
            return f". Did you mean 'tl{part}.{name}'?"
    return ""


def for_error(error: Exception, frames: list[Frame]) -> str:
    """Returns a suggestion for a name or an attribute that `error` did not find."""
    if isinstance(error, AttributeError) and error.name:
        in_language = isinstance(error.obj, types.ModuleType) and is_ours(error.obj.__name__)
        public = (name for name in dir(error.obj) if not name.startswith("_"))
        found = _elsewhere_in_language(error.name) if in_language else ""
        return found or did_you_mean(error.name, public)
    if isinstance(error, NameError) and error.name and frames:
        source = frames[-1].source
        known = [*source.function.__globals__, *source.cells, *frames[-1].state.variables]
        known += (function.__name__ for function in BUILTINS)
        return _elsewhere_in_language(error.name) or did_you_mean(error.name, known)
    return ""


def check_keywords(function: Any, keywords: Mapping[str, Any]) -> None:
    """Raises TypeError for the first keyword that `function` does not take."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return
    known = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]
    known = [name for name in known if name != "self"]
    for keyword in keywords:
        if keyword not in known:
            name = getattr(function, "__name__", "the function")
            if name == "__init__":
                name = function.__qualname__.removesuffix(".__init__")
            hint = did_you_mean(keyword, known) or f". It takes ({', '.join(known)})"
            message = f"{name}() got an unexpected keyword argument '{keyword}'{hint}"
            raise TypeError(message) from None


def suggests_keywords(function: _Function) -> _Function:
    """Makes a host function suggest a keyword for a misspelt one, as Python does only from 3.13."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError:
            check_keywords(function, keywords)
            raise

    return cast(_Function, call)
