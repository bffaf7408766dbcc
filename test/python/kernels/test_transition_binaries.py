"""What the transition and the pair bias compile to. Nothing is launched, so no GPU is needed."""

import pytest
import torch

import tegula
from tegula_kernels import PairBias, Transition

BF16, FP32 = torch.bfloat16, torch.float32


def binaries_of(monkeypatch, target, c, dtype):
    """Returns those of a training step, by name. The compiler refuses one that does not fit."""
    monkeypatch.setenv("TEGULA_TARGET", target)
    binaries = {}

    def compile_only(kernel, grid, args, kwargs):
        binaries[kernel.__name__] = kernel.warmup(*args, target=target, **kwargs)

    z = torch.zeros(3, 3, c, dtype=dtype, requires_grad=True)
    with tegula.override_launches(compile_only):
        out = PairBias(c, 16, dtype=dtype)(Transition(c, dtype=dtype)(z, residual=z))
        out.backward(out)
    return binaries


@pytest.mark.parametrize("c", [128, 256])
def test_the_transition_keeps_its_dots_asynchronous(monkeypatch, decided, c):
    binaries = binaries_of(monkeypatch, "sm_90a", c, BF16)
    for name in ("transition_kernel", "hidden_gradient_kernel", "products_kernel"):
        binary = binaries[name]
        assert decided(binary, "dot", instruction="wgmma"), name
        assert decided(binary, "pipelined", by="producers"), name
        assert not decided(binary, "no-tma"), name
        assert not decided(binary, "frugal"), name
        assert not binary.wgmma_serialized, name


@pytest.mark.parametrize(("c", "dtype"), [(512, BF16), (248, BF16), (256, FP32)], ids=str)
def test_wide_layers_fit_the_card_with_the_least_shared_memory(monkeypatch, c, dtype):
    binaries = binaries_of(monkeypatch, "sm_86", c, dtype)
    assert len(binaries) == 9
    assert all(binary.metadata.shared <= 99 * 1024 for binary in binaries.values())
