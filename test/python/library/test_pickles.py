"""Pickles as version 0.1 wrote them. They must load in every later version."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
import tegula_kernels

STORED = Path(__file__).parent / "stored"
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


def fill(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


def seven(arguments):
    return 7


def public_objects():
    """Yields each private name that version 0.1 wrote for a public class or function."""
    for line in (STORED / "names-0.1.txt").read_text().splitlines():
        module, *names = line.split()
        homes = {"_frontend": [tl, tegula], "language": [tl], "compat": [tegula.compat]}
        for name in names:
            candidates = homes.get(module.split(".")[1], [tegula, tegula.runtime])
            yield module, name, next(getattr(m, name) for m in candidates if hasattr(m, name))


def test_every_stored_name_finds_its_object():
    for module, name, value in public_objects():
        assert pickle.loads(f"c{module}\n{name}\n.".encode()) is value, (module, name)


def test_stored_objects_load_whole():
    stored = pickle.loads((STORED / "objects-0.1.pickle").read_bytes())
    values = {"DTYPE": tl.bfloat16, "NAN": tl.PropagateNan.ALL, "F": tl.maximum}
    assert stored["config"] == tegula.Config(values, maxnreg=64, pre_hook=seven)
    wrapper = stored["wrapper"]
    assert (wrapper.dtype, wrapper.base.dtype, wrapper.shape) == (tl.uint8, tl.int8, [2])
    assert (stored["target"].arch, stored["metadata"].shared) == (90, 16)
    assert (stored["error"].message, stored["error"].locations[0].line) == ("message", 1)
    stored["kernel"][(1,)](out := np.zeros(1, np.int32))
    assert (out[0], stored["kernel"].fn.do_not_specialize) == (7, ["out"])


def test_new_pickles_name_no_private_module():
    values = [value for *_, value in public_objects()]
    values += [value for value in PICKLES.values() if not callable(value)] + [tl.constexpr(1)]
    values += pickle.loads((STORED / "objects-0.1.pickle").read_bytes()).values()
    operations = pickletools.genops(pickle.dumps(values, 2))
    modules = {text.split()[0] for code, text, _ in operations if code.name == "GLOBAL"}
    assert {"tegula", "tegula.language"} <= modules
    assert not [module for module in modules if "._" in module]
    assert pickle.loads(pickle.dumps(tl.float32)) is tl.float32
