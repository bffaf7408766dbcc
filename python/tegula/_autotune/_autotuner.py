"""`@tegula.autotune`: a kernel that times its configs and keeps the fastest."""

from __future__ import annotations

import functools
import inspect
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from .. import _core, testing
from ..compiler import _diagnostics, _settings, _toolchain
from ..errors import AutotunerError, OutOfResources
from ..runtime import _arguments, _devices, _guards, _interface, _placement, _tensors, _timing
from ..runtime._arguments import Kind
from ..runtime._compiled import CompiledKernel
from ..runtime._interface import KernelInterface, Prepared
from . import _tuning
from ._config import Config
from ._heuristics import Heuristics, heuristics
from ._snapshot import Snapshot

__all__ = ["Autotuner", "Config", "Heuristics", "OutOfResources", "autotune", "heuristics"]

_QUANTILES = (0.5, 0.2, 0.8)
_WARMUP_MS, _REP_MS = 5, 25
_NEVER = [math.inf] * len(_QUANTILES)

_Args = tuple[Any, ...]
_Kwargs = dict[str, Any]


class Autotuner(KernelInterface[Any]):
    """A kernel with `autotune`, which documents the arguments.

    `cache` maps each key to its config, and `best_config` is that of the latest launch. After
    tuning, `configs_timings` has the times in milliseconds and `bench_time` the seconds spent.
    """

    best_config: Config
    configs_timings: dict[Config, list[float]]
    bench_time: float

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
        prune_configs_by: dict[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = True,
    ) -> None:
        self.fn = self.base_fn = fn
        while not inspect.isroutine(self.base_fn):
            self.base_fn = self.base_fn.fn
        self.arg_names = arg_names
        self.configs = list(configs or ()) or [Config({})]
        self.keys = self._checked("key", key)
        self.reset_to_zero = self._checked("reset_to_zero", reset_to_zero)
        self.restore_value = self._checked("restore_value", restore_value)
        self.pre_hook = pre_hook or self._zero_tensors
        self.post_hook = post_hook or (lambda arguments, exception: None)
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups = _WARMUP_MS if warmup is None else warmup
        self.num_reps = _REP_MS if rep is None else rep
        self.use_cuda_graph = use_cuda_graph
        self.cache_results = cache_results
        self.cache: dict[tuple[Hashable, ...], Config] = {}
        self.nargs: _Kwargs = {}  # The positional arguments, while tuning.
        self._do_bench = do_bench
        self._lock = threading.RLock()
        self._failures: dict[Config, Exception] = {}

    def _checked(self, option: str, names: Sequence[str] | None) -> list[str]:
        names = [names] if isinstance(names, str) else list(names or ())
        for name in names:
            if name not in self.arg_names:
                _diagnostics.warn(
                    f"{option} lists {name!r}, but {self._name} has no such parameter"
                )
        return names

    @property
    def _name(self) -> str:
        return str(self.base_fn.__name__)

    @property
    def do_bench(self) -> Callable[..., Any]:
        return self._do_bench or testing.do_bench

    @do_bench.setter
    def do_bench(self, do_bench: Callable[..., Any]) -> None:
        self._do_bench = do_bench

    @property
    def pre_run_hooks(self) -> Any:
        return self.fn.pre_run_hooks

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> Any:
        """Adds a hook to the jit function below. It sees the trials too."""
        return self.fn.add_pre_run_hook(hook)

    def run(self, *args: Any, grid: Any, warmup: Any = False, **kwargs: Any) -> Any:
        """Launches with the best config. A warmup returns a compiled kernel for each config."""
        if warmup:
            return self._warm_up(args, {**kwargs, "grid": grid, "warmup": warmup})
        if _interface.is_overridden():
            return _interface.call_override(self, grid, args, kwargs)
        if self._native is not None and not self.pre_run_hooks:  # As when a subclass calls this.
            return self._native.direct(grid)(*args, **kwargs)
        self.best_config = config = self._select(grid, args, kwargs)[0]
        return self._run_config(config, args, {**kwargs, "grid": grid, "warmup": False})

    def prune_configs(self, kwargs: _Kwargs) -> list[Config]:
        """Returns the configs worth timing for `self.nargs` and these keyword arguments."""
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError(f"early_config_prune left {self._name} without a config")
        if self.perf_model:
            model, count = self.perf_model, self.configs_top_k
            if isinstance(count, float) and count <= 1:
                count = max(1, int(len(self.configs) * count))
            if not isinstance(count, int) or count < 1:
                raise TypeError(f"top_k is a positive int or a float up to 1.0, not {count!r}")
            if len(configs) > count:
                given = {**self.nargs, **kwargs}
                configs = sorted(configs, key=lambda c: model(**given, **c.all_kwargs()))[:count]
        return configs

    @functools.cached_property
    def _native(self) -> _core.Launcher | None:
        inner = getattr(self.fn, "_launcher", None)
        if inner is None:
            return None
        return _core.tuner_launcher(inner, self, list(self.keys), self._choose, self._bind)

    def _choose(self, grid: Any, args: _Args, kwargs: _Kwargs) -> _core.Choice:
        """Called by the native launcher for a launch that it has no current config for."""
        config, guards = self._select(grid, args, kwargs)
        return config, config.all_kwargs(), config.pre_hook, guards

    @functools.cached_property
    def _launcher(self) -> _core.Launcher | None:
        return self._native if type(self).run is Autotuner.run else None

    def _named(self, args: _Args, kwargs: _Kwargs) -> _Kwargs:
        return {**dict(zip(self.arg_names, args, strict=False)), **_without_launch(kwargs)}

    def _run_config(self, config: Config, args: _Args, kwargs: _Kwargs) -> Any:
        kwargs = {**kwargs, **config.all_kwargs()}
        if config.pre_hook:
            config.pre_hook(self._named(args, kwargs))
        return self.fn.run(*args, **kwargs)

    def _key(self, named: _Kwargs, device: int) -> tuple[Hashable, ...]:
        """Triton's key: the listed values, then the dtypes. Other code paths add their name."""
        values, dtypes = {}, []
        for name in self.arg_names:
            value: Any = named.get(name)
            kind = _arguments.kind_of(type(value))
            if kind in (Kind.TENSOR, Kind.DESCRIPTOR):
                tensor = value if kind is Kind.TENSOR else value.base
                dtypes.append(str(getattr(tensor, "dtype", None)))
            elif name in named:
                values[name] = tuple(value) if isinstance(value, list) else value
        destination = _devices.destination(device)
        usual = destination == _devices.destination_for(destination.architecture)
        path = (
            () if usual else (f"{'cpu' if destination.simulated else 'gpu'} {destination.target}",)
        )
        return *(values[name] for name in self.keys if name in values), *dtypes, *path

    def _select(
        self, grid: Any, args: _Args, kwargs: _Kwargs
    ) -> tuple[Config, _guards.Guards | None]:
        """Returns the config for a launch, and the conditions under which it stays that."""
        named, configs = self._named(args, kwargs), self.configs
        watched = [(vars(self), "configs"), (vars(self), "cache")]
        if len(configs) == 1:
            config = configs[0]
            self._refuse_conflicts(config, named)
            guards = _guards.on_items(*watched)
            return config, guards._replace(changed=lambda: configs != [config])

        device, stream = _placement.place(self._name, list(_arguments.find_tensors(named)))
        key = self._key(named, device)
        with self._lock:
            if key not in self.cache:
                self.nargs = self._named(args, {})
                try:
                    launch = {**kwargs, "grid": grid, "warmup": False}
                    if device != _core.HOST and _core.is_capturing(device, stream):
                        _diagnostics.warn(
                            f"{self._name} cannot be tuned while a CUDA graph is captured, so the "
                            "graph gets its first config. Launch it once beforehand."
                        )
                        return self._first_usable(self.prune_configs(launch), args, launch), None
                    self.cache[key] = self._tune(key, device, args, launch)
                finally:
                    self.nargs, self._failures = {}, {}
            self._refuse_conflicts(self.cache[key], named)
            return self.cache[key], _guards.on_items(*watched, (self.cache, key))

    def _refuse_conflicts(self, config: Config, named: _Kwargs) -> None:
        if conflicts := sorted(named.keys() & config.all_kwargs().keys()):
            raise ValueError(
                f"{self._name}(): {', '.join(conflicts)} is set both by the launch and by autotune"
            )

    def _tune(self, key: Hashable, device: int, args: _Args, kwargs: _Kwargs) -> Config:
        start = time.perf_counter()
        configs = self.prune_configs(kwargs)
        for config in configs:
            self._refuse_conflicts(config, self._named(args, kwargs))
        # The simulator's speed says nothing of a GPU's.
        if len(configs) == 1 or (device == _core.HOST and self._do_bench is None):
            return self._first_usable(configs, args, kwargs)

        stored = self._disk_key(key, device, configs) if self.cache_results else None
        timings = _tuning.read_timings(stored, len(configs)) if stored else None
        if timings is None:
            timings = self._time_all(configs, args, kwargs)
            if len(self._failures) == len(set(configs)):
                raise self._failures[configs[0]]
            if stored:
                _tuning.write_timings(stored, timings)
        self.configs_timings = dict(zip(configs, timings, strict=True))
        self.bench_time = time.perf_counter() - start
        usable = [config for config in configs if config not in self._failures]
        best = min(usable, key=self.configs_timings.__getitem__)
        if _settings.logs("tuning"):
            _diagnostics.log(f"tuned {self._name} for {key} in {self.bench_time:.2f} s: {best}")
        return best

    def _disk_key(self, key: Hashable, device: int, configs: Sequence[Config]) -> str:
        kernel = self.fn
        while not hasattr(kernel, "cache_key"):
            kernel = kernel.fn
        return _toolchain.digest(
            _toolchain.compiler_key(),
            kernel.cache_key,
            "simulator" if device == _core.HOST else _devices.properties(device)["name"],
            _tuning.function_key(self._do_bench),
            *map(repr, (key, *configs)),
        )

    def _shape_descriptors(self, config: Config, args: _Args, kwargs: _Kwargs) -> None:
        """A config's hook may set a descriptor's block shape, which compiling needs."""
        named = self._named(args, {**kwargs, **config.all_kwargs()})
        kinds = (_arguments.kind_of(type(value)) for value in named.values())
        if config.pre_hook and Kind.DESCRIPTOR in kinds:
            config.pre_hook(named)

    def _translate(self, config: Config, args: _Args, kwargs: _Kwargs) -> Prepared | None:
        self._shape_descriptors(config, args, kwargs)
        prepare = getattr(self.fn, "_prepare", None)
        kwargs = {**_without_launch(kwargs), **config.all_kwargs()}
        return prepare(args, kwargs) if prepare else None

    def _first_usable(self, configs: Sequence[Config], args: _Args, kwargs: _Kwargs) -> Config:
        failures = []
        for config in configs:
            try:
                if prepared := self._translate(config, args, kwargs):
                    prepared.kernel._build()
                else:
                    self.fn.run(*args, **{**kwargs, **config.all_kwargs(), "warmup": True})
            except _tuning.UNUSABLE as error:
                failures.append(error)
            else:
                return config
        raise failures[0]

    def _build_all(self, configs: Sequence[Config], args: _Args, kwargs: _Kwargs) -> None:
        """Compiles the configs in parallel, and notes in `_failures` those that cannot run."""
        kernels: dict[Config, CompiledKernel] = {}

        def translate() -> Iterator[CompiledKernel]:
            for config in configs:
                try:
                    if prepared := self._translate(config, args, kwargs):
                        kernels[config] = prepared.kernel
                        yield prepared.kernel
                except _tuning.UNUSABLE as error:
                    self._failures[config] = error

        with _tuning.Progress(f"compiling {self._name}", len(configs)) as progress:
            failures = _tuning.build_all(translate(), progress)
        self._failures.update({c: failures[k] for c, k in kernels.items() if k in failures})

    def _time_all(
        self, configs: Sequence[Config], args: _Args, kwargs: _Kwargs
    ) -> list[list[float]]:
        self._build_all(configs, args, kwargs)
        timings = []
        with _tuning.Progress(f"timing {self._name}", len(configs)) as progress:
            for config in configs:
                unusable = config in self._failures
                times: Any = _NEVER if unusable else self._bench(*args, config=config, **kwargs)
                timings.append([float(t) for t in times] if _is_sequence(times) else [float(times)])
                progress.advance()
        if self.pre_hook != self._zero_tensors:
            self.pre_hook(self._named(args, kwargs), reset_only=True)
        return timings

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> Any:
        """Times one config, and leaves the tensors as they were. Triton's subclasses call this."""
        kwargs = {**kwargs, **config.all_kwargs()}
        named = self._named(args, kwargs)

        def trial() -> None:
            if config.pre_hook:
                config.pre_hook(named)
            self.pre_hook(named)
            try:
                self.fn.run(*args, **kwargs)
            except Exception as error:
                self.post_hook(named, exception=error)
                raise
            self.post_hook(named, exception=None)

        tensors = list(_arguments.find_tensors(named))
        device, stream = _placement.place(self._name, tensors)
        try:
            if prepared := self._translate(config, args, kwargs):
                pairs = zip(prepared.leaves, prepared.kernel._written, strict=True)
                changed = {leaf.name for leaf, written in pairs if written}
                changed.update(self.reset_to_zero, self.restore_value)
                # Nothing says which tensors a hook writes.
                tensors = [leaf for leaf in tensors if leaf.name in changed or config.pre_hook]
            snapshot = Snapshot(self._name, tensors, device)
            try:
                return self._time(trial, snapshot.restore, device, stream)
            finally:
                snapshot.close()
        except _tuning.UNUSABLE as error:
            self._failures[config] = error
            return list(_NEVER)

    def _time(
        self, trial: Callable[[], None], restore: Callable[[], None], device: int, stream: int
    ) -> Any:
        """Every trial starts from the caller's data, since a kernel may index by what it wrote."""

        def restore_and_try() -> None:
            restore()
            trial()

        if self._do_bench:
            return self._do_bench(restore_and_try, quantiles=_QUANTILES)
        if device == _core.HOST:
            return [0.0] * len(_QUANTILES)
        torch = _timing.torch_with_gpu()
        if torch is None or _devices.current_stream(device) != stream:
            wait = functools.partial(_core.synchronize, device, stream)
            times = _timing.with_clock(trial, self.num_warmups, self.num_reps, restore, wait)
        else:
            with torch.cuda.device(device):
                if self.use_cuda_graph:
                    return testing.do_bench_cudagraph(
                        restore_and_try, self.num_reps, None, _QUANTILES
                    )
                times = _timing.with_events(trial, self.num_warmups, self.num_reps, restore)
        return [_timing.quantile(times, fraction) for fraction in _QUANTILES]

    def _zero_tensors(self, named: _Kwargs, reset_only: bool = False) -> None:
        """The default `pre_hook`. After tuning there is nothing to reset: all was restored."""
        for name in () if reset_only else self.reset_to_zero:
            if (tensor := _tensors.unwrap(named.get(name))) is not None:
                (tensor.data if _tensors.is_torch(tensor) else tensor)[...] = 0

    def _warm_up(self, args: _Args, kwargs: _Kwargs) -> list[CompiledKernel]:
        with self._lock:
            self.nargs = self._named(args, {})
            try:
                configs = self.prune_configs(kwargs) if len(self.configs) > 1 else self.configs
                if kwargs["warmup"] is True:
                    self._build_all(configs, args, kwargs)
                kernels = []
                for config in configs:
                    if config not in self._failures:
                        try:
                            self._shape_descriptors(config, args, kwargs)
                            kernels.append(self.fn.run(*args, **kwargs, **config.all_kwargs()))
                        except _tuning.UNUSABLE as error:
                            self._failures[config] = error
                if not kernels:
                    raise self._failures[configs[0]]
                return kernels
            finally:
                self.nargs, self._failures = {}, {}


def _without_launch(kwargs: _Kwargs) -> _Kwargs:
    return {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = True,
) -> Callable[[Any], Autotuner]:
    """Times `configs` for each new value of the arguments in `key`, and of the tensors' dtypes.

    Arguments end as after one launch: those that the kernel writes are restored, as are those in
    `restore_value`. Those in `reset_to_zero` are zero in each trial. `pre_hook(arguments,
    reset_only=False)` and `post_hook(arguments, exception)` surround each trial.

    `prune_configs_by` may have "early_config_prune", a function `(configs, named_args, **kwargs)`
    that returns fewer configs, and "perf_model", which estimates a config's time so that only the
    "top_k" are timed. Each runs for `warmup`, then `rep` milliseconds, in a CUDA graph with
    `use_cuda_graph`; `do_bench(call, quantiles)` replaces that. On CPU tensors without `do_bench`,
    the first config that compiles is taken. With `cache_results`, choices are kept on disk.
    """
    return lambda fn: Autotuner(
        *(fn, fn.arg_names, configs, key, reset_to_zero, restore_value, pre_hook, post_hook),
        *(prune_configs_by, warmup, rep, use_cuda_graph, do_bench, cache_results),
    )
