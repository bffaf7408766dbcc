"""Inductor's tuners, made by hand for what a graph on CPU tensors never asks of them."""

import pickle

import pytest
import torch
from torch._inductor.runtime import triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties

from tegula.inductor import _hooks

theirs = pytest.importorskip("triton_functions")


def tuner(function, device, signature, constants, warps=(2,), **meta):
    return triton_heuristics.user_autotune(
        configs=[{"num_warps": count} for count in warps],
        filename=function.fn.__code__.co_filename,
        triton_meta={
            "signature": signature,
            "constants": constants,
            "configs": [{(0,): [["tt.divisibility", 16]], (1,): [["tt.divisibility", 16]]}],
            "device": device,
            **meta,
        },
        inductor_meta={
            "backend_hash": _hooks._mark(),
            "autotune_local_cache": False,
            **triton_heuristics.FixedGrid.setup_grid_as_args(),
        },
    )(theirs.triton.jit(function.fn))


@pytest.mark.parametrize("capability, architecture", [(80, "sm_80"), (90, "sm_90a")])
def test_a_worker_compiles_for_a_gpu_without_the_driver(capability, architecture):
    signature = {"x": "*fp32", "out": "*fp32", "stride": "constexpr", "factor": "fp64"}
    device = DeviceProperties("cuda", 0, 132, capability)
    kernel = tuner(theirs.scaled, device, signature, {"stride": 1, "N": 256}, launch_pdl=True)
    kernel.precompile(warm_cache_only=True)
    kernel.prepare_for_pickle()
    [result] = pickle.loads(pickle.dumps(kernel)).compile_results
    ptx = result._compiled.usual.asm["ptx"]
    assert f".target {architecture}\n" in ptx and "ld.global.v4" in ptx
    assert result.kernel.n_regs > 0 and ("griddepcontrol" in ptx) == (capability == 90)


def test_each_config_gets_its_own_binary():
    signature = {"x": "*fp32", "out": "*fp32", "stride": "constexpr", "factor": "fp64"}
    device = DeviceProperties("cpu", None, 1, "")
    kernel = tuner(theirs.scaled, device, signature, {"stride": 1, "N": 256}, warps=(4, 64, 1))
    kernel.precompile()
    assert [launcher.config.num_warps for launcher in kernel.launchers] == [4, 1]
    first, _, last = (each._compiled for each in kernel.compile_results)
    assert [each.usual.metadata.num_warps for each in (first, last)] == [4, 1]
    x = torch.ones(256)
    for launcher in kernel.launchers:
        launcher(x, x, 1, 3.0, 1, 1, 1, stream=0)
        assert len(first._binaries) == len(last._binaries) == 2  # Both are ready for the overlap.
    assert (x == 9).all()


def test_a_descriptor_with_a_ragged_row_gets_a_binary_of_its_own():
    from triton.tools.tensor_descriptor import TensorDescriptor

    signature = {"blocks": "tensordesc<fp32[8, 16]>", "value": "fp32"}
    kernel = tuner(theirs.filled, DeviceProperties("cpu", None, 1, ""), signature, {})
    for width in (16, 5):
        x = torch.zeros(8, 16)
        kernel.run(TensorDescriptor.from_tensor(x[:, :width], [8, 16]), 3.0, 1, 1, 1, stream=0)
        assert (x[:, :width] == 3).all() and x.sum() == 3 * 8 * width
