"""Programs that version 0.1 exported. They must load in every later version.

`block` is `LayerNorm(8)(TriangleMultiplicativeUpdate(8)(x, mask, residual=x))` with a dynamic
length, as exported and after `run_decompositions`. `launch` launches a user's kernel.
"""

from pathlib import Path

import pytest
import torch

import tegula._torch._operators  # noqa: F401  # A program's first traced launch imports it.
from tegula_kernels import LayerNorm, TriangleMultiplicativeUpdate

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "exported"


@pytest.mark.parametrize("name", ["block", "block_decomposed"])
def test_an_exported_model_runs(name):
    program = torch.export.load(FOLDER / f"{name}.pt2")
    model = torch.nn.Module()
    model.update, model.norm = TriangleMultiplicativeUpdate(8), LayerNorm(8)
    model.load_state_dict(program.state_dict)
    x, mask = torch.randn(1, 4, 4, 8), torch.rand(1, 4, 4) > 0.2
    with torch.no_grad():
        want = model.norm(model.update(x, mask, residual=x))
        torch.testing.assert_close(program.module()(x, mask), want)


def test_an_exported_launch_loads_and_asks_to_be_traced():
    """The file has only the name of the launch, and not the kernel."""
    program = torch.export.load(FOLDER / "launch.pt2")
    with pytest.raises(RuntimeError, match="traced in another process: trace it again here"):
        program.module()(torch.ones(4))
