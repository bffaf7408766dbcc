"""What the kernels compile to. Launches are replaced by compilations, so no GPU is needed."""

import functools
import os
from types import SimpleNamespace

import pytest
import torch

import tegula
from tegula.runtime import _devices
from tegula_kernels import layer_norm, triangle_multiplicative_update
from tegula_kernels._common import device
from tegula_kernels._trimul.reference import random_parameters

WITHOUT_DOTS = ("sum_rows_kernel", "weight_gradient_kernel", "pack_kernel", "fold_kernel")
# The most shared memory that a program may have, from NVIDIA's tables.
SHARED_KIB = {"sm_90a": 227, "sm_80": 163, "sm_86": 99, "sm_120": 99}


@pytest.fixture
def binaries(monkeypatch):
    """The list of what each launch would have run. `TEGULA_TARGET` selects the GPU."""
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    compiled = []

    def compile_only(kernel, grid, args, kwargs):
        compiled.append(kernel.warmup(*args, target=os.environ["TEGULA_TARGET"], **kwargs))

    with tegula.override_launches(compile_only):
        yield compiled


def train_step(c, batch=1, length=5, direction="outgoing", dtype=torch.bfloat16):
    parameters = random_parameters(c, c, dtype, "cpu")
    x = torch.zeros(batch, length, length, c, dtype=dtype)
    leaves = [leaf.requires_grad_() for leaf in (x, *parameters.values())]
    mask = torch.ones(batch, length, length, dtype=torch.bool)
    out = triangle_multiplicative_update(x, direction, mask, **parameters, residual=x)
    torch.autograd.grad(out, leaves, x)


def assert_fits(footprints, target="sm_90a", count=15):
    """No kernel has to give up a buffer of its pipelines."""
    assert len(footprints) == count
    for name, footprint in footprints:
        assert footprint.wanted <= footprint.limit == SHARED_KIB[target] * 1024, name


@pytest.mark.parametrize(
    ("c", "direction", "fused"),
    [(128, "outgoing", "resident_project_kernel"), (256, "incoming", "streamed_project_kernel")],
)
def test_trimul_uses_wgmma_without_spills_or_serialization(binaries, c, direction, fused):
    train_step(c, direction=direction)
    names = [binary.name for binary in binaries]
    assert fused in names
    assert "project_backward_kernel" not in names
    for binary in binaries:
        ptx, name = binary.asm["ptx"], binary.name
        assert ("wgmma.mma_async" in ptx) == (name not in WITHOUT_DOTS), name
        assert "bar.arrive" in ptx or name != "project_kernel"
        # The weights' products take half of the registers, so some addresses wait in L1.
        assert binary.n_spills <= (20 if name.startswith("resident") else 0), name
        assert not binary.wgmma_serialized, name
        if name == "streamed_project_kernel":
            assert {"fetched-again", "pooled"} <= {each.id for each in binary.remarks}


