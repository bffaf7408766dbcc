"""Tensors whose memory is not what it seems, and arrays of other libraries."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def add(x, y, out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))


class Exported:
    """Speaks only DLPack. On a GPU, it works on `stream`."""

    def __init__(self, array, stream=None):
        self.array, self.stream = array, stream

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        if self.stream is None:
            return self.array.__dlpack__(**options)
        if stream != -1:
            is_default = stream in (None, 1)
            own = torch.cuda.default_stream() if is_default else torch.cuda.ExternalStream(stream)
            own.wait_stream(self.stream)
        return self.array.__dlpack__(stream=-1, **options)


def ones():
    return np.ones(64, np.float32)


def test_a_read_only_export_is_read_and_never_written():
    frozen, out = ones(), ones()
    frozen.flags.writeable = False
    add[(1,)](Exported(frozen), frozen, Exported(out))
    with pytest.raises(ValueError, match="argument 'out' is written, but read-only"):
        add[(1,)](Exported(frozen), frozen, Exported(frozen))
    assert (out.tolist(), frozen.tolist()) == ([2] * 64, [1] * 64)


def test_an_interface_may_be_an_attribute_of_the_instance():
    class Wrapper:
        def __init__(self, array):
            self.array, self.__array_interface__ = array, array.__array_interface__

    tuned = tegula.autotune([tegula.Config({}, num_warps=n) for n in (1, 2)], key=[])(add)
    for kernel in (add, tuned):
        out = ones()
        kernel[(1,)](ones(), Wrapper(ones()), Wrapper(out))
        assert out.tolist() == [2] * 64


def test_each_instance_of_a_class_is_judged_by_itself():
    x, out = ones(), ones()
    with pytest.raises(TypeError, match="'y' has the unsupported type"):
        add[(1,)](x, SimpleNamespace(), out)
    add[(1,)](x, SimpleNamespace(__array_interface__=x.__array_interface__), out)
    assert out.tolist() == [2] * 64


def test_an_export_lives_as_long_as_the_launch():
    class BeforeVersion1:
        def __init__(self, value):
            self.value = value

        def __dlpack__(self, stream=None):
            array = np.full(64, self.value, np.float32)
            exports.append(weakref.ref(array))
            return array.__dlpack__()

    exports, out = [], ones()
    add[(1,)](BeforeVersion1(3), BeforeVersion1(4), out)
    assert out.tolist() == [7] * 64
    assert [export() for export in exports] == [None, None]


@pytest.mark.parametrize("obeys", [True, False])
def test_a_producer_that_must_copy_is_refused(obeys):
    class Copying:
        def __dlpack__(self, *, copy, **options):
            if obeys and copy is False:
                raise BufferError("only a copy can be had")
            return ones().__dlpack__(copy=True, **options)

    with pytest.raises(ValueError, match="argument 'out' cannot share its memory"):
        add[(1,)](ones(), ones(), Copying())


def test_the_simulator_keeps_a_kernel_inside_an_export():
    with pytest.raises(tegula.KernelError) as caught:
        add[(1,)](ones(), Exported(ones()[:32]), ones())
    assert caught.value.argument == "y"


@pytest.mark.parametrize("wrap", [lambda t: t, lambda t: tegula.reinterpret(t, tl.float32)])
def test_lazy_tensors_are_refused(wrap, device):
    plain = torch.ones(64, device=device)
    numbers = torch.ones(64, dtype=torch.complex64, device=device).conj()
    zeros = torch._efficientzerotensor(128, device=device)
    add[(1,)](plain, plain, out := torch.zeros_like(plain))  # The refusals follow a cache hit.
    for tensor, message in [
        (numbers.imag, r"negated lazily.*resolve_neg\(\)"),
        (plain._neg_view(), "negated lazily"),
        (numbers, "has elements of torch.complex64"),
        (zeros, "without storage"),
        (zeros[64:], "without storage"),
    ]:
        with pytest.raises((ValueError, TypeError), match=f"'y' .*{message}"):
            add[(1,)](plain, wrap(tensor), out)
    add[(1,)](plain, plain._neg_view().resolve_neg(), out)
    assert not out.any()


class CudaArray:
    def __init__(self, tensor, stream):
        self.tensor = tensor
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | {
            "version": 3,
            "stream": stream.cuda_stream,
        }


def fill_late(stream, tensor, value):
    """Queues a write that a launch will miss unless it waits for `stream`."""
    tensor.fill_(0)  # Loading its code later would wait for the sleep.
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        tensor.fill_(value)


def on_gpu():
    tensors = [torch.zeros(64, device="cuda") for _ in range(3)]
    add[(1,)](*tensors)
    return tensors


@pytest.mark.gpu
@pytest.mark.parametrize("protocol", [CudaArray, Exported])
def test_a_launch_waits_for_the_producer(protocol):
    (x, y, out), producer = on_gpu(), torch.cuda.Stream()
    fill_late(producer, y, 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        add[(1,)](x, protocol(y, producer), out)
        assert out.tolist() == [1] * 64


@pytest.mark.gpu
@pytest.mark.parametrize("protocol", [CudaArray, Exported])
def test_the_producer_waits_for_a_launch(protocol):
    (x, y, out), producer, own = on_gpu(), torch.cuda.Stream(), torch.cuda.Stream()
    fill_late(own, x, 1)
    with torch.cuda.stream(own):
        add[(1,)](x, y, protocol(out, producer))
    with torch.cuda.stream(producer):
        assert out.tolist() == [1] * 64


@pytest.mark.gpu
@pytest.mark.parametrize("pageable", [False, True])
def test_a_launch_on_pinned_tensors_follows_the_current_stream(pageable):
    x, y, out = (torch.zeros(64).pin_memory() for _ in range(3))
    y = torch.zeros(64) if pageable else y
    add[(1,)](x, y, out)
    source, stream = torch.zeros(64, device="cuda"), torch.cuda.Stream()
    fill_late(stream, source, 1)
    with torch.cuda.stream(stream):
        x.copy_(source, non_blocking=True)
        compiled = add[(1,)](x, y, out)
    stream.synchronize()
    assert (out.tolist(), compiled._program.destination.simulated) == ([1] * 64, pageable)
