"""Measures how compile time and memory grow when a kernel is unrolled further.

Each measurement runs in a new process. Time is CPU time, and ptxas is left out.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time

import tegula
import tegula.language as tl


@tegula.jit
def arithmetic(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 512)
    value = tl.load(x + i)
    for step in tl.static_range(UNROLL):
        value = tl.where(value > step, value * value, value + step)
    tl.store(out + i, value)


@tegula.jit
def copies(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 512)
    for _ in tl.static_range(UNROLL):
        tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)
        i += 512


@tegula.jit
def in_place(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 512)
    for step in tl.static_range(UNROLL):
        tl.store(x + step * n + i, tl.load(x + step * 512 + i) * 2)


@tegula.jit
def reductions(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    value = tl.load(x + i)
    for _ in tl.static_range(UNROLL):
        value = value.T - tl.max(value, 0)
    tl.store(out + i, value)


@tegula.jit
def branches(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 128)
    value = tl.load(x + i)
    for step in tl.static_range(UNROLL):
        if n > step:
            value += tl.load(x + step * 128 + i)
    tl.store(out + i, value)


@tegula.jit
def dots(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.static_range(UNROLL):
        total = tl.dot(tl.load(x + step * 4096 + i), tl.load(x + step * 4096 + 2048 + i).T, total)
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), total)


@tegula.jit
def pipelined_loops(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for step in tl.static_range(UNROLL):
        for k in range(n):
            tile = tl.load(x + (k + step) * 1024 + i)
            total = tl.dot(tile, tile, total)
    tl.store(out + i, total)


@tegula.jit
def descriptors(x, out, n, UNROLL: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [8, 64])
    target = tl.make_tensor_descriptor(out, [n, 64], [64, 1], [8, 64])
    for step in tl.static_range(UNROLL):
        target.store([step * 8, 0], source.load([step * 8, 0]) * 2)


KERNELS = {
    kernel.__name__: kernel
    for kernel in (
        *(arithmetic, copies, in_place, reductions, branches),
        *(dots, pipelined_loops, descriptors),
    )
}


def measure(name, unroll):
    """Seconds in the front end, the passes and LLVM, and the mebibytes that compiling took."""

    def translate(count):
        arguments = tl.float16, tl.float16, 64, count
        return KERNELS[name]._translate(arguments, {}, "sm_90a").kernel.asm["tile"]

    def compile_up_to(text, stage):
        start = time.process_time()
        tegula._core.compile(text, last_stage=stage)
        return time.process_time() - start

    thread_code, ptx = 3, 5  # `tegula_stage` in tegula.h.
    compile_up_to(translate(1), ptx)
    memory, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    text = translate(unroll)
    front = time.process_time() - start
    passes = compile_up_to(text, thread_code)
    llvm = compile_up_to(text, ptx) - passes
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
    return front, passes, llvm, memory / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS))
    parser.add_argument("--unroll", type=int, nargs="+", default=[64, 640])
    parser.add_argument("--here", action="store_true", help="measure in this process")
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure(options.kernels[0], options.unroll[0])))
        return
    print("| Kernel | Unrolled | Front end, s | Passes, s | LLVM, s | Memory, MiB |")
    print("|---|---|---|---|---|---|")
    for name in options.kernels:
        for unroll in options.unroll:
            command = [sys.executable, __file__, name, "--here", "--unroll", str(unroll)]
            output = subprocess.check_output(command, env=os.environ | {"TEGULA_CACHE_MB": "0"})
            *seconds, memory = json.loads(output)
            cells = " | ".join(f"{part:.2f}" for part in seconds)
            print(f"| {name} | {unroll} | {cells} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
