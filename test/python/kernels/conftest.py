"""Fixtures of the kernels' tests."""

import gc
import os

import pytest
import torch

import tegula


@pytest.fixture(autouse=True)
def _repeatable_and_poisoned():
    """Seeds the inputs, and fills fresh tensors with NaN so that an unwritten element shows."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def where():
    """The best device at hand, for tests of the host's side, to which the code path is nothing."""
    torch.compiler.reset()
    return "cuda" if tegula.is_available() else "cpu"


@pytest.fixture
def footprints(monkeypatch):
    """The shared memory that each launch would have needed, on the GPU in `TEGULA_TARGET`."""
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    measured = []

    def measure(kernel, grid, args, kwargs):
        footprint = kernel.footprint(*args, target=os.environ["TEGULA_TARGET"], **kwargs)
        measured.append((kernel.__name__, footprint))

    with tegula.override_launches(measure):
        yield measured


@pytest.fixture
def assert_as_accurate():
    """Compares two results, dicts of tensors, by their relative errors against an exact one."""

    def compare(ours, eager, exact):
        assert ours.keys() == exact.keys()
        for name, want in exact.items():
            assert (ours[name].shape, ours[name].dtype) == (want.shape, eager[name].dtype), name
            ours_error, eager_error = ((r[name].double() - want).norm() for r in (ours, eager))
            # Both errors are sums of random roundings, so equally good methods differ a little.
            # In fp32, eager PyTorch's is within a few roundings of the result itself.
            scatter = 1 + 4 / want.numel() ** 0.5
            floor = 16 * torch.finfo(torch.float32).eps * want.norm()
            assert ours_error <= max(eager_error * scatter, floor), (
                f"{name}: error {ours_error / want.norm():.2e}, "
                f"eager's {eager_error / want.norm():.2e}"
            )

    return compare


@pytest.fixture
def peak_bytes():
    """Measures the most that PyTorch's allocator hands out during a call."""

    def measure(function, device):
        gc.collect()  # Garbage freed during the call would lower its peak.
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            function()
            return torch.cuda.max_memory_allocated() - before
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            function()
        events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
        changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
        return torch.tensor(changes).cumsum(0).max().item()

    return measure
