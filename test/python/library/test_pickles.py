"""Pickles as version 0.1 wrote them. They must load in every later version."""

import pickle

import pytest

import tegula
import tegula.language as tl
import tegula_kernels

SIGNATURE = b"ctegula._frontend._types\ndtype_from_signature\n"

PICKLES = {
    SIGNATURE + b"(Vfp32\ntR.": tl.float32,
    SIGNATURE + b"(V*kfp16\ntR.": tl.pointer_type(tl.float16, const=True),
    b"ctegula._frontend._types\nblock_type\n(" + SIGNATURE + b"(Vi8\ntR(I3\nI4\nttR.": (
        tl.block_type(tl.int8, [3, 4])
    ),
    b"ctegula._frontend._constexpr\nconstexpr\n(I64\ntR.": tl.constexpr(64),
    b"ccopy_reg\n_reconstructor\n(ctegula.runtime._config\nConfig\nc__builtin__\nobject\nNtR"
    b"(dVkwargs\n(dVBLOCK\nI64\nssVnum_warps\nI8\nsVnum_ctas\nI1\nsVnum_stages\nI3\nsVmaxnreg\nNs"
    b"Vpre_hook\nNsVir_override\nNsb.": tegula.Config({"BLOCK": 64}, num_warps=8),
    # `torch.save` of a whole model names these.
    b"ctegula_kernels._layer_norm\nLayerNorm\n.": tegula_kernels.LayerNorm,
    b"ctegula_kernels._trimul.module\nTriangleMultiplicativeUpdate\n.": (
        tegula_kernels.TriangleMultiplicativeUpdate
    ),
    b"\x80\x04ctegula_kernels.layers\nESMFold2TriangleMultiplication.forward\n.": (
        tegula_kernels.layers.ESMFold2TriangleMultiplication.forward
    ),
}


@pytest.mark.parametrize("stored", PICKLES, ids=range(len(PICKLES)))
def test_a_stored_pickle_loads(stored):
    loaded = pickle.loads(stored)
    assert type(loaded) is type(PICKLES[stored])
    assert loaded == PICKLES[stored]
