"""The triangle multiplicative update, in three stages.

    project    x = norm(pair);  a, b = value(x) * sigmoid(gate(x)) * mask      pair -> planes
    contract   t = a @ b.T (outgoing) or a.T @ b (incoming), in every channel  planes -> planes
    emit       out = residual + drop_mask * value(norm(t)) * sigmoid(gate(x))  planes -> pair

`_common.tiles` describes these two forms of a tensor.

Only the contraction mixes positions, and only the other two stages mix channels. So `project` and
`emit` take any band of rows, and `project` and `contract` any group of channels.
"""
