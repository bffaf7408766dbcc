"""Triton's tutorials, without the tests and benchmarks that they run when imported."""

from .. import stubs
from ..inputs import FP16, FP32, place, randn, train, workload


def tutorial(number, last):
    (path,) = place.sources.glob(f"tutorials/{number:02}-*.py")
    return stubs.load_script(
        path, last, skip=("proton", "libtriton", "tabulate", "x_keep=", "import apex")
    )


@workload
def tutorial_softmax():
    module, x = tutorial(2, "softmax"), randn(4096, 6400, dtype=FP32)
    return lambda: module.softmax(x)


@workload
def tutorial_matmul():
    module, (a, b) = tutorial(3, "matmul"), randn(2, 4096, 4096, dtype=FP16)
    return lambda: module.matmul(a, b)


@workload
def tutorial_dropout():
    module, x = tutorial(4, "seeded_dropout"), randn(1 << 25)
    return lambda: module.seeded_dropout(x, 0.1, 123)


@workload
def tutorial_layer_norm():
    op = tutorial(5, "LayerNorm").LayerNorm.apply
    return train(
        lambda x, w, b: op(x, (4096,), w, b, 1e-5),
        randn(8192, 4096, dtype=FP16),
        *randn(2, 4096, dtype=FP16),
    )


@workload(causal_64={"d": 64, "causal": True}, full_128={"d": 128, "causal": False})
def tutorial_attention(d, causal):
    op = tutorial(6, "_attention")._attention.apply
    return train(
        lambda q, k, v: op(q, k, v, causal, d**-0.5, False), *randn(3, 2, 16, 4096, d, dtype=FP16)
    )


@workload
def tutorial_grouped_gemm():
    module = tutorial(8, "group_gemm_tma_fn")
    a, b = (
        [randn(m, 2048, dtype=FP16) for m in (4096, 2048, 1024, 512)],
        list(randn(4, 2048, 2048, dtype=FP16)),
    )
    return lambda: (module.group_gemm_fn(a, b), module.group_gemm_tma_fn(a, b))


@workload(split=True)
def tutorial_persistent_matmul():
    m, a, b = (
        tutorial(9, "matmul_descriptor_persistent"),
        randn(8192, 1024, dtype=FP16),
        randn(8192, 1024, dtype=FP16),
    )
    return lambda: (
        m.matmul(a, b.T),
        m.matmul_persistent(a, b.T),
        m.matmul_tma(a, b, False),
        m.matmul_tma_persistent(a, b, False),
        m.matmul_descriptor_persistent(a, b, False),
    )
