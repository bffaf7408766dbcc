"""The parts that all operations are built from.

On the host:

    checks       argument checks, autocast, and copies of tensors that a kernel cannot read
    precision    the names of precisions, as cuEquivariance has them
    device       what a launch needs to know of the card
    fitting      choosing a config by the shared memory that the compiler says it needs
    replay       repeating an earlier call's allocations and launches
    library      registering operators, and deciding when a call must go through one
    derivatives  finding forward-mode calls, and refusing a derivative that has no kernel
    modules      reading the parameters of a module whose `forward` a kernel stands in for
    agreement    comparing the arguments of several ranks
    ranks        calls on bands of rows, with a group or as DTensors
    operation    the autograd functions and private operators of an operation
    positionwise the same, and calls on several ranks, for one that treats each position alone

In kernels:

    tiles        loading and storing tiles of a pair tensor, in a persistent loop
    norm         LayerNorm on the rows of a tile
    linear       linear layers, a chunk of outputs at a time
    norm_gradients  the gradients of a LayerNorm and of the layers that it feeds
    sums         sums in a fixed order
"""
