"""The host interface that a redirected package sees."""

import concurrent.futures
import inspect
import os

import pytest
import torch

import tegula
import tegula.language as tl
from tegula.compat._modules import stand_in
from tegula.tools.tensor_descriptor import TensorDescriptor

triton = stand_in("triton")


@pytest.fixture
def scale():
    @tegula.jit
    def scale(x, N: tl.constexpr, factor):
        i = tl.arange(0, N)
        tl.store(x + i, tl.load(x + i) * factor)

    return scale


def test_one_backend_is_active():
    assert [each.driver.is_active() for each in triton.backends.backends.values()] == [True]


@pytest.mark.parametrize(
    "path",
    [
        *("backends.compiler.BaseBackend", "backends.amd.compiler.HIPOptions", "testing.nvsmi"),
        *("knobs.CompileTimes", "runtime.interpreter.InterpretedFunction"),
    ],
)
def test_what_is_missing_fails_when_it_is_used(path):
    module, _, name = f"triton.{path}".rpartition(".")
    lacking = getattr(stand_in(module), name)
    assert not isinstance(1, lacking)
    assert not hasattr(lacking, "anything")
    with pytest.raises(NotImplementedError, match=f"does not provide triton.{path}"):
        type("Derived", (lacking,), {})()


def test_knobs(tmp_path):
    knobs, before = triton.knobs, os.environ["TEGULA_CACHE_DIR"]
    with knobs.cache.scope():
        knobs.cache.dir = tmp_path
        assert os.environ["TEGULA_CACHE_DIR"] == knobs.cache.dir == str(tmp_path)
    assert knobs.cache.dir == before
    knobs.compilation.always_compile = False
    with pytest.raises(NotImplementedError, match=r"knobs\.compilation\.always_compile = True"):
        knobs.compilation.always_compile = True
    with pytest.raises(NotImplementedError, match="launch_enter_hook"):
        knobs.runtime.launch_enter_hook.add(print)


def test_a_hook_hears_of_each_variant(scale):
    events = []
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_post_compile_hook = lambda **event: events.append(event)
        for size in (4, 4, 8):
            scale.warmup(tl.float32, size, 2.0)
    scale.warmup(tl.float32, 16, 2.0)
    assert [event["compile"]["constants"] for event in events] == [{(1,): 4}, {(1,): 8}]
    assert events[0]["fn"].jit_function is scale
    assert events[0]["compile"]["signature"] == {"x": "*fp32", "N": "constexpr", "factor": "fp32"}


def test_preloading_what_a_hook_heard_of(scale):
    @tegula.jit
    def fill(pair, kind: tl.constexpr, shape: tl.constexpr):
        tl.store(pair[0] + tl.arange(0, shape[0]), tl.full(shape, pair[1], kind))

    heard = []
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_cache_hook = lambda **event: heard.append(event["compile"])
        kernel = fill.warmup((tl.float32, 16), tl.float16, (8,), num_warps=2)
    data = heard[0]["specialization_data"]
    assert fill.preload(data).hash == kernel.hash
    with pytest.raises(ValueError, match=r"is for .*fill, not for .*scale"):
        scale.preload(data)


def test_the_option_arch(scale):
    assert ".target sm_86" in scale.warmup(tl.float32, 4, 2.0, arch="sm86").asm["ptx"]
    x = torch.ones(4)
    assert scale[(1,)](x, 4, 2.0, arch="sm80").metadata.target == "sm_80"
    assert (x == 2).all()
    kernel = tegula.compile(scale, "*fp32, 4, fp32", options={"arch": "sm89"})
    assert ".target sm_89" in kernel.asm["ptx"]
    with pytest.raises(ValueError, match="arch is 'sm_70'"):
        scale[(1,)](x, 4, 2.0, arch="sm70")


def test_the_default_for_fusion(scale):
    x = torch.ones(4)
    assert scale[(1,)](x, 4, 2.0).options["enable_fp_fusion"]
    with triton.knobs.language.scope():
        triton.knobs.language.default_fp_fusion = False
        assert not scale[(1,)](x, 4, 2.0).options["enable_fp_fusion"]
        assert scale[(1,)](x, 4, 2.0, enable_fp_fusion=True).options["enable_fp_fusion"]


def test_keys_tell_which_launches_share_code(scale):
    kernels, known, _, _, binder = scale.device_caches[0]

    def key(factor, **options):
        _, specialization, options = binder(x=tl.float32, N=4, factor=factor, **options)
        return triton.runtime.jit.compute_cache_key(known, specialization, options)

    assert key(3) == key(5)
    assert len({key(3), key(16), key(3.0), key(3, num_warps=8)}) == 4
    first = scale[(1,)](torch.ones(4), 4, 3)
    assert list(kernels.values()) == [first]
    kernels.clear()
    assert scale[(1,)](torch.ones(4), 4, 3) is not first


def test_warming_up_on_threads(scale):
    with concurrent.futures.ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
        futures = [scale.warmup(torch.ones(8), size, 2.0) for size in (4, 8)]
    assert all(future.future.done() for future in futures)
    assert scale[(1,)](torch.ones(8), 8, 2.0) is futures[1].result()


def test_warming_up_with_a_stand_in_for_unaligned_tensors():
    device = "cuda" if tegula.is_available() else "cpu"

    @tegula.jit
    def copy(x, y):
        tl.store(y, tl.load(x))

    unaligned = type("Unaligned", (), {"dtype": torch.float32, "data_ptr": lambda self: 1})()
    x, y = (torch.ones(2, device=device)[1:] for _ in range(2))
    assert copy.warmup(unaligned, unaligned) is copy[(1,)](x, y)


