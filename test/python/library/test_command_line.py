"""`python -m tegula`."""

import sys
from pathlib import Path

import pytest
import sample_kernels
from programs import run

import tegula
import tegula.language as tl
from tegula._cli import main

FILE = sample_kernels.__file__
SCALE = "*fp16:16, i32:16:+, i32:1, fp32, 128"


@pytest.fixture
def compile(capfd, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def compile(kernel, signature, *options, file=FILE):
        main(["compile", f"{file}:{kernel}", "--signature", signature, *map(str, options)])
        return capfd.readouterr().out

    return compile


@pytest.fixture
def refusal(compile, capfd):
    def refusal(*arguments, **keywords):
        with pytest.raises(SystemExit, match="1"):
            compile(*arguments, **keywords)
        return capfd.readouterr().err

    return refusal


def test_info_says_what_is_missing(tmp_path):
    absent = {"TEGULA_PTXAS": "", "TEGULA_LIBDEVICE": "", "TEGULA_CUDA_DRIVER": str(tmp_path / "x")}
    report = run(sys.executable, "-m", "tegula", "info", TEGULA_CACHE_DIR=str(tmp_path), **absent)
    rows = dict(line.split(maxsplit=1) for line in report.splitlines())
    assert rows["tegula"].startswith(tegula.__version__)
    assert rows["cache"].startswith(str(tmp_path))
    assert all(rows[part].startswith("none (") for part in ("ptxas", "libdevice", "GPU"))


@pytest.mark.parametrize("stage", ["tile", "gpu", "thread", "llvm", "ptx"])
def test_a_stage_is_that_of_the_same_launch(compile, stage):
    options = ("--target", "sm_86", "--num-warps", 2, "--no-fp-fusion", "--emit", stage)
    launched = sample_kernels.scale.warmup(
        tl.float16, 32, 1, 0.5, target="sm_86", num_warps=2, enable_fp_fusion=False
    )
    assert compile("scale", SCALE, *options) == launched.asm[stage]


def test_machine_code(compile, tmp_path):
    compile("scale", SCALE, "--emit", "cubin", "-o", tmp_path / "scale.cubin")
    assert (tmp_path / "scale.cubin").read_bytes().startswith(b"\x7fELF")
    assert "STG.E" in compile("scale", SCALE, "--emit", "sass")


def test_a_module_can_stand_for_a_file(compile):
    assert "nothing" in compile("nothing", "", "--emit", "ptx", file="sample_kernels")


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("-1, 2.5", "-1 2.5"),
        ("SECOND=True, FIRST=None", "None True"),
        ("'a, (b=', SECOND='\\''", "'a, (b=' \"'\""),
        ("bf16, tl.int8", "tegula.language.bfloat16 tegula.language.int8"),
        ("(1, (fp32,)), ()", "(1, (tegula.language.float32,)) ()"),
    ],
)
def test_constants(compile, tmp_path, entries, expected):
    options = ("--emit", "tile", "-o", tmp_path / "tile")
    assert compile("constants", f"i64, {entries}", *options) == f"{expected}\n"


@pytest.mark.parametrize(
    ("kernel", "signature", "message"),
    [
        ("absent", "", "has no tegula.jit function 'absent'. It has: double, scale"),
        ("scale", "*fp16", "missing a required argument: 'n', for scale(x, n, stride,"),
        ("nothing", "i32", "too many"),
        ("scale", f"{SCALE}, WIDTH=3", "WIDTH"),
        ("scale", f"{SCALE}, TYPE=fp16, TYPE=fp32", "'TYPE' is given twice"),
        ("scale", "x=*fp16, i32", "follows a named entry"),
        ("scale", "*fp16, 7, i32, fp32, 128", "'n': it is not a constexpr"),
        ("scale", "*fp16:2, i32, i32, fp32, 128", "'x': *fp16 takes :16 or :8 or :4, not :2"),
        ("scale", "*fp16, i32:restrict, i32, fp32, 128", "not :restrict"),
        ("scale", "*fp16, i32:1:16, i32, fp32, 128", "1 is not divisible by 16"),
        ("scale", "*fp16, i32, i32, fp32:16, 128", "fp32 takes no suffix"),
        ("scale", "*fp16, i32, i32, fp8e5, 128", "cannot be a scalar of fp8e5"),
        ("scale", "*fp16, i32, i32, fp32, 64 * 2", "'BLOCK': '64 * 2' is not a Python literal"),
        ("constants", "i32, 1, 2", "its annotation fixes the type i64"),
        ("copy", "tensordesc<fp16>, None", "a descriptor is written like"),
        ("copy", "tensordesc<i8[16, 16]>:nan, None", "NaN needs a float type"),
        ("mistaken", "*fp16", "tl.store(x, undefined)"),
    ],
)
def test_a_bad_signature_or_kernel(refusal, kernel, signature, message):
    assert message in refusal(kernel, signature)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "sm_75"], "--target is 'sm_75'"),
        (["--target", "sm_199"], "sm_199"),
        (["--num-warps", 3], "num_warps must be a power of two"),
        (["--name", "../a;b"], "must be a C identifier"),
        (["-o", Path(FILE) / "folder"], "Not a directory"),
    ],
)
def test_a_bad_option(refusal, options, message):
    assert message in refusal("scale", SCALE, *options)


def test_a_missing_file_or_tool(refusal, monkeypatch):
    assert "there is no file or module 'absent.py'" in refusal("scale", SCALE, file="absent.py")
    assert "there is no file or module 'absent.a'" in refusal("scale", SCALE, file="absent.a")
    monkeypatch.setenv("TEGULA_PTXAS", "")
    assert "found no ptxas" in refusal("scale", SCALE)
