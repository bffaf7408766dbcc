"""Runs the front end alone, with no back end behind it."""

import tegula
import tegula.language as tl
from tegula._frontend import Constant, Options, Scalar, translate

POINTER = Scalar(tl.pointer_type(tl.float32), divisor=16)
INTEGER = Scalar(tl.int32)


def translated(function, *arguments, **options):
    """Arguments other than `Scalar`s are constants."""
    kernel = function if isinstance(function, tegula.JITFunction) else tegula.jit(function)
    described = [a if isinstance(a, Scalar) else Constant(a) for a in arguments]
    return translate(kernel, described, Options(**options))


def kernel_from(folder, body, heading="def kernel(p, n):"):
    """Makes a kernel of `body`, in which `x` and `i` are tiles."""
    lines = ["i = tl.arange(0, 6)", "x = tl.zeros((4, 6), tl.float32)", *body.split("\n")]
    path = folder / "kernel.py"
    path.write_text(heading + "".join(f"\n    {line}" for line in lines) + "\n")
    namespace = {"tl": tl, "tegula": tegula}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["kernel"]
