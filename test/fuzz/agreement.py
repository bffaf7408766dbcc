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
    "hw": "async_dot barrier bulk_load bulk_store copy dot_wait fetch producer proxy_fence ring "
    "stage take_turn view",
    "thread": "cvt_fp8 mma",
    "nvvm": "ldmatrix redux.sync setmaxregister shfl.sync stmatrix",
}

# The id and some fields of the remark that the compiler makes when it takes some path.
_REMARKS = {
    "a dot by FMA": ("dot", {"instruction": "FMA"}),
    "a second version for negative starts": ("versioned", {}),
    "a pipelined load": ("pipelined", {"by": "all"}),
    "a load by producers": ("pipelined", {"by": "producers"}),
    "a load carried in registers": ("register-prefetch", {}),
    "indices that lead a pipelined load": ("register-prefetch", {"iterations": "3"}),
    "a delayed dot": ("dot-delayed", {}),
    "sums rescaled early": ("rescaled-early", {}),
    "partial sums": ("partial-sums", {}),
    "a load that starts early": ("started-early", {}),
    "merged rings": ("rings-merged", {}),
    "pooled rings": ("pooled", {}),
    "a tile fetched again": ("fetched-again", {}),
    "a parked tile": ("parked", {}),
    "an operand held in registers": ("operand-held", {}),
    "producers beside two resident programs": ("register-budget", {"initial": "80"}),
    "a loop over programs": ("persistent", {}),
    "a last wave in parts": ("last-wave", {}),
    "a depth divided among warps": ("split-depth", {}),
    "stores that overlap dots": ("overlap", {}),
    "stores that cannot overlap": ("no-overlap", {}),
    "a multicast load": ("multicast", {}),
    "warpgroups that take turns": ("ping-pong", {}),
    "a ragged copy": ("ragged-copy", {}),
    "a skipped mask": ("mask-skipped", {}),
    "buffers given up": ("frugal", {}),
}

# What the stage "gpu" looks like when it takes others.
_PATHS = {
    "producers beside a staged operand": r"hw\.producer[\s\S]*hw\.fetch.*\n(.*\n){1,4}.*hw\.stage",
    "last rounds in blocks of their own": r"hw\.leaves_rounds",
    "a batched dot": r"tile\.dot.*tensor<\d+x\d+x\d+x",
    "a descriptor that the kernel encodes": r"hw\.encodes_map",
    "a counted while loop": r"scf\.while[\s\S]*scf\.for.*: i64",
    "producers that copy": r"hw\.producer attributes \{[^}]*num_warps = 4",
    "producer warps that take turns": r"hw\.issuers",
    "wgmma from registers": r"hw\.async_dot[^:]*: tensor",
    "a dot in flight across iterations": r"hw\.ring_release.*lagging",
    "a conversion within warps": r"convert_layout.*(warps = \[[^]]*\]).*\1",
    "a conversion across warps": r"convert_layout.*(warps = \[[^]]*\]).*(?!\1)warps = ",
    "a window in registers": r"tile\.window(?!.*shared_offset)",
    "a window through shared memory": r"tile\.window.*shared_offset",
    "a reshape through shared memory": r"tile\.reshape.*shared_offset",
    "a reduction across warps": r"\} \{[^}]*shared_offset",
    "a barrier within warps": r"hw\.barrier within_warp",
}

_NAMES = [f"{dialect}.{name}" for dialect, names in _OPERATIONS.items() for name in names.split()]
_BLOCK = "a load through pointers by TMA"
FEATURES = [*_NAMES, *_PATHS, *_REMARKS, _BLOCK]


def _features(compiled):
    # Asking for the latest stage first makes one compilation serve all.
    thread, gpu, tile = (compiled.asm[stage] for stage in ("thread", "gpu", "tile"))
    found = set(_NAMES).intersection(re.findall(r"\b[a-z]+\.[\w.]+", thread + gpu + tile))
    found |= {feature for feature, pattern in _PATHS.items() if re.search(pattern, gpu)}
    for feature, (id, fields) in _REMARKS.items():
        if any(
            each.id == id and fields.items() <= each.fields.items() for each in compiled.remarks
        ):
            found.add(feature)
    if "hw.bulk_load" in found and "tile.descriptor_load" not in found:
        found.add(_BLOCK)
    return frozenset(found)


def agrees(source, folder, device="cpu", assemble=True):
    try:
        compiled = load(source, folder).main(device)
    except tegula.OutOfResources as error:
        return Outcome("skipped", str(error))
    if not assemble:
        return Outcome("passed")
    assert compiled.asm["cubin"]
    return Outcome("passed", features=_features(compiled))
