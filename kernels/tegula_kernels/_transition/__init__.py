"""The transition: out = residual + mask * (silu(n @ gate.T) * (n @ value.T)) @ out.T, n = norm(x).

    weights    lays the three weights out for the other kernels, in the type of the dots
    forward    one kernel, which takes a tile of positions through all hidden units, in chunks
    backward   recomputes the hidden units, and gives the gradient of x
    products   multiplies what the backward stored into the gradients of the weights

Positions do not mix, so the kernels see `x` as one line of them (see `_common.tiles`).
"""
