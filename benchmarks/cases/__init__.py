"""All that `python -m benchmarks run` can time. A case's full name is GROUP/NAME."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from ..harness import UsageError
from ..harness.case import Case
from . import attention, block, esmfold2, launch, layer_norm, plain, suite, transition, trimul

DEFAULT = ["suite", "plain", "trimul", "layer-norm", "launch"]


def select(patterns: Sequence[str], hub: Path | None = None) -> list[Case]:
    """Returns the cases whose group or full name matches a pattern, such as suite/matmul-*.

    `hub` is the folder of the package `esmfold2_trimul`, which adds two cases to the suite.
    """
    groups = {
        "suite": suite.cases() + (trimul.hub_cases(hub) if hub else []),
        "plain": plain.cases(),
        "trimul": list(trimul.cases()),
        "trimul-large": trimul.large_cases(),
        "attention": attention.cases(),
        "layer-norm": layer_norm.cases(),
        "transition": transition.cases(),
        "pair-bias": transition.pair_bias_cases(),
        "block": block.cases(),
        "launch": launch.cases(),
        "esmfold2": esmfold2.cases(),
    }
    cases = {f"{group}/{case.name}": case for group, each in groups.items() for case in each}
    chosen = set()
    for pattern in patterns:
        matches = fnmatch.filter(cases, f"{pattern}/*" if pattern in groups else pattern)
        if not matches:
            raise UsageError(f"no case matches {pattern!r}. There are: {', '.join(cases)}")
        chosen.update(matches)
    return [case._replace(name=name) for name, case in cases.items() if name in chosen]
