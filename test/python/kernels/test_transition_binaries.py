"""What the transition and the pair bias compile to. Nothing is launched, so no GPU is needed."""

import pytest
import torch

import tegula
from tegula_kernels import PairBias, Transition

BF16, FP32 = torch.bfloat16, torch.float32


def train_step(c, dtype):
    z = torch.zeros(3, 3, c, dtype=dtype, requires_grad=True)
    out = PairBias(c, 16, dtype=dtype)(Transition(c, dtype=dtype)(z, residual=z))
    out.backward(out)


@pytest.mark.parametrize("c", [128, 256])
def test_the_transition_keeps_its_dots_asynchronous(monkeypatch, decided, c):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    binaries = {}

    def compile_only(kernel, grid, args, kwargs):
        binaries[kernel.__name__] = kernel.warmup(*args, target="sm_90a", **kwargs)

    with tegula.override_launches(compile_only):
        train_step(c, BF16)
    for name in ("transition_kernel", "hidden_gradient_kernel", "products_kernel"):
        binary = binaries[name]
        assert decided(binary, "dot", instruction="wgmma"), name
        assert decided(binary, "pipelined", by="producers"), name
        assert not decided(binary, "no-tma"), name
        assert not decided(binary, "frugal"), name
        assert not binary.wgmma_serialized, name


@pytest.mark.parametrize(("c", "dtype"), [(512, BF16), (248, BF16), (256, FP32)], ids=str)
def test_wide_layers_fit_the_card_with_the_least_shared_memory(footprints, monkeypatch, c, dtype):
    monkeypatch.setenv("TEGULA_TARGET", "sm_86")
    train_step(c, dtype)
    assert len(dict(footprints)) == 9
    assert max(footprint.shared for _, footprint in footprints) <= 99 * 1024
