"""The layer in transformers' ESMFold2, put there by `accelerate` or by the `kernels` library."""

import copy
import logging
import pickle
from pathlib import Path

import kernels
import pytest
import torch
from torch.nn.utils import parametrizations, prune
from transformers.models.esmfold2 import modeling_esmfold2 as esmfold2

import tegula
from tegula_kernels import accelerate

pytestmark = pytest.mark.usefixtures("default_checks")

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
    assert accelerate(stack) == 4
    assert_close(step(stack, *inputs), stock)
    # On the CPU, Inductor would spend its time on building the stock layers' C++.
    backend = "inductor" if where == "cuda" else "aot_eager"
    assert_close(step(stack, *inputs, torch.compile(stack, backend=backend, fullgraph=True)), stock)


def test_the_layers_do_not_pin_the_length(where):
    stock = new_stack(where)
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
    assert (accelerate(stack), accelerate(stack)) == (4, 0)
    torch.testing.assert_close(stack.state_dict(), state, rtol=0, atol=0)
    for each in (stack, copy.deepcopy(stack), pickle.loads(pickle.dumps(stack))):
        assert count_launches(each, pair) == 8
    assert (accelerate(stack, False), accelerate(stack, False)) == (4, 0)
    assert count_launches(stack, pair) == 0
    assert first.forward is earlier
    assert "forward" not in vars(second)


@pytest.mark.filterwarnings("error:accelerate")
def test_accelerate_finds_every_module_of_a_whole_model(caplog):
    with torch.device("meta"):
        model = esmfold2.EsmFold2Model(esmfold2.EsmFold2Config())
    caplog.set_level(logging.INFO, "tegula_kernels")
    count = accelerate(model)
    assert count == caplog.text.count("switched ") > 0
    for name, _ in model.named_modules():
        if name.endswith(("tri_mul_out", "tri_mul_in", "pair_transition")):
            assert f"switched {name}\n" in caplog.text
            assert f"switched {name.rpartition('.')[0]}\n" in caplog.text
    assert "single_transition_0: the kernel is made for widths up to 256" in caplog.text


def test_a_subclass_reaches_the_fused_layer_through_super(where):
    class Doubled(esmfold2.EsmFold2PairUpdateLayer):
        def forward(self, pair_states, pair_attention_mask=None):
            return 2 * super().forward(pair_states, pair_attention_mask)

    stack, inputs = new_stack(where), draw(where)
    stack.layers[0].__class__ = Doubled
    stock = step(stack, *inputs)
    assert accelerate(stack) == 4
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        stack(inputs[0].float(), inputs[1])
    assert "aten::add" not in {event.name for event in profile.events()}
    assert_close(step(stack, *inputs), stock)


def test_what_does_not_suit_is_left_and_the_rest_is_switched(where):
    with pytest.warns(UserWarning) as caught:
        assert accelerate(new_stack("cpu", width=12)) == 0
    assert "layers.0.tri_mul_out and 2 more: a width is not" in str(caught[0].message)
    stack, inputs = new_stack(where), draw(where)
    layer = stack.layers[0]
    layer.tri_mul_in.proj_gate = torch.nn.Sequential(layer.tri_mul_in.proj_gate, torch.nn.Tanh())
    layer.pair_transition.mlp.activation_fn = torch.nn.GELU()
    stock = step(stack, *inputs)
    with pytest.warns(UserWarning) as caught:
        assert accelerate(stack) == 1
    assert [
        str(warning.message).removeprefix("accelerate did not switch ") for warning in caught
    ] == [
        "layers.0.tri_mul_in: proj_gate is not a plain Linear",
        "layers.0.pair_transition: it does not compute what the kernels do",
        "layers.0: its tri_mul_in is not switched",
    ]
    assert_close(step(stack, *inputs), stock)


def test_a_type_without_kernels_takes_the_stock_code():
    stack = new_stack("cpu").double()
    accelerate(stack)
    for module in stack.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.float()
    assert count_launches(stack, torch.randn(1, 3, 3, 16).double()) == 0


def test_wide_layers_in_fp32_take_the_stock_code_where_it_is_faster():
    transition, pair = new_stack("cpu", 136).layers[0].pair_transition, torch.randn(1, 2, 2, 136)
    assert accelerate(transition) == 1
    assert count_launches(transition, pair) == 0
    with torch.autocast("cpu", torch.bfloat16):
        assert count_launches(transition, pair) == 2
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    try:
        assert count_launches(transition, pair) == 2
        with tegula.override_launches(lambda *launch: pytest.fail("it trains with the kernels")):
            assert transition(pair).requires_grad
    finally:
        torch.backends.cuda.matmul.fp32_precision = "none"


def twins(device):
    """Returns a stock module, a switched copy and an input."""
    stock = new_stack(device).layers[0].tri_mul_in
    ours = copy.deepcopy(stock)
    assert accelerate(ours) == 1
    return stock, ours, torch.randn(1, 4, 4, 16, device=device)


