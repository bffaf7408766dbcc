"""`accelerate` on small random stacks of the real Boltz-2, OpenFold3 and Protenix.

`make test-models` installs those packages without their dependencies, and runs this file.
"""

import copy
import importlib
import importlib.util
import logging
import pickle
import sys
from unittest import mock

import numpy
import pytest
import torch
from torch.overrides import TorchFunctionMode

import tegula
from tegula_kernels import accelerate

pytestmark = pytest.mark.filterwarnings("error:accelerate")

C, S, LENGTH = 16, 24, 6
# The packages import these, but their pair blocks need nothing of them but initial weights.
LARGE_LIBRARIES = {
    "biotite": ["biotite.structure"],
    "gemmi": [],
    "rdkit": ["rdkit.Chem"],
    "scipy": ["scipy.stats", "scipy.spatial", "scipy.spatial.transform"],
}


def load(name):
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        pytest.skip(f"needs {name.partition('.')[0]}, as in `make test-models`")
    stub = mock.MagicMock(__version__="1.0")
    stub.truncnorm.std.return_value = 1.0
    stub.truncnorm.rvs = lambda size, **_: numpy.zeros(size)
    absent = [top for top in LARGE_LIBRARIES if importlib.util.find_spec(top) is None]
    stubs = {module: stub for top in absent for module in (top, *LARGE_LIBRARIES[top])}
    sys.modules.update(stubs)
    try:
        # Protenix would otherwise build a LayerNorm of its own with nvcc.
        with mock.patch.dict("os.environ", LAYERNORM_TYPE="torch"):
            return importlib.import_module(name)
    finally:
        for module in stubs:
            del sys.modules[module]


def boltz():
    stack = load("boltz.model.layers.pairformer").PairformerModule(
        S, C, 1, 2, pairwise_head_width=8, pairwise_num_heads=2,
        activation_checkpointing=True, v2=True,
    )  # fmt: skip

    def run(stack, s, z, mask):
        if stack.training:
            return stack(s, z, mask[:, 0], mask)
        return stack.layers[0](s, z, mask[:, 0], mask, chunk_size_tri_attn=4)

    return stack, run, 8


def boltz_templates():
    stack = load("boltz.model.layers.pairformer").PairformerNoSeqModule(
        C, 1, pairwise_head_width=8, pairwise_num_heads=2
    )
    return stack, lambda stack, s, z, mask: [stack(z, mask)], 6


def inference_options(stack):
    return {} if stack.training else {"inplace_safe": True, "chunk_size": 4}


def openfold3():
    stack = load("openfold3.core.model.latent.pairformer").PairFormerStack(
        S, C, 12, 2, C, 8, 2, 1, "swiglu", 4, 0.25, False, 1, 1e9, use_reentrant=False
    )

    def run(stack, s, z, mask):
        return stack(s, z, mask[:, 0], mask, **inference_options(stack))

    return stack, run, 8


def openfold3_templates():
    stack = load("openfold3.core.model.latent.template_module").TemplatePairStack(
        C, 8, C, 1, 2, "swiglu", 4, 0.25, False, True, None, True, use_reentrant=False
    )

    def run(stack, s, z, mask):
        t = torch.stack([z, z.flip(-1)], 1)
        return [stack(t, mask[:, None], **inference_options(stack))]

    return stack, run, 6


def protenix():
    pairformer = load("protenix.model.modules.pairformer")
    stack = pairformer.PairformerStack(1, 2, C, S, blocks_per_ckpt=1)
    stack.blocks[0] = pairformer.PairformerBlock(2, C, S, C, 8, 2)

    def run(stack, s, z, mask):
        # Its trunk has no batch axis and no mask, and its template stack has a mask.
        pair_mask = None if stack.training else mask[0]
        return stack(s[0], z[0], pair_mask, **inference_options(stack))

    return stack, run, 8


MODELS = [boltz, boltz_templates, openfold3, openfold3_templates, protenix]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)


def build(model, device):
    """Returns the stock stack, an accelerated copy, the function that calls them, and inputs."""
    stock, run, count = model()
    with torch.no_grad():
        for parameter in stock.to(device).parameters():
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn_like(parameter)
            else:
                parameter.normal_(std=parameter.shape[1] ** -0.5)
    ours, generator = copy.deepcopy(stock), torch.get_rng_state()
    with torch.inference_mode():  # As in Lightning's hooks for prediction.
        assert accelerate(ours) == count
    assert torch.equal(torch.get_rng_state(), generator)
    s, z = torch.randn(2, LENGTH, S), torch.randn(2, LENGTH, LENGTH, C)
    mask = (torch.rand(2, LENGTH, LENGTH) > 0.2).float()
    mask[:, -1], mask[:, :, -1] = 0, 0  # The last token is padding.
    return stock, ours, run, [tensor.to(device) for tensor in (s, z, mask)]


