"""What users stored with version 0.1, which must load and run in every later version.

That version wrote the files in stored/. `modules.pt` has a TriMul followed by a LayerNorm, with its
state dict, an input and the output. The `.pt2` files are that model exported, as it is and
decomposed. `accelerated.pt` has a switched module of transformers.
"""

import pickle
import pickletools
from pathlib import Path

import pytest
import torch

import tegula_kernels
from tegula_kernels import LayerNorm, TriangleMultiplicativeUpdate, accelerate

pytestmark = pytest.mark.usefixtures("default_checks")

STORED = Path(__file__).parent / "stored"


def load(name):
    return torch.load(STORED / name, weights_only=False)


def test_modules_and_their_state_dict():
    stored = load("modules.pt")
    update = TriangleMultiplicativeUpdate(16, direction="incoming", eps=1e-3)
    fresh = torch.nn.Sequential(update, LayerNorm(16))
    fresh.load_state_dict(stored["state_dict"])
    for model in (stored["module"], fresh):
        torch.testing.assert_close(model(stored["x"]), stored["out"])


@pytest.mark.parametrize("name", ["exported.pt2", "decomposed.pt2"])
def test_exported_programs(name):
    stored = load("modules.pt")
    x = stored["x"].requires_grad_()
    out = torch.export.load(STORED / name).module()(x)
    torch.testing.assert_close(out, stored["out"])
    gradients = [torch.autograd.grad(each, x, x) for each in (out, stored["module"](x))]
    torch.testing.assert_close(*gradients)


def test_an_accelerated_module_runs_and_can_be_undone():
    stored = load("accelerated.pt")
    module = stored["module"]
    torch.testing.assert_close(module(stored["x"]), stored["out"])
    assert (accelerate(module), accelerate(module, False)) == (0, 1)
    assert module.forward.__module__.startswith("transformers")
    torch.testing.assert_close(module(stored["x"]), stored["out"])


def test_new_pickles_hold_public_names():
    switched = load("accelerated.pt")["module"]
    accelerate(switched)
    pickled = pickle.dumps([switched, load("modules.pt")["module"], tegula_kernels.layer_norm])
    names = {str(argument) for _, argument, _ in pickletools.genops(pickled)}
    ours = {name for name in names if name.startswith("tegula")}
    assert ours == {"tegula_kernels", "tegula_kernels.layers"}
