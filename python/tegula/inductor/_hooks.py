"""All that tegula changes in Inductor, and all that it asks of it.

A graph's compiler is chosen once, for its forward and its backward. While that graph is lowered,
the choice goes into the keys of torch's caches, and into the text of each generated kernel. From
then on the text alone decides, in whichever process and at whatever time the kernel is compiled.

    _compile_fx_main            chooses the compiler
    FxGraphHashDetails          keys the caches of graphs, Inductor's and AOTAutograd's
    triton_hash_with_backend    marks each kernel's text, which keys all other caches
    gen_common_triton_imports   makes that text import this module
    _precompile_config          compiles a marked kernel with tegula
    set_driver_to_cpu, _gpu     do nothing for a marked kernel

Each of these does what it did before for a graph that is left to Triton.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from ..compiler import _settings, _toolchain
from ..errors import OutOfResources, TegulaError
from . import _kernel

# A compile worker has imported this much of Inductor, and `install` imports the rest.
_heuristics: Any = importlib.import_module("torch._inductor.runtime.triton_heuristics")
_config: Any = importlib.import_module("torch._inductor.config")

_MARK = "TEGULA"
_ALIAS = "_tegula_hooks"  # This module, in the text of a kernel.
# Torch has renamed this setting, and warns of the older name.
_TIMES_FUSIONS = "benchmark_template_fusion"
if not hasattr(_config, _TIMES_FUSIONS):
    _TIMES_FUSIONS = "benchmark_epilogue_fusion"
_SIMULATION = {
    "cpu_backend": "triton",
    # Timing the simulator would say nothing.
    "triton.autotune_pointwise": False,
    _TIMES_FUSIONS: False,
}


class _Choice(NamedTuple):
    simulate: bool


_enabled: _Choice | None = None
_chosen: contextvars.ContextVar[_Choice | None] = contextvars.ContextVar("tegula", default=None)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function or a method with `wrapper`, which gets the original first."""
    original = inspect.getattr_static(owner, name)
    function = original.__func__ if isinstance(original, classmethod) else original

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(function, *args, **kwargs)

    for method in ("cache_clear", "cache_info"):
        if hasattr(function, method):
            setattr(wrapped, method, getattr(function, method))
    setattr(owner, name, wrapped if function is original else classmethod(wrapped))


# Lowering a graph.


def switch(*, is_enabled: bool, simulate: bool, resets: bool = True) -> None:
    global _enabled
    before, _enabled = _enabled, _Choice(simulate) if is_enabled else None
    if resets and before != _enabled:
        torch.compiler.reset()  # Dynamo would go on calling the other compiler's kernels.


def compile_graph(
    graph: Any, inputs: Any, mode: str | None = None, options: Any = None, **others: Any
) -> Any:
    options = dict(options or {})
    simulate = options.pop("tegula.simulate", _enabled is not None and _enabled.simulate)
    inductor = torch._TorchCompileInductorWrapper(mode, options, None, **others)  # type: ignore[no-untyped-call]
    with _lowering(_Choice(bool(simulate))):
        return inductor(graph, inputs)


def forget_cuda_graphs() -> None:
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


@contextlib.contextmanager
def _lowering(choice: _Choice) -> Iterator[None]:
    token = _chosen.set(choice)
    try:
        with _config.patch(_SIMULATION if choice.simulate else {}):
            yield
    finally:
        _chosen.reset(token)


def _refuse_what_would_use_triton() -> None:
    mode = sys.modules["torch._inductor.compile_fx"].fx_compile_mode
    for setting, is_on in {
        "AOTInductor and cpp_wrapper": _config.cpp_wrapper,
        "fx_wrapper": _config.fx_wrapper,
        "TORCHINDUCTOR_FX_COMPILE_MODE": mode.name != "NORMAL",
    }.items():
        if is_on:
            raise TegulaError(
                f"tegula does not support Inductor's {setting}. Compile this graph with the "
                "default backend, after tegula.inductor.disable()"
            )


