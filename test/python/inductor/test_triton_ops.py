"""`torch.library.triton_op` and `wrap_triton` take tegula's kernels."""

import pytest
import torch
from torch.library import triton_op, wrap_triton

import tegula
import tegula.language as tl
from tegula._torch import _sites

pytestmark = pytest.mark.slow

WHERE = "cuda" if tegula.is_available() else "cpu"


@tegula.autotune([tegula.Config({"BLOCK": 16}), tegula.Config({"BLOCK": 32})], ["n"])
@tegula.jit
def multiply(x, out, n, FACTOR: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, FACTOR * tl.load(x + i, mask=i < n), mask=i < n)


@triton_op("tegula_tests::times", mutates_args=())
def times(x: torch.Tensor, factor: int) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    wrap_triton(multiply)[lambda meta: (tegula.cdiv(n, meta["BLOCK"]),)](x, out, n, factor)
    return out


# The backward's launch differs from the forward's, and Dynamo never sees it.
times.register_autograd(lambda context, gradient: (times(gradient.contiguous(), 5), None))


def test_an_operator_runs_eagerly_and_compiled_and_in_a_second_process(enabled, restart):
    for function in (times, torch.compile(times, fullgraph=True), torch.compile(times)):
        restart()
        _sites._sites.clear()
        x = torch.arange(40.0, device=WHERE).requires_grad_()
        y = function(x, 3)
        y.sum().backward()
        assert torch.equal(y, 3 * x) and x.grad.tolist() == [5] * 40


def test_other_arguments_are_left_to_torch():
    from triton_functions import scaled

    assert wrap_triton(scaled).kernel is scaled
    with pytest.raises(RuntimeError, match="only works on functions"):
        wrap_triton(print)
