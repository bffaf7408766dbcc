"""A compiled kernel stands by itself: it describes itself, pickles and launches."""

import pickle

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula import _core
from tegula.tools.tensor_descriptor import TensorDescriptor


@tegula.jit
def scale(x, pair, bias, n: tl.int64, BLOCK: tl.constexpr):
    out, factor = pair
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


def compile_for(x):
    return scale.warmup(x, (torch.empty_like(x), 2.0), None, 32, BLOCK=16)


def test_it_lists_its_parameters():
    listed = [
        (p.name, p.dtype.signature, p.written) for p in compile_for(torch.ones(32)).parameters
    ]
    assert listed == [
        ("x", "*fp32", False),
        ("pair[0]", "*fp32", True),
        ("pair[1]", "fp32", False),
        ("n", "i64", False),
    ]


def test_a_pickled_copy_launches_without_compiling(device, monkeypatch):
    x = torch.arange(64.0, device=device)
    compiled = compile_for(x)
    stored = pickle.dumps(compiled)
    monkeypatch.setattr(_core, "compile", None)
    copy, out = pickle.loads(stored), torch.zeros_like(x)
    copy.launch((4,), x, (out, 3.0), 64)
    assert torch.equal(out, 3 * x)
    assert (copy.hash, copy.metadata) == (compiled.hash, compiled.metadata)
    with pytest.raises(TypeError, match="has no jit function"):
        copy[(1,)]
    monkeypatch.setattr(_core, "build_hash", lambda: "another")
    with pytest.raises(pickle.UnpicklingError, match="another build"):
        pickle.loads(stored)


def test_arguments_that_it_was_not_compiled_for_are_refused(device):
    x, out = torch.ones(64, device=device), torch.zeros(64, device=device)
    compiled = compile_for(x)
    for arguments, message in [
        ((x.int(), (out, 1.0), 16), r"'x' is \*i32.*compiled for \*fp32"),
        ((x[1:], (out, 1.0), 16), "'x'.*address divisible by 16"),
        ((x, (out, 1.0), 15), "'n'.*value divisible by 4"),
        ((x, (out, 1.0), -16), "'n' is i64 .*not negative"),
        ((x, (out,), 16), "'pair' is"),
        ((x, (out, None), 16), "'pair' is"),
        ((out[32:], (out, 1.0), 16), r"'x' and 'pair\[0\]' overlap"),
    ]:
        with pytest.raises(ValueError, match=message):
            compiled.launch((1,), *arguments)
    assert not out.any()


def test_a_general_binary_takes_special_arguments(device):
    x, out = torch.ones(64, device=device), torch.zeros(64, device=device)
    scale.warmup(x[1:], (x[1:], 2.0), None, -3, BLOCK=16).launch((1,), x, (out, 5.0), 1)
    assert out[:2].tolist() == [5, 0]


def test_a_descriptor_must_have_the_compiled_block(device):
    @tegula.jit
    def total(source, out):
        tl.store(out, tl.sum(source.load([0, 0])))

    x, out = torch.ones(16, 16, device=device), torch.zeros(1, device=device)
    compiled = total.warmup(TensorDescriptor.from_tensor(x, [8, 16]), out)
    compiled.launch((1,), TensorDescriptor.from_tensor(x[:4], [8, 16]), out)
    assert out.item() == 64
    with pytest.raises(ValueError, match="argument 'source'"):
        compiled.launch((1,), TensorDescriptor.from_tensor(x, [16, 16]), out)


def test_code_for_a_gpu_refuses_host_tensors():
    compiled = scale.warmup(tl.float32, (tl.float32, 2.0), None, 32, BLOCK=16, target="sm_80")
    x, out = torch.ones(32).numpy(), np.zeros(32, np.float32)
    with pytest.raises(ValueError, match="runs on a GPU, but its tensors are elsewhere"):
        compiled.launch((1,), x, (out, 2.0), 32)


@pytest.mark.gpu
def test_it_launches_on_the_given_stream():
    x, out = torch.zeros(32, device="cuda"), torch.zeros(32, device="cuda")
    compiled, stream = compile_for(x), torch.cuda.Stream()
    compiled.launch((2,), x.fill_(0), (out, 2.0), 32)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        x.fill_(1)
    compiled.launch((2,), x, (out, 2.0), 32, stream=stream)
    stream.synchronize()
    assert out.tolist() == [2] * 32