def test_adapters_and_hooks_are_not_passed_over_in_silence(where):
    stock, ours, pair = twins(where)
    accelerate(ours, False)
    hooks = [m.proj_emit.register_forward_hook(lambda _, x, y: 2 * y) for m in (stock, ours)]
    with pytest.warns(UserWarning, match="runs its stock code while one of its layers has a hook"):
        accelerate(ours)
    assert torch.equal(ours(pair), stock(pair))
    hooks[1].remove()
    assert count_launches(ours, pair) == 3
    hooks[0].remove()
    for module in (stock, ours):
        module.proj_gate = torch.nn.Sequential(module.proj_gate, torch.nn.Tanh())
    assert torch.equal(ours(pair), stock(pair))


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda module: pickle.loads(pickle.dumps(module)),
        lambda module: module._replicate_for_data_parallel(),
    ],
    ids=["shallow", "deep", "pickled", "replica"],
)
def test_a_copy_uses_its_own_weights_and_is_undone_alone(where, duplicate):
    _, module, pair = twins(where)
    other = duplicate(module)
    other._modules = other._modules | {"proj_emit": copy.deepcopy(module.proj_emit)}
    with torch.no_grad():
        other.proj_emit.weight *= 2
        assert torch.equal(other(pair), 2 * module(pair))
    assert accelerate(other, False) == 1
    assert type(other) is esmfold2.EsmFold2TriangleMultiplicativeUpdate
    assert (count_launches(other, pair), count_launches(module, pair)) == (0, 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda module: prune.l1_unstructured(module.proj_bundle, "weight", 0.5),
        lambda module: prune.l1_unstructured(module.norm_mix, "bias", 0.5),
        lambda module: parametrizations.weight_norm(module.proj_gate),
        lambda module: setattr(module.norm_mix, "eps", 0.5),
        lambda module: setattr(module.norm_start, "eps", 0.5),
    ],
    ids=["pruned", "pruned_norm", "parametrized", "second_eps", "first_eps"],
)
def test_changed_layers_train_as_in_the_stock_module(where, change):
    stock, ours, pair = twins(where)
    for module in (stock, ours):
        change(module)
        optimizer = torch.optim.SGD(module.parameters(), lr=1.0)
        for _ in range(2):
            module(pair).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours(pair), stock(pair), rtol=1e-4, atol=1e-4)
    assert count_launches(ours, pair) == 3


def test_changed_code_is_left_alone_with_a_warning():
    stock = esmfold2.EsmFold2TriangleMultiplicativeUpdate

    class Renamed(stock):
        pass

    class Halved(stock):
        def forward(self, pair_grid, visibility=None):
            return 0.5 * super().forward(pair_grid, visibility)

    class Elementwise(stock):
        def _triangular_contract(self, left, right):
            return left * right

    config = esmfold2.EsmFold2Config(pairwise_hidden_size=16)
    wrapped = stock(config)
    wrapped.forward = torch.no_grad()(wrapped.forward)
    assert accelerate(Renamed(config)) == 1
    for module, reason in [
        (Halved(config), "Halved overrides forward"),
        (Elementwise(config), "overrides _triangular_contract"),
        (wrapped, "its forward was replaced"),
        (torch.nn.Linear(2, 2), "switched nothing"),
    ]:
        with pytest.warns(UserWarning, match=reason):
            assert accelerate(module) == 0


def test_it_can_be_undone_after_another_library_changed_the_class():
    _, module, pair = twins("cpu")
    module.__class__ = type("Sharded", (type(module),), {"is_sharded": True})
    assert accelerate(module, False) == 1
    assert module.is_sharded
    assert count_launches(module, pair) == 0


def test_the_hub_layer_through_the_kernels_library(where, monkeypatch):
    stack, inputs = new_stack(where), draw(where)
    stock = step(stack, *inputs)
    layer = kernels.LocalLayerRepository(
        HUB_REPOSITORY, layer_name="ESMFold2TriangleMultiplication"
    )
    mode = kernels.Mode.TRAINING | kernels.Mode.TORCH_COMPILE
    mapping = {"EsmFold2TriangleMultiplication": {where: {mode: layer}}}
    # From 5.26 on, transformers does not mark the class.
    stock_class = esmfold2.EsmFold2TriangleMultiplicativeUpdate
    monkeypatch.setattr(stock_class, "kernel_layer_name", "unmarked", raising=False)
    kernels.replace_kernel_forward_from_hub(stock_class, "EsmFold2TriangleMultiplication")
    with kernels.use_kernel_mapping(mapping, inherit_mapping=False):
        for module in (stack.layers[0].tri_mul_out, stack.layers[0].tri_mul_in):
            kernels.kernelize(module, mode=mode, use_fallback=False)
    assert count_launches(stack, inputs[0].float()) == 6
    assert_close(step(stack, *inputs), stock)
    compiled = torch.compile(stack, backend="aot_eager", fullgraph=True)
    assert_close(step(stack, *inputs, compiled), stock)


def test_a_copy_of_the_models_code_is_switched_if_it_computes_the_same(where):
    stock = esmfold2.EsmFold2TriangleMultiplicativeUpdate
    original = stock(esmfold2.EsmFold2Config(pairwise_hidden_size=16)).to(where)
    pair = draw(where)[0].float()

    def copied(**methods):
        module = copy.deepcopy(original)
        module.__class__ = type(stock.__name__, (torch.nn.Module,), methods)
        return module

    def halved(self, pair_grid, visibility=None):
        return 0.5 * stock.forward(self, pair_grid, visibility)

    contract = {"_triangular_contract": stock._triangular_contract}
    for module in (copied(forward=stock.forward, **contract), copied()):
        assert accelerate(module) == 1
        assert_close({"out": module(pair)}, {"out": original(pair)})
    with pytest.warns(UserWarning, match="did not switch"):
        assert accelerate(copied(forward=halved, **contract)) == 0
