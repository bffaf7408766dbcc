"""The C launchers that `python -m tegula compile` writes."""

import ctypes
import json
import os
import struct
import sys
from pathlib import Path

import pytest
import sample_kernels
from programs import ROOT, STRICT_C, link_with, loaded_library, run

import tegula
from tegula._cli import main

MOCK = ROOT / "build/lib/libmock_cuda.so"
needs_mock = pytest.mark.skipif(not MOCK.exists(), reason="the mock driver is not built")

INVALID_VALUE, INVALID_HANDLE = 1, 400
C_TYPES = {"Q": ctypes.c_uint64, "q": ctypes.c_int64, "i": ctypes.c_int32, "f": ctypes.c_float}
MATMUL = "*fp16:16, *fp16:16, *fp32:16, i32, i32:16, i32:16, BM=128, BN=128, BK=64"


@pytest.fixture(autouse=True)
def _keep_the_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def cuda_headers():
    wheels = (Path(folder, "nvidia/cu13") for folder in sys.path)
    roots = (*wheels, Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")))
    return next(root / "include" for root in roots if (root / "include/cuda.h").exists())


def build(folder, kernel, signature, options, cc_arguments):
    main(["compile", kernel, "--signature", signature, "-o", str(folder), *options])
    includes = ("-isystem", cuda_headers(), f"-I{folder}")
    run("cc", *STRICT_C, *includes, *folder.glob("*.c"), *cc_arguments, "-o", folder / "built")
    return folder / "built"


def build_example(folder, kernel, target, driver):
    options = ["--target", target, "--name", "matmul", "--num-warps", "8"]
    sources = [ROOT / "docs/examples/aot/main.c", *link_with(driver)]
    return build(folder, f"{ROOT}/docs/tutorials/matmul.py:{kernel}", MATMUL, options, sources)


class Launcher:
    """A generated launcher, loaded on the mock driver. `codes` gives its parameters' types."""

    def __init__(self, folder, kernel, signature, codes, file=sample_kernels.__file__, options=()):
        shared = ["-shared", "-fPIC", *link_with(MOCK)]
        library = build(folder, f"{file}:{kernel}", signature, ["--name", "k", *options], shared)
        self.codes = codes
        self.library = ctypes.CDLL(library, os.RTLD_DEEPBIND)  # The real driver may be loaded.
        self.library.k_check.restype = self.library.mock_cuda_events.restype = ctypes.c_char_p
        self.library.mock_cuda_set_device(0)
        self.module = (ctypes.c_void_p * 8)()
        assert self.library.k_load(self.module) == 0

    def convert(self, values):
        return [C_TYPES[code](value) for code, value in zip(self.codes, values, strict=True)]

    def launch(self, *values, grid=(3, 2, 1)):
        """Returns the status, and the calls that reached the driver."""
        sizes = [struct.calcsize(code) for code in self.codes]
        self.library.mock_cuda_record((ctypes.c_uint * len(sizes))(*sizes), len(sizes))
        status = self.library.k_launch(
            self.module, ctypes.c_void_p(77), *grid, *self.convert(values)
        )
        return status, list(map(json.loads, self.library.mock_cuda_events().splitlines()))

    def allocate(self):
        pointer = ctypes.c_uint64()
        assert self.library.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(16384)) == 0
        return pointer.value

    def chosen_binary(self, *values, **options):
        """Launches, and returns which of the module's functions ran."""
        assert self.launch(*values, **options)[0] == 0
        self.library.mock_cuda_last_function.restype = ctypes.c_void_p
        is_general = self.library.mock_cuda_last_function() == self.module[1]
        return "general" if is_general else "usual"

    def objection(self, *values):
        assert self.launch(*values) == (INVALID_VALUE, [])
        return self.library.k_check(*self.convert(values)).decode()


@needs_mock
def test_arguments_reach_the_driver_only_as_specialized(tmp_path):
    launcher = Launcher(tmp_path, "scale", "*fp16:16, i32:16:+, i32:1, fp32, 128, *fp64", "QiifQ")
    values = (4096, 32, 1, 0.5, 8)
    status, [launch] = launcher.launch(*values)
    assert (status, launch["name"], launch["threads"]) == (0, "scale", 128)
    assert (launch["grid"], launch["stream"]) == ([3, 2, 1], 77)
    assert "".join(launch["arguments"]) == struct.pack("<QiifQ", *values).hex()

    assert launcher.objection(4098, 32, 1, 0.5, 8) == "'x' must be aligned to 16 bytes"
    assert launcher.objection(4096, 33, 1, 0.5, 8) == "'n' must be divisible by 16"
    assert launcher.objection(4096, -32, 1, 0.5, 8) == "'n' must not be negative"
    assert launcher.objection(4096, 32, 2, 0.5, 8) == "'stride' must be 1"
    assert launcher.objection(4096, 32, 1, 0.5, 4) == "'bias' must be aligned to 8 bytes"
    assert launcher.launch(*values, grid=(3, 0, 1)) == (0, [])
    assert launcher.library.k_unload(launcher.module) == 0
    assert launcher.launch(*values) == (INVALID_HANDLE, [])


