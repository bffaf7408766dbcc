"""Checks one generated kernel, and notes which parts of the compiler it reached."""

import re

import tegula

from .worker import Outcome, load

_OPERATIONS = {
    "tile": "addptr assert assume atomic_cas atomic_rmw barrier broadcast cast descriptor_load "
    "descriptor_store dot extern gather hint histogram int_to_ptr load num_programs permute "
    "program_id ptr_cast ptr_to_int range reduce reshape scan splat store window",
    "arith": "addf addi andi bitcast cmpf cmpi divf divsi divui extsi extui maximumf maxnumf maxsi "
    "maxui minimumf minnumf minsi minui mulf muli mului_extended negf ori remf remsi remui select "
    "shli shrsi shrui subf subi trunci xori",
    "math": "absf absi ceil cos erf exp exp2 floor fma log log2 rsqrt sin sqrt",
    "scf": "for if while",
    "hw": "async_dot barrier bulk_load bulk_store copy cp_async_arrive cvt_fp8 dot_wait fetch mma "
    "producer proxy_fence ring stage take_turn view",
    "nvvm": "ldmatrix redux.sync setmaxregister shfl.sync stmatrix",
}

# What the stage "gpu" or a remark looks like when the compiler takes some path.
_PATHS = {
    "a dot by FMA": r"dot uses FMA",
    "a batched dot": r"wgmma has no batches",
    "wgmma from registers": r"hw\.async_dot[^:]*: tensor",
    "a dot in flight across iterations": r"hw\.ring_release.*lagging",
    "a load through pointers by TMA": r"tl\.load\(.*\n(    .*\n)*?    load uses TMA",
    "a second version for negative starts": r"second, slow version",
    "a pipelined load": r"load is pipelined",
    "a load carried in registers": r"read one iteration ahead",
    "a delayed dot": r"dot starts one iteration late",
    "a conversion within warps": r"convert_layout.*(warps = \[[^]]*\]).*\1",
    "a conversion across warps": r"convert_layout.*(warps = \[[^]]*\]).*(?!\1)warps = ",
    "a window in registers": r"tile\.window(?!.*shared_offset)",
    "a window through shared memory": r"tile\.window.*shared_offset",
    "a reshape through shared memory": r"tile\.reshape.*shared_offset",
    "a reduction across warps": r"\} \{[^}]*shared_offset",
    "a barrier within warps": r"hw\.barrier within_warp",
}

FEATURES = {
    f"{dialect}.{name}": rf"\b{dialect}\.{re.escape(name)}\b"
    for dialect, names in _OPERATIONS.items()
    for name in names.split()
} | _PATHS


def _features(compiled):
    # Asking for the latest stage first makes one compilation serve all.
    texts = [compiled.explain(), *(compiled.asm[stage] for stage in ("thread", "gpu", "tile"))]
    names = " ".join(set(re.findall(r"\b[a-z]+\.[\w.]+", "\n".join(texts))))
    return frozenset(
        feature
        for feature, pattern in FEATURES.items()
        if re.search(pattern, texts[0] + texts[2] if feature in _PATHS else names)
    )


def agrees(source, folder, device="cpu", assemble=True):
    try:
        compiled = load(source, folder).main(device)
    except tegula.OutOfResources as error:
        return Outcome("skipped", str(error))
    if not assemble:
        return Outcome("passed")
    assert compiled.asm["cubin"]
    return Outcome("passed", features=_features(compiled))
