"""Launches on NumPy arrays wherever the test runs, so that the simulator needs no torch."""

import numpy as np


def launch(kernel, device, grid, *arguments, **options):
    """Like `kernel[grid](...)`. For a GPU, the arrays are copied there and back."""
    if device == "cpu":
        return kernel[grid](*arguments, **options)

    import torch

    copies = []

    def move(argument):
        if type(argument) is tuple:
            return tuple(map(move, argument))
        if not isinstance(argument, np.ndarray):
            return argument
        copies.append((argument, torch.from_numpy(argument).to(device)))
        return copies[-1][1]

    compiled = kernel[grid](*move(arguments), **options)
    for array, tensor in copies:
        array[...] = tensor.cpu().numpy()
    return compiled
