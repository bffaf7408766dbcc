"""Compiling a launch for each of a tuner's configs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ..errors import CompileTimeAssertionFailure, OutOfResources
from ..runtime._arguments import Kind, kind_of
from ..runtime._compiled import CompiledKernel
from ._config import Config
from ._launch import Launch
from ._progress import Progress
from ._snapshot import Snapshot

# The errors that rule out one config, and not the kernel.
UNUSABLE = (OutOfResources, CompileTimeAssertionFailure)


def _has_descriptor(value: Any) -> bool:
    kind = kind_of(type(value))
    return kind is Kind.DESCRIPTOR or (kind is Kind.TUPLE and any(map(_has_descriptor, value)))


def configure(launch: Launch, config: Config) -> Launch:
    """Returns the launch with a config, ready to compile: its hook may set a block shape."""
    launch = launch.with_config(config)
    if config.pre_hook and any(map(_has_descriptor, launch.named.values())):
        with Snapshot(launch):
            config.pre_hook(launch.named)
    return launch


def first_usable(launch: Launch, configs: Sequence[Config]) -> Config:
    """Compiles the configs in turn until one can run."""
    failures = []
    for config in configs:
        try:
            configured = configure(launch, config)
            if prepared := configured.prepare():
                prepared.kernel._build()
            else:
                configured.compile()
        except UNUSABLE as error:
            failures.append(error)
        else:
            return config
    raise failures[0]


def build_all(launch: Launch, configs: Sequence[Config]) -> dict[Config, Exception]:
    """Builds each config on a core of its own while the next is translated.

    Returns the reasons why some cannot run.
    """
    from concurrent import futures

    failures: dict[Config, Exception] = {}
    pool = futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)), "tegula-compile")
    try:
        with Progress(f"compiling {launch.name}", len(configs)) as progress:
            jobs = {}
            for config in configs:
                try:
                    if prepared := configure(launch, config).prepare():
                        jobs[pool.submit(prepared.kernel._build)] = config
                except UNUSABLE as error:
                    failures[config] = error
            for job in futures.as_completed(jobs):
                try:
                    job.result()
                except UNUSABLE as error:
                    failures[jobs[job]] = error
                progress.advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def warm_up(launch: Launch, configs: Sequence[Config]) -> list[CompiledKernel]:
    """Returns a compiled kernel for each config that can run."""
    # A warmup for a named target compiles other code than `prepare` does.
    failures = build_all(launch, configs) if launch.warmup is True else {}
    kernels = []
    for config in configs:
        if config not in failures:
            try:
                kernels.append(configure(launch, config).compile())
            except UNUSABLE as error:
                failures[config] = error
    if not kernels:
        raise failures[configs[0]]
    return kernels
