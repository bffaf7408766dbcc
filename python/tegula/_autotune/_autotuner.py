"""`@tegula.autotune`: a kernel that times its configs and keeps the fastest."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from .. import _core, _frontend, testing
from .._threads import Lock, cached_property
from ..compiler import _diagnostics, _settings
from ..errors import AutotunerError, OutOfResources
from ..runtime import _arguments, _devices, _guards, _interface
from ..runtime._arguments import Kind
from ..runtime._interface import KernelInterface
from . import _compiling, _stored, _trials
from ._config import Config
from ._heuristics import Heuristics, heuristics
from ._launch import Launch
from ._progress import Progress
from ._scratch import NoTrials

__all__ = ["Autotuner", "Config", "Heuristics", "OutOfResources", "autotune", "heuristics"]

_WARMUP_MS, _REP_MS = 5, 25
# The times of a config that cannot run, and of one that can but was not timed.
_UNUSABLE_TIMES = [math.inf] * len(_trials.QUANTILES)
_UNKNOWN_TIMES = [sys.float_info.max] * len(_trials.QUANTILES)

_Args = tuple[Any, ...]
_Kwargs = dict[str, Any]


def _no_hook(*args: Any, **kwargs: Any) -> None:
    pass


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
        self.pre_hook = pre_hook or _no_hook
        self.post_hook = post_hook or _no_hook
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
        self._lock = Lock()
        # While tuning: why some configs cannot run, and why some were not timed.
        self._failures: dict[Config, Exception] = {}
        self._obstacle = ""

    def _checked(self, option: str, names: Sequence[str] | None) -> list[str]:
        names = [names] if isinstance(names, str) else list(names or ())
        for name in names:
            if name not in self.arg_names:
                message = f"{option} lists {name!r}, but {self._name} has no such parameter"
                _diagnostics.warn(message + _frontend.did_you_mean(name, self.arg_names))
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
        if not warmup and _interface.must_record(self, Autotuner):
            return self[grid](*args, **kwargs)
        if not warmup and _interface.is_overridden():
            return _interface.call_override(self, grid, args, kwargs)
        if not warmup and self._native is not None and not self.pre_run_hooks:
            return self._native.direct(grid)(*args, **kwargs)  # As when a subclass calls this.
        launch = self._launch(args, kwargs, grid, warmup)
        if warmup:
            with self._tuning(launch):
                several = len(self.configs) > 1
                configs = self.prune_configs(launch.run_kwargs) if several else self.configs
                return _compiling.warm_up(launch, configs)
        self.best_config = config = self._select(grid, args, kwargs)[0]
        launch = launch.with_config(config)
        if config.pre_hook:
            config.pre_hook(launch.named)
        return launch.run()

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

    @cached_property
    def _native(self) -> _core.Launcher | None:
        inner = getattr(self.fn, "_launcher", None)
        if inner is None:
            return None
        return _core.tuner_launcher(inner, self, list(self.keys), self._choose, self._bind)

    def _choose(self, grid: Any, args: _Args, kwargs: _Kwargs) -> _core.Choice:
        """Called by the native launcher for a launch that it has no current config for."""
        config, guards = self._select(grid, args, kwargs)
        return config, config.all_kwargs(), config.pre_hook, guards

    @cached_property
    def _launcher(self) -> _core.Launcher | None:
        return self._native if type(self).run is Autotuner.run else None

    def _launch(self, args: _Args, kwargs: _Kwargs, grid: Any, warmup: Any = False) -> Launch:
        return Launch(self._name, self.fn, self.arg_names, args, kwargs, grid, warmup)

    @contextlib.contextmanager
    def _tuning(self, launch: Launch) -> Iterator[None]:
        """Holds the state that `prune_configs` and `_bench` share with their callers."""
        with self._lock:
            self.nargs = launch.positional
            try:
                yield
            finally:
                self.nargs, self._failures, self._obstacle = {}, {}, ""

    def _key(self, named: _Kwargs, device: int) -> tuple[Hashable, ...]:
        """Triton's key: the listed values, then the dtypes. Other code paths add their name."""
        values, dtypes = {}, []
        for name in self.arg_names:
            value: Any = named.get(name)
            kind = _arguments.kind_of_value(value)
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
        launch = self._launch(args, kwargs, grid)
        named, configs = launch.named, self.configs
        watched = [(vars(self), "configs"), (vars(self), "cache")]
        if len(configs) == 1:
            config = configs[0]
            self._refuse_conflicts(config, named)
            guards = _guards.on_items(*watched)
            return config, guards._replace(changed=lambda: configs != [config])

        device, stream = launch.place()
        key = self._key(named, device)
        with self._tuning(launch):
            if key not in self.cache:
                if device != _core.HOST and _core.is_capturing(device, stream):
                    _diagnostics.warn(
                        f"{self._name} cannot be tuned while a CUDA graph is captured, so the "
                        "graph gets its first config. Launch it once beforehand."
                    )
                    pruned = self.prune_configs(launch.run_kwargs)
                    return _compiling.first_usable(launch, pruned), None
                self.cache[key] = self._tune(key, device, launch)
            self._refuse_conflicts(self.cache[key], named)
            return self.cache[key], _guards.on_items(*watched, (self.cache, key))

    def _refuse_conflicts(self, config: Config, named: _Kwargs) -> None:
        if conflicts := sorted(named.keys() & config.all_kwargs().keys()):
            raise ValueError(
                f"{self._name}(): {', '.join(conflicts)} is set both by the launch and by autotune"
            )

    def _tune(self, key: Hashable, device: int, launch: Launch) -> Config:
        start = time.perf_counter()
        configs = self.prune_configs(launch.run_kwargs)
        for config in configs:
            self._refuse_conflicts(config, launch.named)
        # The simulator's speed says nothing of a GPU's.
        if len(configs) == 1 or (device == _core.HOST and self._do_bench is None):
            return _compiling.first_usable(launch, configs)

        stored = self.cache_results and _stored.name(self.fn, key, device, configs, self._do_bench)
        timings = _stored.read(stored, len(configs)) if stored else None
        if timings is None:
            timings = self._time_all(launch, configs)
            if self._obstacle:
                _diagnostics.warn(f"{self._name} runs untuned, because {self._obstacle}")
            elif stored:
                _stored.write(stored, timings)
        self.configs_timings = dict(zip(configs, timings, strict=True))
        self.bench_time = time.perf_counter() - start
        usable = [config for config in configs if config not in self._failures]
        best = min(usable, key=self.configs_timings.__getitem__)
        if _settings.logs("tuning") or os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            _diagnostics.log(f"tuned {self._name} for {key} in {self.bench_time:.2f} s: {best}")
        return best

    def _time_all(self, launch: Launch, configs: Sequence[Config]) -> list[list[float]]:
        self._failures = _compiling.build_all(launch, configs)
        timings = []
        with Progress(f"timing {self._name}", len(configs)) as progress:
            for config in configs:
                times: Any = _UNUSABLE_TIMES
                if config not in self._failures:
                    times = self._bench(*launch.args, config=config, **launch.run_kwargs)
                timings.append([float(t) for t in times] if _is_sequence(times) else [float(times)])
                progress.advance()
        if len(self._failures) == len(set(configs)):
            raise self._failures[configs[0]]
        self.pre_hook(launch.named, reset_only=True)
        return timings

    def _bench(
        self, *args: Any, config: Config, grid: Any = None, warmup: Any = False, **kwargs: Any
    ) -> Any:
        """Times one config, and leaves the tensors as they were. Triton's subclasses call this."""
        hooks = [None if hook is _no_hook else hook for hook in (self.pre_hook, self.post_hook)]
        method = _trials.Method(
            reset_to_zero=self.reset_to_zero,
            restore_value=self.restore_value,
            pre_hook=hooks[0],
            post_hook=hooks[1],
            warmup=self.num_warmups,
            rep=self.num_reps,
            use_cuda_graph=self.use_cuda_graph,
            do_bench=self._do_bench,
        )
        try:
            return _trials.measure(self._launch(args, kwargs, grid), config, method)
        except _compiling.UNUSABLE as error:
            self._failures[config] = error
            return list(_UNUSABLE_TIMES)
        except NoTrials as obstacle:
            self._obstacle = str(obstacle)
            return list(_UNKNOWN_TIMES)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


@_frontend.suggests_keywords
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

    Memory ends as after one launch: trials run on copies of the tensors that the kernel writes,
    and of those in `restore_value` and `reset_to_zero`. The latter are zero in each trial.
    `pre_hook(arguments, reset_only=False)` and `post_hook(arguments, exception)` surround each
    trial, and what they write to the arguments is undone.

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