def _compile_fx_main(
    original: Any, graph: Any, inputs: Any, inner_compile: Any, *args: Any, **kwargs: Any
) -> Any:
    if (choice := _chosen.get() or _enabled) is None:
        return original(graph, inputs, inner_compile, *args, **kwargs)
    _refuse_what_would_use_triton()
    with _lowering(choice):
        # The backward is lowered by `inner_compile` too, but later and on another thread.
        return original(graph, inputs, _lowering(choice)(inner_compile), *args, **kwargs)


def _mark() -> str:
    """Names the compiler and its settings. A worker reads the target from it."""
    switches = _settings.debug(), _settings.checks_bounds(), _settings.fuses_by_default()
    key = _toolchain.digest(_toolchain.compiler_key(), repr(switches))
    # Inductor replaces some lower-case words in a kernel's text.
    return f"{_MARK}-{_settings.target() or ''}-{key}".upper()


def _hash_details(original: Any, details: Any, *args: Any, **kwargs: Any) -> None:
    original(details, *args, **kwargs)
    if _chosen.get() is not None:
        details.kernel_compiler = _mark()


def _backend_hash(original: Any) -> Any:
    return original() if _chosen.get() is None else _mark()


def _kernel_imports(original: Any, cls: Any) -> Any:
    return original(cls) + ("" if _chosen.get() is None else f"import {__name__} as {_ALIAS}\n")


def _check(owner: Any, name: str, *parameters: str) -> None:
    """Raises unless a function begins with these parameters."""
    found = tuple(inspect.signature(getattr(owner, name)).parameters)
    if found[: len(parameters)] != parameters:
        raise AttributeError(f"{name} takes ({', '.join(found)})")


@functools.cache
def install() -> None:
    """Raises ImportError or AttributeError if this Inductor does not fit."""
    importlib.import_module("triton")  # The generated text imports it.
    compile_fx = importlib.import_module("torch._inductor.compile_fx")
    details = importlib.import_module("torch._inductor.codecache").FxGraphHashDetails
    kernel = importlib.import_module("torch._inductor.codegen.triton").TritonKernel
    tools = importlib.import_module("torch.utils._triton")
    tuner = _heuristics.CachingAutotuner

    _check(compile_fx, "_compile_fx_main", "model_", "example_inputs_", "inner_compile")
    _check(kernel, "gen_common_triton_imports")
    _check(tools, "triton_hash_with_backend")
    _check(tuner, "_create_compile_meta", "self", "cfg")
    _check(tuner, "_create_compile_options", "self", "cfg", "compile_meta")
    _check(_heuristics.CompileResult, "_get_arg_lists", "self", "arg_names", "constexprs")
    _check(_heuristics.GridExpr, "from_meta", "inductor_meta", "cfg")

    _wrap(compile_fx, "_compile_fx_main", _compile_fx_main)
    _wrap(details, "__init__", _hash_details)
    _wrap(tools, "triton_hash_with_backend", _backend_hash)
    _wrap(kernel, "gen_common_triton_imports", _kernel_imports)


# Compiling and launching a kernel.


class _Figures(NamedTuple):
    """What Inductor's tuner reads of a binary."""

    hash: str
    n_regs: int = 0
    n_spills: int = 0
    shared: int = 0


