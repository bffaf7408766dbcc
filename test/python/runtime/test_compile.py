"""`tegula.compile` makes a kernel from a description of its arguments."""

import collections
import pickle

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def shift(x, out, step, n, BLOCK: tl.constexpr, NAME: tl.constexpr = "add"):
    i = tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n)
    tl.store(out + i, values + step if NAME == "add" else values - step, mask=i < n)


def place(device):
    return "simulator" if device == "cpu" else 0


def test_it_pickles_and_launches(device, target):
    signature = {"x": "*fp32:16", "out": tl.pointer_type(tl.float32), "n": tl.int32}
    constants = {"step": 2, "BLOCK": 32, "NAME": "subtract"}
    compiled = tegula.compile(shift, signature, constants, {"num_warps": 2}, place(device))
    assert (compiled.metadata.target, compiled.options["num_warps"]) == (target, 2)
    assert [each.name for each in compiled.parameters] == ["x", "out", "n"]
    x = torch.arange(32.0, device=device)
    pickle.loads(pickle.dumps(compiled)).launch((1,), x, x, 3)
    assert x[:4].tolist() == [-2, -1, 0, 3]


def test_each_way_to_write_a_signature_gives_the_binary_of_a_launch():
    entries = ["*fp32:16:restrict", "*fp32:16:restrict", "fp32", "i32:16:+"]
    named = dict(zip(shift.arg_names, [*entries, "constexpr", "constexpr"], strict=True))
    tuned = tegula.autotune([tegula.Config({"BLOCK": 64})], [])(shift)
    kernels = [
        tegula.compile(shift, entries, {"BLOCK": 32}, target="sm_80"),
        tegula.compile(shift, [*entries, 32], target="sm_80"),
        tegula.compile(tuned, named, {"BLOCK": tl.constexpr(32)}, target="sm_80"),
        tegula.compile(shift, f"{', '.join(entries)}, BLOCK=32", target="sm_80"),
        shift.warmup(tl.float32, tl.float32, 1.0, 32, BLOCK=32, target="sm_80"),
    ]
    assert len({kernel.asm["ptx"] for kernel in kernels}) == 1


def test_a_launch_must_keep_the_signatures_promises(device):
    signature = "*fp32:restrict, *fp32, fp32, i32:16"
    compiled = tegula.compile(shift, signature, {"BLOCK": 32}, target=place(device))
    x = torch.zeros(32, device=device)
    with pytest.raises(ValueError, match="'x' and 'out' overlap"):
        compiled.launch((1,), x, x, 1.0, 16)
    with pytest.raises(ValueError, match=r"'n' is .*divisible by 16"):
        compiled.launch((1,), x, x.clone(), 1.0, 15)


def test_tuples_hold_types_and_constants():
    @tegula.jit
    def put(job):
        tl.store(job.out + tl.arange(0, job.count), 7)

    Job = collections.namedtuple("Job", "out count")
    compiled = tegula.compile(put, [Job("*i32", tl.constexpr(2))], target="simulator:sm_80")
    compiled.launch((1,), Job(out := torch.zeros(3).int(), tl.constexpr(2)))
    assert (out.tolist(), compiled.metadata.target) == ([7, 7, 0], "sm_80")


def test_metadata_counts_the_producer_warps():
    @tegula.jit
    def product(a, out, k):
        blocks = tl.make_tensor_descriptor(a, [64, k], [k, 1], [64, 64])
        total = tl.zeros((64, 64), tl.float32)
        for start in tl.range(0, k, 64, warp_specialize=True):
            block = blocks.load([0, start])
            total = tl.dot(block, block.T, total)
        tl.store(out + tl.arange(0, 64), tl.sum(total, 1))

    signature = "*fp16:16:restrict, *fp32:16, i32:16:+"
    compiled = tegula.compile(product, signature, target="sm_90a")
    assert compiled.metadata.num_warps > compiled.options["num_warps"] == 4
    assert f"{32 * compiled.metadata.num_warps} threads" in compiled.explain()


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"fn": print}, TypeError, "takes a jit function"),
        ({"signature": "*fp32, *fp32"}, ValueError, "missing a required argument: 'step'"),
        ({"signature": ["*fp32", "*fp32", 1.5, "i32"]}, ValueError, "'step': it takes a type"),
        ({"constants": {"BLOCK": 8, "BLOK": 8}}, ValueError, "argument 'BLOK'"),
        ({"options": {"num_wraps": 2}}, TypeError, "Did you mean 'num_warps'"),
        ({"options": {"num_warps": 3}}, ValueError, "a power of two"),
        ({"target": "simulator:sm_1"}, ValueError, "target is 'sm_1'"),
    ],
)
def test_mistakes_are_named(change, error, message):
    arguments = {"fn": shift, "signature": "*fp32, *fp32, fp32, i32", "constants": {"BLOCK": 8}}
    with pytest.raises(error, match=message):
        tegula.compile(**(arguments | change))