def step(stack, run, inputs, autocast=False):
    """Returns the results, in training the gradients, and the next random number."""
    s, z, mask = inputs
    s, z = (tensor.clone().requires_grad_(stack.training) for tensor in (s, z))
    torch.manual_seed(1)
    stack.zero_grad()
    with (
        torch.inference_mode(not stack.training),
        torch.autocast(z.device.type, torch.bfloat16, autocast),
    ):
        outs = run(stack, s, z, mask)
    results = {f"out {n}": out.detach() for n, out in enumerate(outs)}
    results["next"] = torch.rand(1, device=z.device)
    if stack.training:
        # In the stock code, only rounding makes the attention of a padded row uniform.
        kept = [out[..., :-1, :-1, :] if out.shape[-1] == C else out[..., :-1, :] for out in outs]
        sum(out.float().square().sum() for out in kept).backward()
        gradients = torch.cat([parameter.grad.flatten() for parameter in stack.parameters()])
        results |= {"z": z.grad, "parameters": gradients}
    return results


def assert_close(ours, stock):
    assert ours.keys() == stock.keys()
    for name, want in stock.items():
        assert (ours[name].shape, ours[name].dtype) == (want.shape, want.dtype), name
        assert (ours[name] - want).norm() <= 2e-5 * want.norm(), name


@every_model
@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
def test_the_same_outputs_gradients_and_random_numbers(where, model, training):
    """Training has dropout and checkpoints, and inference works in place and in chunks."""
    stock, ours, run, inputs = build(model, where)
    want = step(stock.train(training), run, inputs)
    assert_close(step(ours.train(training), run, inputs), want)
    if not training:
        # A hook makes the block run its stock code, which calls the switched modules.
        for name, module in ours.named_modules():
            if name.endswith("tri_mul_in"):
                module.register_forward_pre_hook(lambda *_: None)
        assert_close(step(ours, run, inputs), want)


@pytest.mark.parametrize("model", [boltz, openfold3, protenix], ids=lambda model: model.__name__)
def test_autocast_is_as_accurate_as_stock(where, assert_as_accurate, model):
    stock, ours, run, inputs = build(model, where)
    results = [step(stack, run, inputs, autocast=True) for stack in (ours, stock)]
    assert_as_accurate(*results, step(stock, run, inputs))


@every_model
def test_pytorch_is_left_no_arithmetic_on_the_pair_tensor(model):
    _, ours, run, inputs = build(model, "cpu")
    seen = set()

    class Watcher(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if any(torch.is_tensor(a) and a.shape[-3:] == (LENGTH, LENGTH, C) for a in args):
                seen.add(function.__name__.strip("_"))
            return function(*args, **kwargs or {})

    with tegula.override_launches(lambda *launch: None), torch.no_grad(), Watcher():
        for training in (True, False):
            run(ours.train(training), *inputs)
    assert "data_ptr" in seen
    assert not seen & {"add", "iadd", "mul", "linear"}


@every_model
def test_the_state_stays_and_it_can_be_pickled_and_undone(model):
    stock, ours, _, _ = build(model, "cpu")
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)
    for each in (pickle.loads(pickle.dumps(ours)), ours):
        assert accelerate(each) == 0
        assert accelerate(each, False) == model()[2]
        assert list(map(type, each.modules())) == list(map(type, stock.modules()))


def test_a_block_that_does_not_transpose_the_bias_keeps_its_own_code(monkeypatch, caplog):
    """OpenFold3's releases differ in this, and no name or shape shows it."""
    stack, _, count = openfold3()
    block = type(stack.blocks[0].pair_stack)

    def attend(self, z, pair_mask, **unused):
        z = z + self.ps_dropout_row_layer(self.tri_att_start(z, pair_mask))
        z = z.transpose(-2, -3)
        z = z + self.ps_dropout_row_layer(self.tri_att_end(z, pair_mask.mT))
        return z.transpose(-2, -3)

    monkeypatch.setattr(block, "tri_att_start_end", attend)
    caplog.set_level(logging.INFO, "tegula_kernels")
    with pytest.warns(UserWarning, match="pair_stack: it does not compute what the kernels do"):
        assert accelerate(stack) == count - 1
    assert type(stack.blocks[0].pair_stack) is block
    assert "left blocks.0.pair_stack: it does not compute" in caplog.text
    assert "switched blocks.0.pair_stack.tri_att_end" in caplog.text


def test_a_compiled_block(where):
    stock, ours, run, inputs = build(protenix, where)
    ours.blocks[0].compile(backend="aot_eager", fullgraph=True)
    assert_close(step(ours.eval(), run, inputs), step(stock.eval(), run, inputs))
