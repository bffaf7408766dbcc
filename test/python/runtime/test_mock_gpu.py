"""Launches on GPUs, against a driver that runs nothing and records what it is asked.

A process has one driver, so each test runs in a process of its own. Those are forked from one that
has done their imports, and has not looked for a driver.
"""

import ctypes
import functools
import gc
import json
import os
import pathlib
import struct
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import DriverError
from tegula.runtime import driver

pytestmark = pytest.mark.slow

MOCK = pathlib.Path(__file__).parents[3] / "build" / "lib" / "libmock_cuda.so"


@pytest.fixture(scope="module")
def run_forked():
    """Runs the function of this name with more variables, and returns the process's status."""
    with subprocess.Popen(
        [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as parent:

        def run(name, environment, log):
            print(json.dumps([name, environment, str(log)]), file=parent.stdin, flush=True)
            return int(parent.stdout.readline())

        yield run


def serve():
    gc.freeze()  # A child's collections would copy all of these pages.
    for request in sys.stdin:
        name, environment, log = json.loads(request)
        if (child := os.fork()) == 0:
            os.environ.update(environment)
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 1)
            os.dup2(1, 2)
            return globals()[name]()  # The child then ends as any program does.
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def with_gpus(devices, **environment):
    def decorate(body):
        @pytest.mark.skipif(not MOCK.exists(), reason="the mock driver is not built")
        def test(run_forked, tmp_path):
            settings = {"TEGULA_CUDA_DRIVER": str(MOCK), "MOCK_CUDA_DEVICES": devices}
            settings["TEGULA_CACHE_DIR"] = str(tmp_path / "cache")
            log = tmp_path / "log"
            assert run_forked(body.__name__, settings | environment, log) == 0, log.read_text()

        return body if __name__ == "__main__" else test

    return decorate


@functools.cache
def mock():
    library = ctypes.CDLL(str(MOCK))
    library.mock_cuda_events.restype = ctypes.c_char_p
    return library


def record(action, sizes=()):
    """Returns what the driver was asked during `action`."""
    mock().mock_cuda_record((ctypes.c_uint * len(sizes))(*sizes), len(sizes))
    action()
    return [json.loads(line) for line in mock().mock_cuda_events().splitlines()]


class DeviceArray:
    """64 floats on a GPU, described as CuPy does. `values` is the same memory."""

    dtype = np.dtype(np.float32)

    def __init__(self, device=0, stream=None):
        address = ctypes.c_void_p()
        mock().mock_cuda_set_device(device)
        mock().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(256))
        mock().mock_cuda_set_device(-1)
        self.address, self.stream = address.value, stream
        self.values = np.ctypeslib.as_array((ctypes.c_float * 64).from_address(self.address))

    @property
    def __cuda_array_interface__(self):
        return {**self.values.__array_interface__, "stream": self.stream}


@tegula.jit
def scale(x, out, n=64, factor=2.0, BLOCK: tl.constexpr = 64):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


@with_gpus("9.0")
def test_the_cuda_interface_may_be_an_attribute_of_the_instance():
    class Wrapper:
        def __init__(self, array):
            self.__cuda_array_interface__ = array.__cuda_array_interface__

    x, out = DeviceArray(), DeviceArray()
    *_, launch = record(lambda: scale[(1,)](Wrapper(x), Wrapper(out)), [8, 8])
    assert struct.unpack("2Q", bytes.fromhex("".join(launch["arguments"]))) == (
        x.address,
        out.address,
    )


@with_gpus("9.0")
def test_a_debug_launch_passes_the_bounds_of_each_tensor():
    for x, out in [(DeviceArray(), DeviceArray()), (DeviceArray(), DeviceArray())]:
        *_, launch = record(
            functools.partial(scale[(1,)], x, out, check_bounds=True), [8, 8, 4, 4] + [8] * 4
        )
        bounds = struct.unpack("4q", bytes.fromhex("".join(launch["arguments"][4:])))
        assert bounds == (x.address, x.address + 256, out.address, out.address + 256)