def test_the_backward_is_fused_for_an_fp32_input_too(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    names = []
    with (
        tegula.override_launches(lambda kernel, *launch: names.append(kernel.__name__)),
        torch.autocast("cpu", torch.bfloat16),
    ):
        train_step(128, dtype=torch.float32)
    assert "streamed_project_kernel" in names


@pytest.mark.parametrize(
    ("target", "dtype", "c"),
    [
        ("sm_90a", torch.bfloat16, 512),
        ("sm_86", torch.bfloat16, 512),
        ("sm_80", torch.float32, 512),
        ("sm_86", torch.float32, 256),
    ],
    ids=str,
)
def test_a_wide_trimul_fits_in_shared_memory(footprints, monkeypatch, target, dtype, c):
    monkeypatch.setenv("TEGULA_TARGET", target)
    train_step(c, dtype=dtype)
    assert_fits(footprints, target)


def test_a_wide_trimul_has_the_registers_for_its_wgmma(binaries):
    """ptxas refuses a wgmma whose accumulators do not fit, where it would spill anything else."""
    train_step(512)
    assert sum("wgmma.mma_async" in binary.asm["ptx"] for binary in binaries) > 5
    assert all(binary.asm["cubin"] for binary in binaries)


@pytest.mark.parametrize(
    ("target", "dtype", "c"),
    [
        ("sm_90a", torch.bfloat16, 768),
        ("sm_86", torch.float32, 768),
        ("sm_120", torch.float32, 760),
        ("sm_120", torch.float16, 760),
    ],
    ids=str,
)
def test_the_widest_trimul_fits_if_it_gives_up_buffers(footprints, monkeypatch, target, dtype, c):
    monkeypatch.setenv("TEGULA_TARGET", target)
    train_step(c, dtype=dtype)
    assert len(footprints) >= 15
    assert max(footprint.shared for _, footprint in footprints) <= SHARED_KIB[target] * 1024


@pytest.mark.slow
def test_the_widest_forward_in_fp32_spills_nothing_on_a_small_card(binaries, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_86")
    x = torch.zeros(1, 5, 5, 768)
    triangle_multiplicative_update(x, **random_parameters(768, 768, x.dtype, "cpu"), residual=x)
    assert all(each.id != "frugal" for binary in binaries for each in binary.remarks)
    assert [binary.n_spills for binary in binaries] == [0, 0, 0]


def test_a_config_for_one_code_path_is_not_used_for_another(monkeypatch):
    """A Hopper card also runs sm_80's code, which has room for wider chunks."""
    hopper = SimpleNamespace(
        major=9, multi_processor_count=132, shared_memory_per_block_optin=227 * 1024
    )
    on_gpu = SimpleNamespace(is_cuda=True, get_device=lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: hopper)
    monkeypatch.setattr(device, "_gpu", functools.cache(device._gpu.__wrapped__))
    for stage in ("project", "contract", "emit"):
        name = f"tegula_kernels._trimul.{stage}.card_of"
        monkeypatch.setattr(name, lambda tensor: device.card_of(on_gpu))
    monkeypatch.setattr(
        "tegula.runtime._devices.destination",
        lambda index, wanted=None: _devices.gpu("sm_90a", os.environ["TEGULA_TARGET"]),
    )
    parameters = random_parameters(256, 256, torch.bfloat16, "cpu")
    x = torch.zeros(1, 5, 5, 256, dtype=torch.bfloat16)
    needs = []

    def measure(kernel, grid, args, kwargs):
        needs.append(kernel.footprint(*args, **kwargs).shared)

    for target in ("sm_80", "sm_90a"):
        monkeypatch.setenv("TEGULA_TARGET", target)
        with tegula.override_launches(measure):
            triangle_multiplicative_update(x, **parameters)
    assert len(needs) == 6
    assert max(needs) <= hopper.shared_memory_per_block_optin


def test_configs_are_asked_for_once_whatever_the_length(monkeypatch):
    asked = []
    with tegula.override_launches(lambda *launch: None):
        train_step(128)
        monkeypatch.setattr(tegula.JITFunction, "footprint", lambda *a, **k: asked.append(a))
        train_step(128, batch=2, length=19)
    assert not asked


@pytest.mark.parametrize("c", [64, 128, 256])
@pytest.mark.parametrize("drop_dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_drop_mask_and_another_residual_fit_in_shared_memory(footprints, c, drop_dtype):
    parameters = random_parameters(c, c, torch.bfloat16, "cpu")
    x, residual = torch.zeros(2, 1, 5, 5, c, dtype=torch.bfloat16)
    drop_mask = torch.ones(1, 1, 5, c, dtype=drop_dtype)
    triangle_multiplicative_update(x, **parameters, residual=residual, drop_mask=drop_mask)
    assert_fits(footprints, count=3)


@pytest.mark.parametrize(
    ("c", "h", "dtype"), [(256, 256, torch.bfloat16), (192, 224, torch.float32)], ids=str
)
@pytest.mark.parametrize("add_input", [False, True])
def test_mixed_precision_fits_in_shared_memory(footprints, c, h, dtype, add_input):
    parameters = random_parameters(c, h, torch.float32, "cpu")
    x = torch.zeros(1, 5, 5, c, dtype=dtype)
    with torch.autocast("cpu", torch.bfloat16):
        triangle_multiplicative_update(x, **parameters, residual=x if add_input else None)
    assert_fits(footprints, count=3)


@pytest.mark.parametrize("c", [120, 248])
def test_odd_multiples_of_8_fit_in_shared_memory(footprints, c):
    train_step(c)
    assert_fits(footprints)


def test_one_set_of_binaries_serves_every_length_and_batch(binaries):
    def binaries_for(batch, length):
        binaries.clear()
        train_step(128, batch, length)
        x = torch.zeros(batch, length, 128, requires_grad=True)
        layer_norm(x, 128, torch.ones(128, requires_grad=True)).backward(x)
        return [id(binary) for binary in binaries]

    first = binaries_for(1, 1)
    for batch, length in [(1, 16), (3, 7), (16, 2), (1, 131)]:
        assert binaries_for(batch, length) == first
