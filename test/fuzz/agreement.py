"""Checks one generated kernel, and notes which parts of the compiler it reached."""

import re

import tegula

from .worker import Outcome, load


def _features(compiled):
    operations = r"\b(?:tile|hw|arith|math|scf|nvvm)\.[a-z_0-9.]+\b(?! =)"
    found = set()
    for stage in ("tile", "gpu", "thread"):
        found.update(re.findall(operations, compiled.asm[stage]))
    for _, remark, _ in compiled._info["diagnostics"]:
        found.add(re.sub(r"\b\d+", "N", remark))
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