@with_gpus("9.0")
def test_a_launch_reaches_the_driver():
    x, out = DeviceArray(stream=77), DeviceArray(stream=77)
    load, launch = record(lambda: scale[(2, 3)](x, out, 2**40, 0.5, num_warps=2), [8, 8, 8, 4])
    assert (load["call"], launch["call"], launch["name"]) == ("load", "launch", "scale")
    assert (launch["grid"], launch["threads"], launch["stream"]) == ([2, 3, 1], 64, 77)
    assert (
        "".join(launch["arguments"])
        == struct.pack("QQqf", x.address, out.address, 2**40, 0.5).hex()
    )
    again = record(lambda: [scale[grid](x, out, 2**41, num_warps=2) for grid in [(0,), (1,)]])
    assert [event["call"] for event in again] == ["launch"]


@tegula.jit
def product(a, b, out, pitch):
    i, j = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 256)[None, :]
    total = tl.zeros((128, 256), tl.float32)
    for first in range(0, pitch, 32):
        k = first + tl.arange(0, 32)
        left, right = tl.load(a + i * pitch + k[None, :]), tl.load(b + j * pitch + k[:, None])
        total = tl.dot(left, right, total)
    tl.store(out + i * 256 + j, total)


@with_gpus("9.0")
def test_persistent_blocks_get_the_grid_and_clusters_for_unaligned_rows():
    a, out = DeviceArray(), DeviceArray()
    # Four blocks share each program of the small grid.
    for pitch, grid, blocks in [(64, (3, 2, 1), 24), (68, (301, 7, 3), 660), (64, (9, 99, 1), 660)]:
        run = functools.partial(product[grid], a, a, out, pitch, num_warps=8)
        *_, launch = record(run, [8, 8, 8, 4, 4, 4, 4])
        assert launch["grid"] == [blocks, 1, 1]
        assert struct.unpack("3I", bytes.fromhex("".join(launch["arguments"][4:]))) == grid
        assert ("attributes" in launch) == (pitch == 68)


@with_gpus("9.0,8.0,8.9,12.0")
def test_each_device_gets_its_own_code():
    arrays = [DeviceArray(device) for device in range(4)]
    kernels = []
    events = record(lambda: kernels.extend(scale[(1,)](x, x) for x in arrays * 2))
    assert [event["device"] for event in events if event["call"] == "launch"] == [0, 1, 2, 3] * 2
    assert [kernel.metadata.target for kernel in kernels[:4]] == [
        "sm_90a",
        "sm_80",
        "sm_89",
        "sm_90",
    ]
    assert ".target sm_120" in kernels[3].asm["ptx"]
    assert mock().mock_cuda_module_count() == 4


@with_gpus("9.0,8.0")
def test_launch_options_reach_the_driver_as_attributes():
    cooperative, dependent = "2", "6"
    hopper, ampere = DeviceArray(0), DeviceArray(1)

    def attributes(x, grid=(2,), **options):
        return record(lambda: scale[grid](x, x, **options))[-1].get("attributes")

    assert attributes(hopper) is None
    assert attributes(hopper, num_ctas=2) is None
    assert attributes(hopper, launch_pdl=True) == {dependent: 1}
    both = {"launch_pdl": True, "launch_cooperative_grid": True}
    assert attributes(hopper, (132, 16), **both) == {dependent: 1, cooperative: 1}
    assert attributes(ampere, **both) == {cooperative: 1}
    with pytest.raises(tegula.OutOfResources, match=r"resident programs: .* 2128 .* limit is 2112"):
        attributes(hopper, (133, 16), **both)


@with_gpus("9.0", TEGULA_TARGET="sm_80")
def test_the_older_code_path_is_compiled_for_the_card():
    kernel = scale[(1,)](DeviceArray(), DeviceArray())
    assert kernel.metadata.target == "sm_80"
    assert ".target sm_90" in kernel.asm["ptx"]


@with_gpus("9.0,9.0")
def test_mixed_devices_are_refused():
    with pytest.raises(ValueError, match="argument 'x' is on cuda:0, but 'out' is on cuda:1"):
        scale[(1,)](DeviceArray(0), DeviceArray(1))
    with pytest.raises(ValueError, match="argument 'out' is on cuda:1, but 'x' is on cpu"):
        scale[(1,)](np.ones(64, np.float32), DeviceArray(1))
    assert mock().mock_cuda_launch_count() == 0


@with_gpus("9.0,8.0")
def test_a_launch_without_tensors_uses_the_current_device():
    @tegula.jit
    def idle(n):
        pass

    mock().mock_cuda_set_device(1)
    assert record(lambda: idle[(1,)](3))[-1]["device"] == 1
    assert driver.active.get_current_target() == ("cuda", 80, 32)
    assert driver.active.utils.get_device_properties(0)["max_shared_mem"] == 227 * 1024


