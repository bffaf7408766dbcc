"""Binding arguments, grids, kinds of tensor, and the errors of a launch."""

import concurrent.futures
import copy
import signal
import subprocess

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor


@tegula.jit
def add(x, out, n, amount=1, BLOCK: tl.constexpr = 32):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + amount, mask=i < n)


@tegula.jit
def count(programs):
    tl.atomic_add(programs, 1)


def test_arguments_bind_by_position_name_and_default(device):
    x = torch.arange(100, device=device)
    out = torch.zeros_like(x)
    add[(4,)](x, out, 100)
    assert torch.equal(out, x + 1)
    add[[2]](BLOCK=64, amount=5, n=100, out=out, x=x, num_warps=2)
    assert torch.equal(out, x + 5)


def test_a_grid_function_sees_all_parameters():
    x, out, seen = np.arange(100), np.zeros(100, np.int64), []

    def grid(meta):
        seen.append(meta)
        return (np.int64(tegula.cdiv(meta["n"], meta["BLOCK"])),)

    add[grid](x, out, n=100, num_warps=1)
    assert list(seen[0]) == add.arg_names
    assert seen[0]["x"] is x
    assert (out == x + 1).all()


def test_an_empty_grid_runs_nothing(device):
    programs = torch.zeros(1, dtype=torch.int32, device=device)
    for grid in [(0,), (2, 3, 4), (3, 0), (2, 2, 0)]:
        count[grid](programs)
    assert programs.item() == 24


def test_a_parameter_may_share_an_options_name():
    @tegula.jit
    def report(out, num_warps: tl.constexpr):
        tl.store(out, num_warps)

    out = np.zeros(1, np.int32)
    assert report[(1,)](out, num_warps=2).metadata.num_warps == out[0] == 2


def test_a_descriptor_is_one_argument(device):
    @tegula.jit
    def copy_block(source, out):
        out.store([0, 0], source.load([16, 0]))

    x = torch.arange(40 * 32.0, device=device).reshape(40, 32)
    for rows in (8, 16):
        out = torch.zeros_like(x)
        copy_block[(1,)](*(TensorDescriptor.from_tensor(t, [rows, 32]) for t in (x, out)))
        assert torch.equal(out[:rows], x[16 : 16 + rows])
        assert not out[rows:].any()


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OnlyDataPtr:
    dtype = tl.float32

    def __init__(self, array):
        self.array = array

    def data_ptr(self):
        return self.array.ctypes.data


def as_parameter(array):
    return torch.nn.Parameter(torch.from_numpy(array))


@pytest.mark.parametrize("wrap", [np.asarray, as_parameter, OnlyDLPack, OnlyDataPtr])
def test_kinds_of_tensor(wrap):
    x, out = np.arange(20, dtype=np.float32), np.zeros(20, np.float32)
    add[(1,)](wrap(x), wrap(out), 20)
    assert (out == x + 1).all()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_a_view_may_reach_all_of_its_storage_and_no_further(wrap):
    x, out = np.arange(64, dtype=np.int32), np.zeros(80, np.int32)
    add[(1,)](wrap(x)[32:33], wrap(out), 32)
    assert (out[:32] == x[32:] + 1).all()
    with pytest.raises(tegula.KernelError, match=r"tl\.load\(x \+ i") as caught:
        add[(2,)](wrap(x)[32:33], wrap(out), 33)
    error = caught.value
    assert (error.argument, error.offset, error.program_id) == ("x", 128, (1, 0, 0))


def read_only(array):
    array.flags.writeable = False
    return array


