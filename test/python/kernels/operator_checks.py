"""What the tests of the registered operators share."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def step(function, block, z, mask):
    """Returns the output and every gradient."""
    out = function(z, mask)
    return out.detach(), *torch.autograd.grad(out, (z, *block.parameters()), out.detach())


def capture(run):
    """Warms `run` up on a side stream, and returns its CUDA graph and the graph's outputs."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()
    with torch.cuda.graph(graph, stream=stream):
        return graph, run()


class Recorder(TorchDispatchMode):
    """Appends each call of one of our operators to `calls`."""

    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "tegula_kernels":
            self.calls.append((operator, [a.detach() if torch.is_tensor(a) else a for a in args]))
        return operator(*args, **kwargs or {})
