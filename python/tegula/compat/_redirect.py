"""Redirects imports of Triton according to who makes them.

`sys.modules` and `sys.meta_path` are shared by the whole process and never see the importer, so the
functions that import are wrapped instead. Real Triton's entries in `sys.modules` are left alone.
"""

from __future__ import annotations

import builtins
import fnmatch
import functools
import importlib
import importlib.util
import os
import sys
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from .._threads import Lock
from ._modules import SUFFIX, stand_in, stays_real

_patterns: set[str] = set()
_folders: set[str] = set()
_lock = Lock()
_INHERITED = "__tegula_redirected__"
# Helion runs its kernels' modules through these. For Inductor's own, the caller is Inductor.
_CODE_CACHE = ("torch._inductor.codecache", "torch._inductor.runtime.compile_tasks")


def _is_triton(name: Any) -> bool:
    return isinstance(name, str) and (name == "triton" or name.startswith("triton."))


def _is_named(name: str) -> bool:
    return any(fnmatch.fnmatchcase(f"{name}.", f"{pattern}.*") for pattern in tuple(_patterns))


def _all_folders() -> tuple[str, ...]:
    """Includes those of the named packages, which may load their own files under other names."""
    packages = (sys.modules.get(name) for name in tuple(_patterns))
    paths = (path for package in packages for path in getattr(package, "__path__", ()))
    return (*_folders, *(os.path.join(os.path.abspath(path), "") for path in paths))


def _is_redirected(namespace: Mapping[str, Any]) -> bool:
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if name.partition(".")[0] in ("triton", "tegula"):  # Even if they lie in a redirected folder.
        return name.endswith(SUFFIX)
    if _INHERITED in namespace or _is_named(name):
        return True
    return isinstance(file, str) and os.path.abspath(file).startswith(_all_folders())


def _runs_for_its_caller(frame: types.FrameType) -> bool:
    is_importlib = frame.f_code.co_name in ("_call_with_frames_removed", "exec_module")
    return is_importlib or frame.f_globals.get("__name__") in _CODE_CACHE


def _inherits(frame: types.FrameType) -> bool:
    """Says whether redirected code runs this module by itself, as it does code that it generated.

    The module is then marked, for the imports that its functions make later.
    """
    runner = frame.f_back if frame.f_code.co_name == "<module>" else None
    while runner and _runs_for_its_caller(runner):
        runner = runner.f_back
    # After an ordinary import, this is a frame of importlib.
    if runner is None or not _is_redirected(runner.f_globals):
        return False
    frame.f_globals[_INHERITED] = True
    return True


def _wrap_import(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level or not _is_triton(name):
            return original(name, globals, locals, fromlist, level)
        frame = sys._getframe(1)
        if not _is_redirected(globals or frame.f_globals) and not _inherits(frame):
            return original(name, globals, locals, fromlist, level)
        if fromlist and stays_real(name):
            return original(name, globals, locals, fromlist, level)
        module = stand_in(name)
        return module if fromlist else stand_in("triton")

    return wrapper


def _wrap_lookup(original: Callable[..., Any], answer: Callable[[str], Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(name: str, package: str | None = None) -> Any:
        if _is_triton(name) and _is_redirected(sys._getframe(1).f_globals):
            return answer(name)
        return original(name, package)

    return wrapper


def _find_spec(name: str) -> Any:
    try:
        return importlib.util.find_spec(name) if stays_real(name) else stand_in(name).__spec__
    except ModuleNotFoundError:
        return None


def _is_replaced(name: str) -> bool:
    return _is_triton(name) and not name.endswith(SUFFIX) and not stays_real(name)


def _warn_if_too_late() -> None:
    real = [module for name, module in sys.modules.copy().items() if module and _is_replaced(name)]
    identities = set(map(id, real))
    for name, module in sys.modules.copy().items() if real else ():
        namespace = getattr(module, "__dict__", {})
        if _is_redirected(namespace) and identities.intersection(map(id, namespace.values())):
            message = f"{name} has already imported Triton and keeps it; call redirect earlier"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return


def redirect(package: str | os.PathLike[str]) -> None:
    """Makes `import triton`, and imports of its submodules, give tegula inside `package`.

    `package` is a module's name and covers its submodules. It may hold `*`, for packages that are
    loaded under a generated name. A path covers all modules in that folder. Code that they
    generate and run is covered too. Call this before the package is imported. All other code keeps
    real Triton, which need not be installed.
    """
    text = os.fspath(package)
    is_folder = not isinstance(package, str) or os.sep in text
    if is_folder and not os.path.isdir(text):
        raise ValueError(f"cannot redirect {text!r}: there is no such folder")
    if not is_folder and (
        not text or any(fnmatch.fnmatchcase(n, text) for n in ("triton", "torch"))
    ):
        raise ValueError(f"cannot redirect {text!r}: name the package that holds the kernels")
    with _lock:
        if not _patterns and not _folders:
            builtins.__import__ = _wrap_import(builtins.__import__)
            importlib.import_module = _wrap_lookup(importlib.import_module, stand_in)
            importlib.util.find_spec = _wrap_lookup(importlib.util.find_spec, _find_spec)
        if is_folder:
            _folders.update(os.path.join(f(text), "") for f in (os.path.abspath, os.path.realpath))
        else:
            _patterns.add(text)
    _warn_if_too_late()
