"""Four layers of transformers' `EsmFold2PairUpdateStack` in bf16 inference, host included."""

import copy
import functools
import types
from typing import Any

import torch
from torch import nn

from ..harness.case import Case, Clock, Machine, Problem


def stack(length: int, machine: Machine) -> Problem:
    from transformers.models.esmfold2 import modeling_esmfold2 as esmfold2

    length, width = machine.size(length, 5), machine.size(256, 16)
    config = esmfold2.EsmFold2Config(
        pairwise_hidden_size=width, pair_transition_intermediate_size=4 * width
    )
    with torch.device(machine.device):
        exact = esmfold2.EsmFold2PairUpdateStack(config, 4).requires_grad_(False)
    stock = copy.deepcopy(exact)
    for module in stock.modules():
        if isinstance(module, nn.Linear):  # `from_pretrained` leaves the norms in fp32.
            module.bfloat16()
    pair = machine.draw(1, length, length, width)
    mask = (torch.rand(1, length, length, device=machine.device) > 0.1).float()

    @functools.cache
    def with_kernels(kernels: Any) -> Any:
        model = copy.deepcopy(stock)
        if hasattr(kernels, "LAYER"):
            for module in model.modules():
                if isinstance(module, esmfold2.EsmFold2TriangleMultiplicativeUpdate):
                    module.forward = types.MethodType(kernels.LAYER.forward, module)
        else:
            kernels.accelerate(model)
        return model

    return Problem(
        torch.no_grad()(lambda kernels: [with_kernels(kernels)(pair, mask)]),
        lambda: [stock(pair, mask)],
        exact=lambda: [exact(pair.float(), mask) - pair],
        complete=lambda outputs: [outputs[0].float() - pair],
    )


def cases() -> list[Case]:
    return [
        Case(
            f"stack-{length}",
            functools.partial(stack, length),
            tolerance=3e-2,  # Each of twelve blocks rounds the residual stream to bf16.
            clock=Clock.WALL,
            adapter_needs="LAYER",
            compiles_ahead=False,
        )
        for length in (256, 705)
    ]
