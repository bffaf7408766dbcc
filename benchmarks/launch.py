"""Times the host's share of a launch, and the first call in a new process, on a GPU.

usage: python benchmarks/launch.py [FILE.json]

tegula runs beside Triton, if that is installed, and beside a bare cuLaunchKernel of the same
kernel, called from Python with its arguments already packed.
"""

import ctypes
import importlib
import importlib.util
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

import torch

CALLS, ROUNDS = 500, 30  # So few calls that the stream's queue never fills.
COLD_RUNS = {"tegula": 3, "triton": 1}


def make_add(package):
    tl = importlib.import_module(f"{package.__name__}.language")

    def add(x, y, out, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)

    return package.jit(add)


def draw():
    return torch.randn(3, 1024, device="cuda", dtype=torch.bfloat16).unbind()


def bare_launch(kernel, x, y, out):
    """Returns a call of the driver alone, through NVIDIA's bindings or else ctypes."""
    values = [
        ctypes.c_uint64(value) for value in (x.data_ptr(), y.data_ptr(), out.data_ptr(), 1024)
    ]
    pointers = (ctypes.c_void_p * 4)(*map(ctypes.addressof, values))
    function = kernel._function["handle"]
    try:
        from cuda.bindings import driver
    except ImportError:
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
        arguments = (ctypes.c_void_p(function), 1, 1, 1, 128, 1, 1, 0, None, pointers, None)
    else:
        launch, address = driver.cuLaunchKernel, ctypes.addressof(pointers)
        arguments = (
            driver.CUfunction(function),
            1,
            1,
            1,
            128,
            1,
            1,
            0,
            driver.CUstream(0),
            address,
            0,
        )
    return lambda keep=(values, pointers): launch(*arguments)


def launches_of(name, x, y, out):
    package = importlib.import_module(name)
    add = make_add(package)
    configs = [package.Config({"BLOCK": 1024}), package.Config({"BLOCK": 2048})]
    tuned = package.autotune(configs, ["n"])(add)
    calls = {
        name: lambda: add[(1,)](x, y, out, 1024, BLOCK=2048),
        f"{name}, autotuned": lambda: tuned[(1,)](x, y, out, 1024),
        f"{name}, autotuned, grid function": lambda: tuned[lambda meta: (1,)](x, y, out, 1024),
    }
    if name == "tegula":
        calls["bare cuLaunchKernel"] = bare_launch(calls[name](), x, y, out)
    return calls


def time_launches(packages):
    """Returns the best microseconds for each call. They take turns, so that drift hits all."""
    x, y, out = draw()
    calls = {"torch.add": lambda: torch.add(x, y, out=out)}
    for name in packages:
        calls.update(launches_of(name, x, y, out))
    for name, call in calls.items():
        out.zero_()
        call()
        assert torch.equal(out, x + y), name
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / CALLS * 1e6)
    return best


def first_call(name):
    """Runs in a new process. Waits for its turn once torch and CUDA are up."""
    x, y, out = draw()
    torch.cuda.synchronize()
    print("ready", flush=True)
    sys.stdin.readline()
    start = time.perf_counter()
    add = make_add(importlib.import_module(name))
    imported = time.perf_counter()
    add[(1,)](x, y, out, 1024, BLOCK=2048)
    torch.cuda.synchronize()
    print(json.dumps([(imported - start) * 1e3, (time.perf_counter() - imported) * 1e3]))


def time_first_calls(packages, folder):
    """Returns the median milliseconds of the import and of the first call, with an empty cache."""
    runs = []
    for name in packages:
        for _ in range(COLD_RUNS[name]):
            cache = {f"{name.upper()}_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            command = [sys.executable, __file__, "--first-call", name]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            runs.append((name, subprocess.Popen(command, env={**os.environ, **cache}, **pipes)))
    for _, process in runs:
        process.stdout.readline()
    times = {name: [] for name in packages}
    for name, process in runs:
        times[name].append(json.loads(process.communicate("\n")[0]))
    return {
        name: dict(
            zip(("import", "call"), map(statistics.median, zip(*each, strict=True)), strict=True)
        )
        for name, each in times.items()
    }


def main():
    packages = [name for name in COLD_RUNS if importlib.util.find_spec(name)]
    with tempfile.TemporaryDirectory() as folder:
        results = {"gpu": torch.cuda.get_device_name()}
        results["launch_us"] = time_launches(packages)
        results["first_call_ms"] = time_first_calls(packages, folder)
    print(f"Host time of a launch with 5 arguments, {results['gpu']}:")
    for name, microseconds in results["launch_us"].items():
        print(f"  {name:<34} {microseconds:6.2f} us")
    print("In a new process with an empty cache:")
    for name, times in results["first_call_ms"].items():
        print(f"  {name:<8} import {times['import']:6.1f} ms, first call {times['call']:7.1f} ms")
    if len(sys.argv) > 1:
        pathlib.Path(sys.argv[1]).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--first-call"]:
        first_call(sys.argv[2])
    else:
        main()
