"""The layer in transformers' ESMFold2, put there by `accelerate` or by the `kernels` library."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from transformers.models.esmfold2 import modeling_esmfold2 as esmfold2

import tegula
from tegula_kernels import accelerate

HUB_REPOSITORY = Path(__file__).parents[3] / "kernels" / "hub"


def new_stack(device, width=16, layers=1):
    config = esmfold2.EsmFold2Config(
        pairwise_hidden_size=width, pair_transition_intermediate_size=2 * width
    )
    stack = esmfold2.EsmFold2PairUpdateStack(config, layers).to(device)
    with torch.no_grad():
        for parameter in stack.parameters():
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    return stack


def to_bf16(stack):
    """Norm parameters stay in fp32, as `from_pretrained` leaves them."""
    stack = copy.deepcopy(stack)
    for module in stack.modules():
        if isinstance(module, torch.nn.Linear):
            module.bfloat16()
    return stack


def draw(device, length=6, width=16):
    pair, d_out = torch.randn(2, 1, length, length, width, device=device).bfloat16()
    return pair, (torch.rand(1, length, length, device=device) > 0.1).float(), d_out


def step(stack, pair, mask, d_out, function=None):
    dtype = stack.layers[0].tri_mul_out.proj_emit.weight.dtype
    leaves = {"pair": pair.detach().to(dtype).requires_grad_(), **dict(stack.named_parameters())}
    out = (stack if function is None else function)(leaves["pair"], mask)
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out.to(dtype))
    return {"out": out.detach(), **dict(zip(leaves, gradients, strict=True))}


def count_launches(stack, *inputs):
    launches = []
    with torch.no_grad(), tegula.override_launches(lambda *launch: launches.append(launch)):
        stack(*inputs)
    return len(launches)


def assert_close(ours, stock):
    """In fp32 the two differ by the order of their sums."""
    assert ours.keys() == stock.keys()
    for name, want in stock.items():
        assert (ours[name] - want).norm() <= 2e-5 * want.norm(), name


def test_the_stack_gives_the_same_output_and_gradients_eager_and_compiled(where):
    stack, inputs = new_stack(where), draw(where)
    stock = step(stack, *inputs)
    assert accelerate(stack) == 2
    assert_close(step(stack, *inputs), stock)
    assert_close(step(stack, *inputs, torch.compile(stack, fullgraph=True)), stock)


def test_the_layers_do_not_pin_the_length(where):
    stock = new_stack(where, layers=2)
    for layer in stock.layers:
        layer.pair_transition = torch.nn.Identity()  # Its loop over chunks of rows does.
    stack = copy.deepcopy(stock)
    assert accelerate(stack) == 4
    compiled = torch.compile(stack, backend="aot_eager", fullgraph=True, dynamic=True)
    for length in (3, 7):
        inputs = draw(where, length)
        with torch.compiler.set_stance("default" if length == 3 else "fail_on_recompile"):
            assert_close(step(stack, *inputs, compiled), step(stock, *inputs))


@pytest.mark.parametrize(
    ("width", "length", "backend"),
    [
        (16, 12, None),
        pytest.param(256, 141, None, marks=pytest.mark.gpu),
        pytest.param(256, 141, "inductor", marks=pytest.mark.gpu),
    ],
)
def test_in_bf16_it_is_as_accurate_as_stock(where, assert_as_accurate, width, length, backend):
    exact, inputs = new_stack(where, width), draw(where, length, width)
    stack = to_bf16(exact)
    exact.load_state_dict(stack.state_dict())
    stock = step(stack, *inputs)
    accelerate(stack)
    function = torch.compile(stack, fullgraph=True, backend=backend) if backend else stack
    assert_as_accurate(step(stack, *inputs, function), stock, step(exact, *inputs))


def test_a_missing_or_broadcast_mask(where):
    stock = new_stack(where).layers[0].tri_mul_in
    module = copy.deepcopy(stock)
    assert accelerate(module) == 1
    pair = torch.randn(2, 4, 4, 16, device=where)
    for mask in (None, torch.rand(1, 4, 4, device=where)):
        torch.testing.assert_close(module(pair, mask), stock(pair, mask))


def test_accelerate_keeps_the_state_and_can_be_undone():
    stack, pair = new_stack("cpu"), torch.randn(1, 3, 3, 16)
    first, second = stack.layers[0].tri_mul_out, stack.layers[0].tri_mul_in
    first.forward = earlier = first.forward
    state = copy.deepcopy(stack.state_dict())
    assert (accelerate(stack), accelerate(stack)) == (2, 0)
    torch.testing.assert_close(stack.state_dict(), state, rtol=0, atol=0)
    for each in (stack, copy.deepcopy(stack), pickle.loads(pickle.dumps(stack))):
        assert count_launches(each, pair) == 6
    assert (accelerate(stack, False), accelerate(stack, False)) == (2, 0)
    assert count_launches(stack, pair) == 0
    assert first.forward is earlier
    assert "forward" not in vars(second)


def test_accelerate_finds_every_module_of_a_whole_model():
    with torch.device("meta"):
        model = esmfold2.EsmFold2Model(esmfold2.EsmFold2Config())
    count = sum(name.endswith("proj_bundle.weight") for name in model.state_dict())
    assert accelerate(model) == count > 0


def test_accelerate_changes_nothing_if_a_module_does_not_suit():
    with pytest.raises(ValueError, match=r"width of layers\.0\.tri_mul_out"):
        accelerate(new_stack("cpu", width=12))
    stack = new_stack("cpu")
    module = stack.layers[0].tri_mul_in
    module.proj_gate = torch.nn.Sequential(module.proj_gate, torch.nn.Tanh())
    with pytest.raises(ValueError, match=r"tri_mul_in\.proj_gate"):
        accelerate(stack)
    assert accelerate(stack, False) == 0


def test_adapters_and_hooks_are_not_passed_over_in_silence():
    stack = new_stack("cpu")
    module = stack.layers[0].tri_mul_in
    module.proj_emit.register_forward_hook(lambda *_: None)
    with pytest.warns(UserWarning, match=r"hooks of layers\.0\.tri_mul_in\.proj_emit"):
        accelerate(stack)
    module.proj_gate = torch.nn.Sequential(module.proj_gate, torch.nn.Tanh())
    with pytest.raises(ValueError, match="proj_gate must be a plain"):
        module(torch.zeros(1, 2, 2, 16))


def test_the_hub_layer_through_the_kernels_library(where):
    pytest.importorskip("kernels.layer")  # The checkout's own folder would pass for `kernels`.
    import kernels

    stack, inputs = new_stack(where), draw(where)
    stock = step(stack, *inputs)
    layer = kernels.LocalLayerRepository(
        HUB_REPOSITORY, layer_name="ESMFold2TriangleMultiplication"
    )
    mode = kernels.Mode.TRAINING | kernels.Mode.TORCH_COMPILE
    mapping = {"EsmFold2TriangleMultiplication": {where: {mode: layer}}}
    with kernels.use_kernel_mapping(mapping, inherit_mapping=False):
        for module in (stack.layers[0].tri_mul_out, stack.layers[0].tri_mul_in):
            kernels.kernelize(module, mode=mode, use_fallback=False)
    assert count_launches(stack, inputs[0].float()) == 6
    assert_close(step(stack, *inputs), stock)
    compiled = torch.compile(stack, backend="aot_eager", fullgraph=True)
    assert_close(step(stack, *inputs, compiled), stock)