def fake_tensor():
    with torch._subclasses.FakeTensorMode():
        return torch.empty(4)


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n": ...}, TypeError, "add\\(\\): argument 'n' is missing"),
        ({"BLOK": 4}, KeyError, "no parameter or launch option 'BLOK'. Did you mean 'BLOCK'"),
        ({"n": [4]}, TypeError, "argument 'n' has the unsupported type list"),
        ({"n": "4"}, TypeError, "argument 'n' has the unsupported type str"),
        ({"n": tl.int32}, TypeError, "argument 'n' has the unsupported type dtype"),
        ({"n": 2**64}, OverflowError, "argument 'n' is 18446744073709551616, which does not fit"),
        ({"BLOCK": X}, TypeError, "argument 'BLOCK' must be a constant"),
        ({"x": X.astype(">f4")}, TypeError, "argument 'x' has elements of >f4"),
        ({"x": torch.ones(4) * 1j}, TypeError, "argument 'x' has elements of torch.complex64"),
        ({"x": torch.ones(4, device="meta")}, ValueError, "'x' is a tensor without storage"),
        ({"x": fake_tensor()}, ValueError, "'x' is a tensor without storage \\(FakeTensor"),
        ({"x": torch.ones(4).to_sparse()}, ValueError, "'x' is a tensor without storage"),
        ({"x": tegula.MockTensor(tl.float32)}, TypeError, "'x' is a MockTensor"),
        ({"out": read_only(X.copy())}, ValueError, "argument 'out' is written, but read-only"),
        ({"num_warps": 3}, ValueError, "num_warps must be a power of two, not 3"),
        ({"num_warps": 64}, tegula.OutOfResources, "add needs 2048 and the limit is 1024"),
        ({"num_stages": -1}, ValueError, "num_stages must be 0 or more"),
        ({"num_ctas": 3}, ValueError, "num_ctas must be a power of two up to 16, not 3"),
        ({"grid": 4}, TypeError, "the grid must be a tuple of 1 to 3 integers"),
        ({"grid": (1.0,)}, TypeError, "the grid must be a tuple of 1 to 3 integers"),
        ({"grid": lambda meta: 4}, TypeError, "the grid must be a tuple of 1 to 3 integers"),
        ({"grid": ()}, ValueError, "must have 1 to 3 axes"),
        ({"grid": (1, 1, 1, 1)}, ValueError, "must have 1 to 3 axes"),
        ({"grid": (-1,)}, ValueError, "axis 0 of the grid is -1"),
        ({"grid": (2**31,)}, ValueError, "axis 0 of the grid is 2147483648"),
        ({"grid": (1, 65536)}, ValueError, "axis 1 .* is 65536, and must be from 0 to 65535"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_launch_is_explained_and_does_nothing(arguments, error, message):
    out = np.zeros(4, np.float32)
    arguments = {"x": X, "out": out, "n": 4, "grid": (1,), **arguments}
    grid = arguments.pop("grid")
    with pytest.raises(error, match=message):
        add[grid](**{name: value for name, value in arguments.items() if value is not ...})
    assert not out.any()


def test_mistakes_in_positional_arguments():
    with pytest.raises(TypeError, match="takes 5 positional arguments, but 6 were given"):
        add[(1,)](X, X, 4, 1, 32, 0)
    with pytest.raises(TypeError, match="argument 'out' was given twice"):
        add[(1,)](X, X, 4, out=X)
    with pytest.raises(RuntimeError, match=r"Launch it with add\[grid\]"):
        add(X, X, 4)


def test_an_annotated_argument_must_fit():
    @tegula.jit
    def narrow(n: tl.int8):
        pass

    with pytest.raises(OverflowError, match="'n' is 128, which does not fit in i8"):
        narrow[(1,)](128)
    with pytest.raises(TypeError, match="'n' must be an integer, not float"):
        narrow[(1,)](1.0)
    with pytest.raises(TypeError, match="'n' is annotated as i8, so it cannot be a tensor"):
        narrow[(1,)](X)


def test_too_much_shared_memory_says_how_much_and_what_to_lower(device):
    @tegula.jit
    def product(a, b, out):
        i, k = tl.arange(0, 64), tl.arange(0, 1024)
        x, y = tl.load(a + i[:, None] * 1024 + k), tl.load(b + k[:, None] * 64 + i)
        tl.store(out + i[:, None] * 64 + i, tl.dot(x, y))

    x = torch.zeros(64 * 1024, dtype=torch.float16, device=device)
    with pytest.raises(tegula.OutOfResources, match=r"product needs \d+ bytes.*lower") as caught:
        product[(1,)](x, x, x)
    assert caught.value.required > caught.value.limit > 48 * 1024


def test_too_few_registers_names_the_remedies():
    @tegula.jit
    def product(a, out):
        i, j, k = tl.arange(0, 128)[:, None], tl.arange(0, 256), tl.arange(0, 64)
        x, y = tl.load(a + i * 64 + k), tl.load(a + k[:, None] * 256 + j)
        tl.store(out + i * 256 + j, tl.dot(x, y))

    with pytest.raises(tegula.OutOfResources, match=r"product needs more than.*maxnreg"):
        product.warmup(tl.float16, tl.float32, target="sm_90a", num_warps=8, maxnreg=128)


def test_threads_share_a_kernel(device):
    kernel = tegula.jit(add.fn)
    x = torch.arange(64, device=device)

    def work(amount):
        out = torch.zeros_like(x)
        for _ in range(20):
            compiled = kernel[(2,)](x, out, 64, amount)
        return compiled, torch.equal(out, x + amount)

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        results = set(pool.map(work, range(2, 14)))
    assert [correct for _, correct in results] == [True]


def test_ctrl_c_interrupts_a_simulation(start_python):
    process = start_python("""
        import numpy as np, signal, tegula, tegula.language as tl

        @tegula.jit
        def churn(out, n: tl.int64):
            x = tl.load(out)
            for _ in range(n):
                x = x * x + 1
            tl.store(out, x)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        out = np.zeros(1, np.int32)
        churn[(1,)](out, 16)
        try:
            print("running", flush=True)
            churn[(1,)](out, 2**62)
        except KeyboardInterrupt:
            out[0] = 1
            churn[(1,)](out, 2)
            print("interrupted", out[0])
        """)
    try:
        assert process.stdout.readline() == "running\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "interrupted 5\n"
    finally:
        process.kill()


def test_copies_of_a_model_share_its_kernels():
    assert copy.deepcopy({"kernel": add})["kernel"] is add


@pytest.mark.gpu
def test_a_launch_follows_the_current_stream_into_a_graph():
    kernel = tegula.jit(add.fn)  # It compiles and loads during the capture.
    x = torch.arange(64, device="cuda")
    out, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[(2,)](x, out, 64)
    assert not out.any()
    del kernel
    x += 100
    graph.replay()
    assert torch.equal(out, x + 1)


@pytest.mark.gpu
def test_the_host_tensors_that_a_gpu_launch_takes():
    x, out = torch.arange(32.0), torch.zeros(32, device="cuda")
    with pytest.raises(ValueError, match="argument 'out' is on cuda:0, but 'x' is on cpu"):
        add[(1,)](x, out, 32)
    add[(1,)](torch.empty(0), out, 0)
    pinned = x.pin_memory()
    add[(1,)](pinned, out, 32)
    assert torch.equal(out.cpu(), x + 1)


@pytest.mark.gpu
def test_cupy_arrays_run_on_the_gpu():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(64, dtype=cupy.float32)
        out = cupy.zeros_like(x)
        add[(2,)](x, out, 64)
        assert (out == x + 1).all()