@needs_mock
def test_the_allocations_choose_the_binary(tmp_path):
    launcher = Launcher(tmp_path, "reverse", "*fp32:16, *fp32:16, *fp32:16", "QQQ")
    a, b, c = (launcher.allocate() for _ in range(3))
    for pointers in [(a, b, c), (a, a + 16, c), (0, 0, c)]:
        assert launcher.chosen_binary(*pointers) == "usual"
    unknown = 4096
    for pointers in [(a, b, a), (a, b, b + 16), (a + 8192, b, a), (unknown, b, c), (a, b, unknown)]:
        assert launcher.chosen_binary(*pointers) == "general"

    before = launcher.library.mock_cuda_module_count()
    assert launcher.library.k_unload(launcher.module) == 0
    assert launcher.library.mock_cuda_module_count() == before - 2
    run("c++", "-fsyntax-only", "-xc++", "-isystem", cuda_headers(), tmp_path / "k.c")


@needs_mock
def test_offsets_that_may_wrap_choose_the_general_binary(tmp_path):
    launcher = Launcher(tmp_path, "repeat", "*fp32:16:restrict, *fp32:16:restrict, i32:16", "QQi")
    assert launcher.chosen_binary(16, 32, 64, grid=(2**22, 1, 1)) == "usual"
    assert launcher.chosen_binary(16, 32, 64, grid=(2**22 + 1, 1, 1)) == "general"
    run("c++", "-fsyntax-only", "-xc++", "-isystem", cuda_headers(), tmp_path / "k.c")


@needs_mock
def test_a_restricted_pointer_is_not_tested(tmp_path):
    launcher = Launcher(tmp_path, "reverse", "*fp32:16:restrict, *fp32:16, *fp32:16", "QQQ")
    a, b = launcher.allocate(), launcher.allocate()
    assert launcher.chosen_binary(a + 8192, b, a) == "usual"
    assert launcher.chosen_binary(b, a, a) == "general"


@pytest.mark.parametrize(
    "signature",
    ["*fp32:16, *fp32:16, *fp32:16:restrict", "*fp32:restrict, *fp32:restrict:16, *fp32"],
)
def test_without_possible_overlap_there_is_one_binary_and_no_test(tmp_path, signature):
    kernel = f"{sample_kernels.__file__}:reverse"
    main(["compile", kernel, "--signature", signature, "-o", str(tmp_path)])
    source = (tmp_path / "reverse.c").read_text()
    assert source.count("cuLaunchKernel") == 1
    assert "cuPointerGetAttribute" not in source


@needs_mock
def test_a_debug_build_passes_the_bounds_too(tmp_path):
    launcher = Launcher(
        tmp_path, "reverse", "*fp32, *fp32, *fp32", "QQQ", options=["--check-bounds"]
    )
    launcher.library.mock_cuda_record((ctypes.c_uint * 9)(*[8] * 9), 9)
    launcher.library.k_launch(launcher.module, None, 1, 1, 1, *launcher.convert([4, 8, 12]))
    passed = json.loads(launcher.library.mock_cuda_events())["arguments"]
    assert "".join(passed) == struct.pack("<9q", 4, 8, 12, *[-(2**63), 2**63 - 1] * 3).hex()


@needs_mock
def test_launch_options_become_attributes(tmp_path):
    cooperative, clusters, dependent = "2", "4", "6"
    options = ["--launch-pdl", "--launch-cooperative-grid"]
    _, [launch] = Launcher(tmp_path / "a", "nothing", "", "", options=options).launch()
    assert launch["attributes"] == {dependent: 1, cooperative: 1}

    signature = "tensordesc<fp16[64, 64]>:restrict, *fp32:16"
    launcher = Launcher(tmp_path / "b", "squares", signature, "QiiqqQ", options=["--multicast"])
    for programs, attributes in [(4, {clusters: 2}), (3, {})]:
        _, [*_, launch] = launcher.launch(1024, 256, 64, 64, 1, 16, grid=(programs, 1, 1))
        assert launch["attributes"] == attributes


@needs_mock
def test_persistent_blocks_take_the_grid(tmp_path):
    signature = "tensordesc<fp16[64, 64]>:restrict, *fp32:16"
    launcher = Launcher(tmp_path, "squares", signature, "QiiqqQ", options=["--persistent"])
    blocks = []
    for grid in [(3, 2, 1), (500, 7, 3), (900, 7, 3)]:
        launcher.library.mock_cuda_record((ctypes.c_uint * 9)(8, 4, 4, 8, 8, 8, 4, 4, 4), 9)
        arguments = launcher.convert([1024, 256, 64, 64, 1, 16])
        assert launcher.library.k_launch(launcher.module, None, *grid, *arguments) == 0
        launch = json.loads(launcher.library.mock_cuda_events().splitlines()[-1])
        assert "".join(launch["arguments"][-3:]) == struct.pack("<3i", *grid).hex()
        blocks.append(launch["grid"])
    assert blocks[0] == [6, 1, 1] and blocks[1] == blocks[2] and blocks[1][1:] == [1, 1]
    run("c++", "-fsyntax-only", "-xc++", "-isystem", cuda_headers(), tmp_path / "k.c")


