"""Vector add: programs, tiles and masks."""

import numpy as np

import tegula
import tegula.language as tl


# A launch runs many copies of this function, called programs. Each works on tiles: small arrays
# whose shapes are known when compiling, which is what `tl.constexpr` says of BLOCK. The compiler
# spreads each tile over the program's threads.
@tegula.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    # The last program reaches past the end. A masked element is neither read nor written.
    inside = offsets < n
    # A tensor arrives as a pointer to its first element, so `x + offsets` is a tile of pointers.
    total = tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside)
    tl.store(out + offsets, total, mask=inside)


def main():
    # NumPy arrays and CPU tensors run in the simulator. CUDA tensors would run on their GPU.
    n = 5001
    x, y = np.random.default_rng(0).random((2, n), dtype=np.float32)
    out = np.empty_like(x)

    # The grid, in brackets, is the number of programs. The first launch compiles the kernel.
    compiled = add[(tegula.cdiv(n, 1024),)](x, y, out, n, BLOCK=1024)
    np.testing.assert_array_equal(out, x + y)

    # 5001 is no multiple of 4, so the compiler cannot tell that the mask is the same for four
    # neighbours, and accesses them one by one. For 4096 it compiles again, with wider accesses.
    print(compiled.explain())
    print(add[(4,)](x, y, out, 4096, BLOCK=1024).explain())

    # The simulator checks every access. Here `n` promises more elements than `out` has.
    try:
        add[(5,)](x, y, np.empty(4500, np.float32), n, BLOCK=1024)
    except tegula.KernelError as error:
        print(f"As expected: {error}")
    else:
        raise AssertionError("the store past the end was not reported")


if __name__ == "__main__":
    main()
