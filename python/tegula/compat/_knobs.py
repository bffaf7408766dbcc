"""`triton.knobs`: Triton's settings, mapped to tegula's.

A knob that tegula cannot honour reads as what tegula does, and changing it is an error.
"""

from __future__ import annotations

import contextlib
import copy
import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..compiler import _disk_cache, _toolchain
from . import _hooks
from ._missing import NotProvided, missing

propagate_env = True  # Knobs live in the environment, so child processes always get them.
# `HookChain` is left out. SGLang takes it as a sign that it may call the launcher of Triton itself.
_LACKING = (
    *("amd", "build", "proton", "redis", "getenv", "setenv", "env_bool", "env_int", "env_str"),
    *("AutotuneListener", "CompilationListener", "CompileTimes", "JITHook", "JITHookCompileInfo"),
)


class _Variable:
    """A knob that is an environment variable. A callable `default` is called for each read."""

    def __init__(self, key: str, default: Any = None) -> None:
        self.key, self.default = key, default

    def __get__(self, group: Any, owner: Any = None) -> Any:
        text = os.environ.get(self.key)
        if not text:
            return self.default() if callable(self.default) else self.default
        is_switch = isinstance(self.default, bool)
        return text.lower() not in ("0", "false", "off", "no") if is_switch else text

    def __set__(self, group: Any, value: Any) -> None:
        if value is None:
            os.environ.pop(self.key, None)
        else:
            os.environ[self.key] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, group: Any) -> None:
        self.__set__(group, None)


class _Fixed:
    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = f"triton.knobs.{owner.__name__.removesuffix('_knobs')}.{name}"

    def __get__(self, group: Any, owner: Any = None) -> Any:
        return self.value

    def __set__(self, group: Any, value: Any) -> None:
        if value != self.value and (value or self.value):
            raise NotProvided(f"{self.name} = {value!r}")


class _NoHooks(_Fixed):
    """A chain of hooks that stays empty."""

    calls = ()

    def __get__(self, group: Any, owner: Any = None) -> Any:
        return self

    def __set__(self, group: Any, value: Any) -> None:
        if value is not None and value is not self:
            self.add(value)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """Calls each hook, of which there are none."""

    def add(self, hook: Any) -> None:
        raise NotProvided(self.name)

    def remove(self, hook: Any) -> None:
        """As in Triton, a hook that is not there is no error."""


class NvidiaTool(NamedTuple):
    path: str
    version: str


def _tool(tool: _toolchain.Tool) -> NvidiaTool:
    if not (path := _toolchain.find_tool(tool)):
        raise NotProvided(f"triton.knobs.nvidia.{tool.name.lower()}: there is no such program")
    text = subprocess.run([path, "--version"], capture_output=True, text=True, check=True).stdout
    return NvidiaTool(path, "".join(re.findall(r"release (\d+\.\d+)", text)[:1]))


class base_knobs:
    """A group of knobs."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(type(self), name):
            raise NotProvided(f"triton.knobs.{type(self).__name__.removesuffix('_knobs')}.{name}")
        super().__setattr__(name, value)

    @property
    def knob_descriptors(self) -> dict[str, _Variable]:
        return {name: v for name, v in vars(type(self)).items() if isinstance(v, _Variable)}

    def copy(self) -> base_knobs:
        return copy.copy(self)

    def reset(self) -> base_knobs:
        vars(self).clear()
        return self

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Restores the knobs of this group afterwards."""
        own = dict(vars(self))
        variables = {knob: os.environ.get(knob.key) for knob in self.knob_descriptors.values()}
        try:
            yield
        finally:
            vars(self.reset()).update(own)
            for knob, text in variables.items():
                knob.__set__(self, text)


class autotuning_knobs(base_knobs):
    print = _Variable("TRITON_PRINT_AUTOTUNING", False)
    cache = _Fixed(True)
    listener = _Fixed()


class cache_knobs(base_knobs):
    dir = _Variable("TEGULA_CACHE_DIR", _disk_cache.folder)
    dump_dir = _Variable("TEGULA_DUMP_DIR")
    home_dir = _Fixed(os.path.expanduser("~/"))
    override_dir = _Fixed()
    manager_class = _Fixed()
    remote_manager_class = _Fixed()


class compilation_knobs(base_knobs):
    allow_non_constexpr_globals = _Fixed(True)
    always_compile = _Fixed(False)
    disable_line_info = _Fixed(False)
    dump_ir = _Fixed(False)
    dump_ir_extract_di_local_variables = _Fixed(False)
    enable_asan = _Fixed(False)
    fpsan_homomorphic_casts = _Fixed()
    front_end_debugging = _Fixed(False)
    instrumentation_mode = _Fixed("")
    listener = _Fixed()
    override = _Fixed(False)
    store_binary_only = _Fixed(False)
    use_ir_loc = _Fixed()


class language_knobs(base_knobs):
    fp32_default = _Variable("TRITON_F32_DEFAULT")
    default_fp_fusion = _Variable("TRITON_DEFAULT_FP_FUSION", True)
    force_disable_fp_fusion = _Fixed(False)


class nvidia_knobs(base_knobs):
    libdevice_path = _Variable("TEGULA_LIBDEVICE")
    ptxas = property(lambda self: _tool(_toolchain.Tool.PTXAS))
    nvdisasm = property(lambda self: _tool(_toolchain.Tool.NVDISASM))
    disable_ptxas_opt = _Fixed(False)
    ptxas_options = _Fixed()


class runtime_knobs(base_knobs):
    debug = _Variable("TRITON_DEBUG", False)
    jit_cache_hook: Any = None
    jit_post_compile_hook: Any = None
    add_stages_inspection_hook = _Fixed()
    interpret = _Fixed(False)
    override_arch = _Fixed()
    kernel_load_start_hook = _NoHooks()
    kernel_load_end_hook = _NoHooks()
    kernel_unload_hook = _NoHooks()
    launch_enter_hook = _NoHooks()
    launch_exit_hook = _NoHooks()


autotuning = autotuning_knobs()
cache = cache_knobs()
compilation = compilation_knobs()
language = language_knobs()
nvidia = nvidia_knobs()
runtime = runtime_knobs()

_hooks.watch_compiles(lambda: (runtime.jit_cache_hook, runtime.jit_post_compile_hook))


def refresh_knobs() -> None:
    """Does nothing, as each read of a knob looks at the environment."""


def __getattr__(name: str) -> Any:
    if name in _LACKING:
        return missing(f"triton.knobs.{name}")
    raise NotProvided(f"triton.knobs.{name}")
