"""One workload under one contender, in a process of its own.

Autotuners are replaced: in round r, each takes the r-th of a few configs spread evenly over its
list. So all contenders run the same configs, every config's result is compared, and the best time
is found afterwards.
"""

import collections
import functools
import gc
import importlib
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..harness import compilers, timing
from ..harness.case import KERNELS, Machine, describe
from ..harness.workers import Contender
from . import absent_gpu, inputs, stubs

STEPS_PER_TURN, SAMPLE, BLOCKS = 4, 1 << 19, 1024


class Setup(NamedTuple):
    machine: Machine
    sources: Path
    work: Path
    code: Path | None  # Where the machine code goes.
    rounds: int


class LaunchKey(NamedTuple):
    contender: str
    kernel: str
    nth: int  # Counts the kernel's launches in one step.
    config: str


def _intercept_run(cls: type, run: Callable[..., Any]) -> None:
    """Makes `run(original, kernel, args, kwargs)` launch all new instances of `cls`.

    They get a subclass, since overriding `run` is what turns tegula's native launcher off.
    """
    initialize = cls.__init__  # type: ignore[misc]

    @functools.cache
    def subclass(base: Any) -> type:
        def override(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            return run(base.run, kernel, args, kwargs)

        return type(base.__name__, (base,), {"run": override})

    @functools.wraps(initialize)
    def init(kernel: Any, *args: Any, **kwargs: Any) -> None:
        kernel.__class__ = subclass(kernel.__class__)
        initialize(kernel, *args, **kwargs)

    cls.__init__ = init  # type: ignore[misc]


def _digest(tensor: torch.Tensor) -> list[Any]:
    """A sample of the elements, and sums of magnitudes over blocks that cover the rest."""
    flat = tensor.detach().reshape(-1).float()
    sums = flat[: len(flat) // BLOCKS * BLOCKS].abs().view(BLOCKS, len(flat) // BLOCKS).sum(1)
    return [flat[:: len(flat) // SAMPLE | 1].cpu().numpy(), sums.cpu().numpy()]


def results_file(setup: Setup, name: str, contender: Contender, round: int) -> Path:
    return setup.work / f"{name}-{contender.name}-{round}.npz"


class Session:
    def __init__(self, setup: Setup, name: str, contender: Contender, cache: Path) -> None:
        self.setup, self.name, self.contender = setup, name, contender
        self.round, self.rounds, self.config, self.compiling = 0, 1, "", False
        self.launches: list[tuple[str, str, Any]] = []
        self.binaries: dict[str, tuple[str, str, Any, float]] = {}
        self.refused: dict[str, str] = {}
        self.device = device = setup.machine.device
        vars(inputs.place).update(device=device, sources=setup.sources, work=setup.work)
        compilers.use_cache(cache)

        triton: Any = importlib.import_module(str(contender.compiler))
        if device == "meta":
            compilers.builder(contender.compiler, setup.machine.capability)
            absent_gpu.pretend(triton, setup.machine)
        else:
            kernel = compilers.load(contender.compiler, KERNELS / "small.py").warm_up
            kernel[(1,)](torch.zeros(128, device=device))
        if contender.compiler == "tegula":
            for folder in (setup.sources, setup.work):
                importlib.import_module("tegula.compat").redirect(folder)
        else:  # Triton launches a compiled kernel without its jit function.
            compiled = triton.compiler.CompiledKernel
            bind = compiled.__getitem__

            def note_and_bind(binary: Any, grid: Any) -> Any:
                self._note(binary.name, binary)
                return bind(binary, grid)

            compiled.__getitem__ = note_and_bind
        _intercept_run(triton.JITFunction, self._launch)
        _intercept_run(triton.runtime.Autotuner, self._choose)
        stubs.install(triton)
        torch.manual_seed(0)
        self.step = inputs.WORKLOADS[name].make()

    def _note(self, name: str, binary: Any) -> None:
        self.launches.append((name, self.config, binary))

    def _launch(self, run: Any, kernel: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, dry = kernel.fn.__name__, self.device == "meta"
        if self.compiling or dry:
            options = {**kwargs, "warmup": True}
            if dry and self.contender.compiler == "tegula":
                args = compilers.with_storage(args)
                options = {key: compilers.with_storage(value) for key, value in options.items()}
                options["warmup"] = compilers.architecture(self.setup.machine.capability)
            # Collecting all of torch's objects takes longer than most compilations.
            gc.disable()
            try:
                start = time.perf_counter()
                binary = run(kernel, *args, **options)
                seconds = time.perf_counter() - start
            finally:
                gc.enable()
            self.binaries.setdefault(binary.hash, (name, self.config, binary, seconds))
        if not dry:
            binary = run(kernel, *args, **kwargs)
        if not kwargs.get("warmup"):
            self._note(name, binary)
        return binary

    def _choose(self, _: Any, tuner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        if len(configs) > self.setup.rounds:
            spread = np.linspace(0, len(configs) - 1, self.setup.rounds)
            configs = [configs[round(index)] for index in spread]
        self.rounds = max(self.rounds, len(configs))
        for tried in range(len(configs)):  # One that fails gives way to the next.
            tuner.best_config = config = configs[(self.round + tried) % len(configs)]
            label = describe({k: v for k, v in config.all_kwargs().items() if k != "num_ctas"})
            if (key := f"{tuner.base_fn.__name__} {label}") in self.refused:
                continue
            try:
                self.config, merged = label, {**kwargs, **config.all_kwargs()}
                if config.pre_hook:
                    config.pre_hook({**tuner.nargs, **merged})
                return tuner.fn.run(*args, **merged)
            except Exception as error:
                self.refused[key] = f"{type(error).__name__}: {str(error)[-600:]}"
            finally:
                self.config = ""
        raise RuntimeError(f"no config runs: {self.refused}")

    def check(self, rounds: range) -> dict[str, Any]:
        """Compiles with an empty cache, and saves each round's results and the machine code."""
        self.compiling = True
        for self.round in rounds:
            if self.round >= self.rounds and self.round != rounds[0]:
                break
            outputs = inputs.tensors(self.step())
            if self.device != "meta":
                file = results_file(self.setup, self.name, self.contender, self.round)
                np.savez(file, *(part for each in outputs for part in _digest(each)))
        binaries = {}
        for key, (kernel, config, binary, seconds) in self.binaries.items():
            binaries[key] = {"kernel": kernel, "config": config, "compile_s": seconds}
            binaries[key]["shared"] = binary.metadata.shared
            if self.setup.code:
                stem = f"{kernel}.{config[:120] or 'fixed'}.{self.contender.name}.{key[:6]}"
                self._save_code(binary, self.setup.code / self.name, stem)
        return {"binaries": binaries, "refused": self.refused}

    def _save_code(self, binary: Any, folder: Path, stem: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{stem}.ptx").write_text(binary.asm["ptx"])
        if "cubin" in binary.asm:
            (folder / f"{stem}.cubin").write_bytes(binary.asm["cubin"])
        if self.contender.compiler == "tegula":
            (folder / f"{stem}.explain").write_text(binary.explain())

    def warm_up(self) -> None:
        while self.round < self.rounds:
            self.step()
            self.round += 1
        self.flush = torch.zeros(32 << 20 if self.device == "cuda" else 1, device=self.device)
        if self.device == "cuda":
            timing.profile(self.flush.sum)

    def take_turn(self) -> timing.Samples[LaunchKey]:
        """Returns the time on the GPU of each launch, for each config. L2 is emptied each step."""
        expected: list[tuple[str, LaunchKey | None]] = []

        def steps() -> None:
            for round in range(self.rounds):
                self.round = round
                for step in range(1 + STEPS_PER_TURN):  # The first is a warm-up.
                    self.launches.clear()
                    self.flush.sum()
                    self.step()
                    seen: collections.Counter[str] = collections.Counter()
                    for kernel, config, binary in self.launches:
                        key = LaunchKey(self.contender.name, kernel, seen[kernel], config)
                        expected.append((binary.name, key if step else None))
                        seen[kernel] += 1

        if self.device == "cuda":
            events = timing.profile(steps)
        else:  # The simulator has no profiler, so all launches share the time.
            us = timing.wall_us(steps)
            events = [(name, us / len(expected)) for name, _ in expected]
        names = {name for name, _ in expected}
        events = [event for event in events if event[0] in names]
        samples = collections.defaultdict(list)
        # The profiler now and then drops events, and such a turn does not count.
        if [name for name, _ in events] == [name for name, _ in expected]:
            for (_, us), (_, key) in zip(events, expected, strict=True):
                if key:
                    samples[key].append(us)
        return samples


def shared_cache(setup: Setup, name: str, contender: Contender) -> Path:
    return setup.work / "cache" / f"{name}-{contender.name}"


def check(setup: Setup, name: str, contender: Contender, rounds: range) -> dict[str, Any]:
    cache = setup.work / "private" / f"{name}-{contender.name}-{rounds[0]}"
    result = Session(setup, name, contender, cache).check(rounds)
    if cache.exists():
        shutil.copytree(cache, shared_cache(setup, name, contender), dirs_exist_ok=True)
    return result


def ready_to_time(setup: Setup, name: str, contender: Contender) -> Session:
    session = Session(setup, name, contender, shared_cache(setup, name, contender))
    session.warm_up()
    return session
