"""What a type checker sees in a user's kernels. mypy checks this file, and nothing runs it.

An ignore comment marks a mistake that must be found, since mypy reports those that are not needed.
"""

from typing import Any

from typing_extensions import assert_type

import tegula
import tegula.language as tl
from tegula.runtime import CompiledKernel

LIMIT = tl.constexpr(4)


@tegula.jit
def halved(x: tl.tensor) -> tl.tensor:
    return x / 2


@tegula.jit(debug=True)
def kernel(source: Any, n: int, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK // LIMIT)
    x = tl.load(source + i, mask=(i < n) & (i != 3))
    assert_type(x, tl.tensor)
    assert_type(-x[:, None] * 2 + (1 - x.T), tl.tensor)
    assert_type(x == 0, tl.tensor)
    assert_type(x.to(tl.float16).reshape(2, 2).sum(axis=0), tl.tensor)
    assert_type(x.dtype.is_fp32(), bool)
    assert_type(tl.max(x, 0), tl.tensor)
    assert_type(x.max(0, return_indices=True), tuple[tl.tensor, tl.tensor])
    assert_type(tl.reduce((x, i), 0, halved), tuple[tl.tensor, ...])
    assert_type(tl.multiple_of(x, 4), tl.tensor)
    assert_type(tl.rand(1, i), tl.tensor)
    assert_type(halved(x), tl.tensor)
    x.rehsape(4)  # type: ignore[attr-defined]
    x.sum(dim=0)  # type: ignore[call-arg]
    halved(x, x)  # type: ignore[call-arg]


def launch(x: object) -> None:
    assert_type(kernel[(1,)](x, 5, BLOCK=16), CompiledKernel)
    kernel[lambda meta: (1,)](x, 5, 16, num_warps=8, num_stages=2)
    kernel[(1,)](x, 5)  # type: ignore[call-overload]
    kernel[(1,)](x, 5, BLOKC=16)  # type: ignore[call-overload]
    kernel[(1,)](x, "5", BLOCK=16)  # type: ignore[call-overload]
    # A config gives some of the arguments.
    tegula.autotune([tegula.Config({"BLOCK": 16})], [])(kernel)[(1,)](x, 5)
