"""Turns seeds into cases, runs them and shrinks those that fail."""

import contextlib
import random
import time

import hypothesis
from hypothesis.database import InMemoryExampleDatabase


def _bytes(seed):
    return random.Random(seed).randbytes(2**14)


def _test(strategy, body):
    """A Hypothesis test that only replays and shrinks what `fuzz_one_input` found."""

    @hypothesis.settings(
        database=InMemoryExampleDatabase(),
        phases=[hypothesis.Phase.reuse, hypothesis.Phase.shrink],
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def test(case):
        body(case)

    return test


def generate(strategy, seed):
    """The case that `seed` stands for, or None if it grows too large.

    Hypothesis's own search favours small cases and near copies. Random bytes give fresh ones.
    """
    cases = []
    _test(strategy, cases.append).hypothesis.fuzz_one_input(_bytes(seed))
    return cases[0] if cases else None


class _StillFails(Exception):
    pass


class _OutOfTime(KeyboardInterrupt):
    """Hypothesis would take any other exception for a failure."""


def shrink(strategy, seed, run, seconds):
    """The shortest case found that fails as `seed` does, and its outcome."""
    deadline, outcomes, failures = time.monotonic() + seconds, {}, {}

    def body(case):
        if time.monotonic() > deadline and failures:
            raise _OutOfTime
        if case not in outcomes:
            outcomes[case] = run(case)
        outcome, first = outcomes[case], next(iter(outcomes.values()))
        if outcome.status == "failed" and outcome.symptom == first.symptom:
            failures[case] = outcome
            raise _StillFails

    # Hypothesis takes a stored case that replays exactly for one that is already shrunk.
    is_first = True

    @hypothesis.strategies.composite
    def padded(draw):
        case = draw(strategy)
        if is_first:
            draw(hypothesis.strategies.booleans())
        return case

    test = _test(padded(), body)
    with contextlib.suppress(_StillFails):
        test.hypothesis.fuzz_one_input(_bytes(seed))
    is_first = False
    if failures:
        with contextlib.suppress(_StillFails, _OutOfTime):
            test()
    return min((failures or outcomes).items(), key=lambda item: len(item[0]))