def test_compile(scale):
    def compiled(attrs, **options):
        signature = {"x": "*fp32", "N": "constexpr", "factor": "fp32"}
        return triton.compile(
            triton.compiler.ASTSource(scale, signature, {"N": 512}, attrs), **options
        )

    ampere = triton.backends.compiler.GPUTarget("cuda", 80, 32)
    ptx = compiled({(0,): [["tt.divisibility", 16]]}, target=ampere).asm["ptx"]
    assert ".target sm_80" in ptx
    assert "ld.global.v4" in ptx
    kernel, x = compiled(None, options={"num_warps": 2}), torch.ones(512)
    assert kernel.metadata.num_warps == 2
    kernel[(1, 1, 1)](x, 512, 2.0)
    kernel[(1, 1, 1)](x, 3.0)
    assert (x == 6).all()


def test_where_a_kernel_was_written(scale):
    assert (scale.raw_src, scale.starting_line_number) == inspect.getsourcelines(scale.fn)
    assert scale.def_file_line_number == scale.starting_line_number + 1
    assert not scale.is_gluon()


def test_a_kernel_made_from_text():
    def placeholder():
        pass

    placeholder.__signature__ = inspect.signature(lambda x: None)
    placeholder.__name__ = "fill"
    kernel = tegula.JITFunction(placeholder)
    kernel._unsafe_update_src("def fill(x):\n    tl.store(x, 3)\n")
    assert kernel[(1,)](x := torch.zeros(1), arch=None).name == kernel.repr(None) == "fill"
    assert x.item() == 3
    assert kernel.get_capture_scope() is kernel.__globals__ is globals()


OFFSET = 1


def shifted(x, _semantic):
    return tl.add(x, OFFSET, _semantic=_semantic)


@tl.core.extern
def shifted_root(x, _semantic=None):
    table = {(tl.float32,): ("__nv_cbrtf", tl.float32)}
    root = tl.core.extern_elementwise("", "", [x], table, is_pure=True, _semantic=_semantic)
    return shifted(root, _semantic=_semantic).to(tl.float16, _semantic=_semantic)


@tl.constexpr
def twice(n):
    return 2 * n


def test_functions_that_extend_the_language(monkeypatch):
    @tegula.jit
    def kernel(x, out):
        tl.store(out, shifted_root(tl.load(x)) * twice(5))

    kernel[(1,)](x := torch.tensor([27.0]), out := torch.zeros(1))
    assert out.item() == 40
    monkeypatch.setitem(globals(), "OFFSET", 2)
    kernel[(1,)](x, out)
    assert out.item() == 50


def test_must_use_result():
    @triton.must_use_result("it changes nothing in place")
    @tegula.jit
    def step(x):
        return x + 1

    @tegula.jit
    def kernel(x):
        step(step(x))

    with pytest.raises(tegula.CompilationError, match="result of step is not used: it changes"):
        kernel.warmup(tl.float32)


def test_ragged_descriptors(device):
    ragged = triton.tools.ragged_tma

    @tegula.jit
    def kernel(source, target, out, start, size):
        block = ragged.load_ragged(source, start, size, [0, 0])
        tl.store(out + tl.arange(0, 128).reshape(8, 16), block)
        ragged.store_ragged(target, start + 1, size, [0, 0], block)
        ragged.atomic_add_ragged(target, 0, 1, [0, 0], block)

    x = torch.arange(192.0, device=device).reshape(12, 16)
    y, out = torch.ones_like(x), torch.ones_like(x[:8])
    kernel[(1,)](*(ragged.create_ragged_descriptor(t, [8, 16]) for t in (x, y)), out, 2, 3)
    assert torch.equal(out, torch.cat([x[2:5], 0 * x[:5]]))
    want = torch.ones_like(x)
    want[0], want[3:6] = x[2] + 1, x[2:5]
    assert torch.equal(y, want)


def test_a_descriptor_that_rounds_to_tf32(device):
    @tegula.jit
    def kernel(source, out):
        tl.store(out + tl.arange(0, 4), source.load([0]))

    unit = 2.0**-10
    x = torch.tensor([1 + unit / 2, 1 + 1.5 * unit, -1 - 0.75 * unit, torch.inf], device=device)
    for rounds, want in ((False, x.tolist()), (True, [1, 1 + 2 * unit, -1 - unit, torch.inf])):
        kernel[(1,)](
            TensorDescriptor.from_tensor(x, [4], "zero", rounds), out := torch.empty_like(x)
        )
        assert out.tolist() == want


def test_what_helion_asks():
    least = triton.backends.nvidia.compiler.min_dot_size(None)
    assert least(tl.float16, tl.float16) == (1, 1, 16)
    assert triton.testing._summarize_statistics([3.0, 1.0, 8.0], None, "median") == 3


def test_assert_close():
    triton.testing.assert_close(torch.tensor([1.005, torch.nan]), torch.tensor([1, torch.nan]))
    with pytest.raises(AssertionError, match="the sums"):
        triton.testing.assert_close(1.0, 1.005, atol=1e-3, err_msg="the sums")


def test_tuning_passes_over_a_config_that_real_triton_refuses():
    """A redirected package may put `autotune` on a Gluon kernel."""
    refusal = type("OutOfResources", (Exception,), {"__module__": "triton.runtime.errors"})()
    refusal.required, refusal.limit, refusal.name = 2, 1, "threads"

    class Gluon:
        arg_names, fn = ["x", "SIZE"], staticmethod(lambda: None)

        def run(self, x, SIZE, **options):
            if SIZE > 1:
                raise refusal
            return SIZE

    kernel = tegula.autotune([tegula.Config({"SIZE": size}) for size in (2, 1)], [])(Gluon())
    assert kernel[(1,)](torch.ones(1)) == 1