@needs_mock
def test_a_failed_load_leaves_no_module(tmp_path):
    library = Launcher(tmp_path, "nothing", "", "").library
    before, module = library.mock_cuda_module_count(), (ctypes.c_void_p * 8)()
    library.mock_cuda_fail(b"cuFuncSetAttribute", INVALID_VALUE, 1)
    assert library.k_load(module) == INVALID_VALUE
    assert library.mock_cuda_module_count() == before


@needs_mock
def test_descriptors_made_in_the_kernel_become_tensor_maps(tmp_path):
    signature = "*fp16, *fp16, *fp32, i32, i32:16, i32, 64, 64, 64"
    file = ROOT / "docs/tutorials/matmul.py"
    launcher = Launcher(tmp_path, "described_matmul", signature, "QQQiii", file)
    status, [*maps, launch] = launcher.launch(1024, 2048, 4096, 100, 32, 40)
    assert status == 0
    assert launch["shared_bytes"] > 48 * 1024
    assert {map["address"]: (map["type"], map["shape"], map["strides"]) for map in maps} == {
        1024: (6, [40, 100], [80]),
        2048: (6, [32, 40], [64]),
        4096: (7, [32, 100], [128]),
    }
    _, [*maps, _] = launcher.launch(0, 2048, 4096, 100, 32, 40)
    assert sorted(map["address"] for map in maps) == [2048, 2048, 4096]
    assert "base made from 'b' must be aligned" in launcher.objection(16, 2, 16, 100, 32, 40)
    for empty in 0, -1:
        _, [*maps, _] = launcher.launch(1024, 2048, 4096, empty, 32, 40)
        assert sorted(map["shape"] for map in maps) == [[32, 1], [32, 40], [40, 1]]
    assert "stride made from 'k' must be a multiple" in launcher.objection(16, 16, 16, 100, 32, 41)


@needs_mock
def test_descriptors_and_tuples_as_arguments(tmp_path):
    signature = "tensordesc<fp32[8, 32]>:nan, (tensordesc<fp32[8, 32]>:16, i32)"
    launcher = Launcher(tmp_path, "copy", signature, "QiiqqQiiqqi")
    source = (1024, 9, 30, 32, 1)
    status, [*maps, _] = launcher.launch(*source, 2048, 9, 32, 36, 1, 0)
    assert status == 0
    assert {map["address"]: (map["shape"], map["strides"], map["fill"]) for map in maps} == {
        1024: ([30, 9], [128], 1),
        2048: ([32, 9], [144], 0),
    }
    # The compiler may cut a block into boxes of fewer rows.
    assert all(map["box"][0] == 32 and 8 % map["box"][1] == 0 for map in maps)
    for target, objection in [
        ((2048, 9, 30, 36, 1), "'pair[0].shape[1]' must be divisible by 16"),
        ((2048, 0, 32, 36, 1), "'pair[0].shape[0]' must be positive"),
        ((2048, 9, 32, 30, 1), "'pair[0].strides[0]' must be divisible by 4"),
        ((2048, 9, 32, 36, 2), "'pair[0].strides[1]' must be 1"),
    ]:
        assert launcher.objection(*source, *target, 0) == objection


@needs_mock
def test_names_stay_text(tmp_path):
    launcher = Launcher(tmp_path, "WARP_SZ", "*i32, i32, i32:16, i32:+, i32, i32", "Qiiiii")
    assert launcher.launch(16, 1, 16, 3, 4, 5)[1][0]["name"] == "WARP_SZ$"
    assert launcher.objection(16, 1, 2, 3, 4, 5) == "'größe' must be divisible by 16"
    assert launcher.objection(16, 1, 16, -3, 4, 5) == "'gr_e' must not be negative"
    run("c++", "-fsyntax-only", "-xc++", "-isystem", cuda_headers(), tmp_path / "k.c")


@needs_mock
def test_the_example_needs_only_the_driver(tmp_path):
    program = build_example(tmp_path, "described_matmul", "sm_90a", MOCK)
    assert "tegula" not in run("readelf", "--dynamic", program).replace(str(ROOT), "")
    # It gets as far as the results, which the mock does not compute.
    assert run("sh", "-c", '! "$0"', program).splitlines() == [
        "With a depth of 100: 'k' must be divisible by 16",
        "28800 of 28800 results are wrong",
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["matmul", "described_matmul"])
def test_the_example_on_the_gpu(tmp_path, kernel):
    target = f"sm_{tegula.runtime.driver.active.get_current_target().arch}"
    program = build_example(tmp_path, kernel, target, loaded_library("libcuda"))
    assert run(program).endswith("\n0 of 28800 results are wrong\n")