class _Result(_heuristics.CompileResult):  # type: ignore[misc]
    """One compiled config. It holds its tuner, and is pickled with it."""

    def __init__(self, tuner: Any, config: Any, meta: Any, kernel: _kernel.Kernel) -> None:
        """Runs the back end, which lets other threads work meanwhile."""
        self._tuner = tuner
        self._compiled: _kernel.Kernel | OutOfResources = kernel
        usual = kernel.usual
        figures = _Figures(usual.hash)
        try:
            figures = figures._replace(shared=usual.metadata.shared)
        except OutOfResources as error:  # Inductor expects it when the binary is loaded.
            self._compiled = error.with_traceback(None)
        else:
            if not usual._program.destination.simulated:
                figures = figures._replace(n_regs=usual.n_regs or 0, n_spills=usual.n_spills or 0)
        super().__init__(figures, config, meta, tuner.inductor_meta)

    def function(self) -> Any:
        """A worker sends the jit function back without its code, which is then loaded here."""
        if self._tuner.fn.fn is None:
            self._tuner.fn = self._tuner._reload_kernel().fn
        return self._tuner.fn

    def rivals(self) -> list[_kernel.Kernel]:
        kernels = (getattr(each, "tegula_kernel", None) for each in self._tuner.launchers)
        return [each for each in kernels if each is not None and each is not self._compiled]

    def make_launcher(self) -> Any:
        compiled, fn = self._compiled, self._tuner.fn
        if isinstance(compiled, OutOfResources):
            raise _heuristics.OutOfResources(compiled.required, compiled.limit, compiled.name)
        constexprs = [each.num for each in fn.params if each.is_constexpr]
        _, parameters, _ = self._get_arg_lists(fn.arg_names, constexprs)
        scope = {"__on_stream": compiled.launcher(self).on_stream}
        grid = _heuristics.GridExpr.from_meta(self.inductor_meta, self.config)
        lines, arguments = list(grid.prefix), compiled.argument_names
        for name, type in self.compile_meta["signature"].items():
            if type == "*u8":  # It also stands for the types of scales and of packed 4-bit floats.
                lines.append(f"if {name}.dtype != torch.uint8: {name} = {name}.view(torch.uint8)")
        if self.inductor_meta.get("host_tma_descriptor_args"):
            descriptors, arguments = self._host_tma_pre_runner_lines(arguments, arguments)
            lines += descriptors
            module = importlib.import_module("triton.tools.tensor_descriptor")
            scope["TensorDescriptor"] = module.TensorDescriptor
            scope["_host_tma_aligned"] = _heuristics._host_tma_aligned
        extents = f"({grid.x_grid}, {grid.y_grid}, {grid.z_grid})"
        lines.append(f"__on_stream({extents}, stream or 0)({', '.join(arguments)})")
        # A grid may be any expression that Inductor prints, with these modules.
        scope.update({name: sys.modules[name] for name in ("math", "torch", "triton")})  # type: ignore[misc]
        exec("\n    ".join([f"def launcher({', '.join([*parameters, 'stream'])}):", *lines]), scope)
        vars(scope["launcher"]).update(
            self.kernel._asdict(),
            config=self.config,
            cache_hash=self.kernel.hash,
            store_cubin=False,
            tegula_kernel=compiled,
        )
        return scope["launcher"]


def _translate(tuner: Any, config: Any, target: str | None) -> Callable[[], _Result]:
    """Runs the front end, and returns the rest of the work."""
    meta = tuner._create_compile_meta(config)
    options = tuner._create_compile_options(config, meta)
    if meta.get("launch_cooperative_grid"):  # Inductor leaves it out for a CPU.
        options["launch_cooperative_grid"] = True
    destination = _kernel.destination(tuner.device_props, target)
    kernel = _kernel.Kernel(tuner.fn, meta, options, destination)
    return functools.partial(_Result, tuner, config, meta, kernel)


def _precompile_config(original: Any, tuner: Any, config: Any, **others: Any) -> Any:
    mark, _, rest = str(tuner.inductor_meta.get("backend_hash")).partition("-")
    if mark != _MARK:
        return original(tuner, config, **others)
    if unknown := [name for name, value in others.items() if value is not None]:
        raise TegulaError(f"tegula cannot compile Inductor's kernels with {unknown[0]}")
    target = rest.partition("-")[0].lower() or None
    # Inductor asks for its configs one by one, so the first request compiles them all.
    if len(tuner.configs or ()) > 1 and config is tuner.configs[0]:
        jobs = _kernel.side_by_side(_translate(tuner, each, target) for each in tuner.configs)
        tuner._tegula_results = [job.result() for job in jobs]
    ahead: list[_Result] = getattr(tuner, "_tegula_results", [])
    if ahead and ahead[0].config is config:
        return ahead.pop(0)
    return _translate(tuner, config, target)()


def _set_driver(original: Any) -> None:
    """Triton's driver takes a C compiler and a second to start, and there is none for a CPU."""
    if _ALIAS not in sys._getframe(2).f_globals:
        original()


_wrap(_heuristics.CachingAutotuner, "_precompile_config", _precompile_config)
_wrap(_heuristics.triton_helpers, "set_driver_to_cpu", _set_driver)
_wrap(_heuristics.triton_helpers, "set_driver_to_gpu", _set_driver)