@with_gpus("9.0,8.0")
def test_threads_launch_on_several_devices():
    def work(x):
        for _ in range(200):
            scale[(1,)](x, x)

    threads = [threading.Thread(target=work, args=(DeviceArray(n % 2),)) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (mock().mock_cuda_launch_count(), mock().mock_cuda_module_count()) == (1200, 2)


@with_gpus("7.5")
def test_an_old_gpu_is_refused():
    assert tegula.is_available() is False
    with pytest.raises(DriverError, match=r"compute capability 7\.5, and tegula needs 8\.0"):
        scale[(1,)](DeviceArray(), DeviceArray())


@with_gpus("")
def test_a_driver_without_gpus_is_not_available():
    assert tegula.is_available() is False


@with_gpus("9.0", TEGULA_CUDA_DRIVER="no-such-driver.so")
def test_the_simulator_needs_no_driver():
    assert tegula.is_available() is False
    x = np.ones(64, np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        scale[(1,)](x, x)
    assert (x == 2).all()


@with_gpus("9.0")
def test_cpu_tensors_beside_a_gpu_warn_once():
    assert tegula.is_available() is True
    x = np.ones(64, np.float32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scale[(1,)](x, x)
        scale[(1,)](x, x, BLOCK=128)
    assert ["simulator, which is slow" in str(warning.message) for warning in caught] == [True]
    assert (x == 4).all()


@with_gpus("9.0")
def test_driver_errors_are_raised_and_leave_the_kernel_usable():
    x = DeviceArray()
    for function, code, name in [
        (b"cuModuleLoadDataEx", 2, "CUDA_ERROR_OUT_OF_MEMORY"),
        (b"cuLaunchKernel", 700, "CUDA_ERROR_ILLEGAL_ADDRESS"),
    ]:
        mock().mock_cuda_fail(function, code, 9)
        with pytest.raises(DriverError, match=name):
            scale[(1,)](x, x)
        mock().mock_cuda_fail(function, code, 0)
        scale[(1,)](x, x)
    assert mock().mock_cuda_launch_count() == 2


@with_gpus("9.0", TEGULA_PTXAS="", PATH="")
def test_without_ptxas_the_driver_compiles_the_ptx():
    x = DeviceArray()
    assert record(lambda: scale[(1,)](x, x))[0]["image"] == "ptx"
    kernel = scale[(1,)](x, x)
    assert "cubin" not in kernel.asm
    assert (kernel.n_regs, kernel.n_spills) == (32, 0)


@with_gpus("9.0")
def test_code_outlives_its_kernel_and_is_loaded_once():
    x = DeviceArray()
    for _ in range(3):
        tegula.jit(scale.fn)[(1,)](x, x)
    assert mock().mock_cuda_module_count() == 1


def order(action):
    """Returns the waits and launches of `action`, each with its streams."""
    events = [event for event in record(action) if event["call"] in ("wait", "launch")]
    return [tuple(e[key] for key in ("call", "stream", "other") if key in e) for e in events]


class Exported:
    """Shows a NumPy array through DLPack alone, as if it were on GPU 0."""

    def __init__(self):
        self.array, self.streams = np.zeros(64, np.float32), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **options):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(**options)
        device_type = open_capsule(capsule, b"dltensor_versioned") + 40
        ctypes.c_int32.from_address(device_type).value = 2
        return capsule


def open_capsule(capsule, name):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


@with_gpus("9.0")
def test_a_launch_is_ordered_with_the_streams_of_its_arrays():
    x, out, exported = DeviceArray(stream=7), DeviceArray(stream=8), Exported()
    launch = scale[(1,)]
    assert order(lambda: launch(x, out)) == [("wait", 7, 8), ("launch", 7), ("wait", 8, 7)]
    assert order(lambda: launch(DeviceArray(), out)) == [("launch", 8)]
    assert order(lambda: launch(exported, out)) == [("launch", 8)]
    assert order(lambda: launch(exported, DeviceArray())) == [("launch", 0)]
    assert [stream for stream in exported.streams if stream != -1] == [8, 1]

    compiled = launch(x, out)
    given = order(lambda: compiled.launch((1,), x, DeviceArray(), 64, 2.0, stream=9))
    assert given == [("wait", 9, 7), ("launch", 9), ("wait", 7, 9)]
    mock().mock_cuda_set_capturing(1)
    assert order(lambda: launch(x, DeviceArray(stream=1))) == [("launch", 7)]

    out.values.flags.writeable = False
    with pytest.raises(ValueError, match="argument 'out' is written, but read-only"):
        launch(x, out)


@with_gpus("9.0")
def test_torch_tensors_are_read_without_python():
    import torch

    # Torch's table for DLPack is changed to place every tensor on GPU 0, with the stream 5.
    table = open_capsule(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    functions = (ctypes.c_void_p * 7).from_buffer_copy(ctypes.string_at(table, 56))
    describing = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    original = describing(functions[5])

    @describing
    def describe(tensor, description):
        status = original(tensor, description)
        (ctypes.c_int32 * 2).from_address(description + 8)[:] = 2, 0
        return status

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def current_stream(kind, device, stream):
        stream[0] = 5
        return 0

    functions[5:] = [ctypes.cast(f, ctypes.c_void_p).value for f in (describe, current_stream)]
    making = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    new_capsule = making(("PyCapsule_New", ctypes.pythonapi))
    torch.Tensor.__dlpack_c_exchange_api__ = new_capsule(functions, b"dlpack_exchange_api", None)

    a, b = torch.zeros(2, 64), torch.nn.Parameter(torch.zeros(64))
    *_, launch = record(lambda: scale[(1,)](a[1], b, check_bounds=True), [8, 8, 4, 4] + [8] * 4)
    bounds = struct.unpack("4q", bytes.fromhex("".join(launch["arguments"][4:])))
    assert bounds == (a.data_ptr(), a.data_ptr() + 512, b.data_ptr(), b.data_ptr() + 256)
    assert launch["stream"] == 5
    first, second = a
    assert scale[(1,)](first, second) is not scale[(1,)](first, b)

    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    scale[(1,)](first, b)
    sys.setprofile(None)
    assert not set(called) - {"__getitem__", "describe", "current_stream"}

    for lazy in a._neg_view(), torch._efficientzerotensor(128)[64:]:
        with pytest.raises(ValueError, match=r"negated lazily|without storage"):
            scale[(1,)](lazy, b)


@with_gpus("9.0")
def test_a_launch_on_the_cpu_does_not_load_the_driver():
    x = np.ones(64, np.float32)
    tuned_scale()[(1,)](x, x)
    scale.warmup(x, x).explain()
    assert (x == 2).all()
    assert MOCK.name not in pathlib.Path("/proc/self/maps").read_text()


def tuned_scale(**options):
    configs = [tegula.Config({"BLOCK": 64}), tegula.Config({"BLOCK": 128})]
    return tegula.autotune(configs, ["n"], warmup=0, rep=0, **options)(tegula.jit(scale.fn))


@with_gpus("9.0")
def test_tuning_restores_device_memory_and_is_stored():
    x, out = DeviceArray(), DeviceArray()
    out.values[:] = 5
    tuned_scale(post_hook=lambda arguments, exception: out.values.fill(0))[(1,)](x, out)
    assert (out.values == 5).all()
    launches = mock().mock_cuda_launch_count()
    assert launches > 2
    tuned_scale()[(1,)](x, out)
    assert mock().mock_cuda_launch_count() == launches + 1


@with_gpus("9.0")
def test_tuning_waits_until_a_capture_is_over():
    kernel, x = tuned_scale(), DeviceArray(stream=5)
    mock().mock_cuda_set_capturing(1)
    with pytest.warns(RuntimeWarning, match="cannot be tuned while a CUDA graph is captured"):
        kernel[(1,)](x, x)
    assert (mock().mock_cuda_launch_count(), kernel.cache) == (1, {})
    mock().mock_cuda_set_capturing(0)
    kernel[(1,)](x, x)
    assert len(kernel.configs_timings) == 2


@with_gpus("9.0,7.5")
def test_info_lists_the_gpus():
    shown = subprocess.check_output([sys.executable, "-m", "tegula", "info"], text=True)
    assert tegula.__version__ in shown
    assert "Mock GPU 0, compute capability 9.0 (sm_90a)" in shown
    assert "Mock GPU 1, compute capability 7.5 (not supported" in shown


if __name__ == "__main__":
    serve()
