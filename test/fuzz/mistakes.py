"""The generators of wrong kernels and wrong IR. Both edit a well-typed kernel.

An edit may happen to be harmless, so a case passes if it compiles or if it ends in a diagnostic.
"""

import re

from hypothesis import strategies as st

import tegula
import tegula.language as tl

from .check import Array
from .dtypes import TYPES
from .kernels import drafts
from .worker import Outcome, load

_NUMBERS = ("0", "1", "-1", "2", "3", "7", "64", "257", "4096", "2147483647", "-2147483648")
_NUMBERS += ("4294967296", "9223372036854775807", "-9223372036854775808", "1" + "0" * 30)

_EXPRESSIONS = (*_NUMBERS, "None", "True", "0.5", "1e400", "'text'", "()", "[1, 2]", "...", "tl")
_EXPRESSIONS += ("tl.float32", "kernel", "undefined", "(lambda: 1)", "tl.arange(0, 3)", "2**2**30")
_STATEMENTS = ("return", "return {0}", "break", "{0} = {1}", "{0} += {1}", "{0}, {1} = {1}, {0}")
_STATEMENTS += ("del {0}", "{0}[0] = {1}", "assert {0}", "print({0})", "{0} = {0} @ {1}", "yield")
_STATEMENTS += ("while {0}: {0} = {1}", "for {0} in {1}: pass", "if {0}: {1} = {0}", "kernel()")
_STATEMENTS += ("{0} = {1}.to(tl.pointer_type(tl.int8))", "tl.assume({0})", "{0} = {1}[None]")

# Each edit replaces one match of a pattern. None stands for another match in the same text.
_SOURCE_EDITS = (
    (r"\b[cdinpqrv]\d+\b", None),
    (r"\b[cdinpqrv]\d+\b", None),
    (r"\b[cdinpqrv]\d+\b", _EXPRESSIONS),
    (r"\b\d+\b", _EXPRESSIONS),
    (r"\b\d+\b", _NUMBERS),
    (r"tl\.\w+(?=\()", tuple(f"tl.{name}" for name in sorted(tl.__all__))),
    (r"tl\.(u?int|b?float)\w+", tuple(map(str, TYPES))),
    (r" [-+*%&|^<>] ", (" + ", " / ", " ** ", " @ ", " << ", " and ", " is ", " in ", " // ")),
    (r", [^,()]+(?=[,)])", ("",)),
    (r"(?m)^ *\w+ = .*\n", ("",)),
)

_ELEMENTS = ("i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "f8E5M2", "index", "i7")
_ELEMENTS += ("i128", "si32", "f80", "!tile.ptr<f32>", "!llvm.ptr", "vector<2xf32>", "none")
_OPS = ("tile.convert_layout", "tile.hint", "tile.reshape", "tile.broadcast", "tile.splat")
_OPS += ("tile.cast", "tile.yield", "hw.stage", "hw.barrier", "llvm.add", "arith.ceildivsi")
_OPS += ("arith.index_cast", "arith.sitofp", "arith.extf", "math.powf", "math.ctlz", "ub.poison")
_OPS += ("func.return", "scf.execute_region", "builtin.unrealized_conversion_cast", "arith.divui")
_ATTRIBUTES = ("tile.num_warps = 2 : i32", "tile.unroll = 1024 : i32", "tile.num_stages = 64 : i32")
_ATTRIBUTES += (
    "vector_width = 8 : i32, vector_axis = 0 : i32",
    "engine = #tile<engine wgmma>",
    "unsignedCmp",
)
_ATTRIBUTES += ("hw.tma_tensor = {}", "hw.shared_offset = -1", 'tile.target = "sm_80"', "tf32")
_LAYOUT = ", #tile.layout<lanes = [0, 0, 0, 0, 0], warps = []>>"

# An edit that is marked True replaces every copy of the match, which tends to keep the IR valid.
_IR_EDITS = (
    (r"%\d+", None, False),
    (r"%\d+", None, False),
    (r"(?<![\w%#])\d+(?= : |[,>])", _NUMBERS, False),
    (r"(?<=[<x])\d+(?=x)", (*_NUMBERS, "?"), True),
    (r"(?<=[<x( ])(i|b?f)\d+\b", _ELEMENTS, True),
    (r"tensor<[\dx]+\w+>", None, True),
    (r'(?<=")(tile|arith|math|scf)\.\w+', None, False),
    (r'(?<=")(tile|arith|math|scf)\.\w+', _OPS, False),
    (r"(?<=\) )\{(?=\w)", tuple(f"{{{text}, " for text in _ATTRIBUTES), False),
    (r"(?<=\)) : (?=\()", tuple(f" {{{text}}} : " for text in _ATTRIBUTES), False),
    (r"(?<=x[if]32)>", (_LAYOUT,), True),
    (r"(?<=[{ ])[\w.]+ = [^,{}]+, ", ("",), False),
    (r'(?m)^[%"].*\n', None, False),
    (r'(?m)^[%"].*\n', ("",), False),
    (r"[(\[{<]", ("", "\0", "\N{SNOWMAN}", "(" * 100_000, "[" * 100_000), False),
)

_choices = st.integers(0, 2**16 - 1)
_edits = st.lists(st.tuples(_choices, _choices, _choices), min_size=1, max_size=2)


def _edit(text, pattern, replacements, everywhere, place, choice):
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    match = matches[place % len(matches)]
    replacements = replacements or [other[0] for other in matches]
    new = replacements[choice % len(replacements)]
    if everywhere:
        return re.sub(pattern, lambda other: new if other[0] == match[0] else other[0], text)
    return text[: match.start()] + new + text[match.end() :]


def _insert_statement(body, place, choice):
    lines, names = body.splitlines(), re.findall(r"\b[cdinpqrv]\d+\b", body)
    line = place % len(lines)
    operands = names[place % len(names)], names[choice % len(names)]
    indent = re.match(" *", lines[line])[0]
    lines.insert(line, indent + _STATEMENTS[choice % len(_STATEMENTS)].format(*operands))
    return "\n".join(lines)


@st.composite
def wrong_kernels(draw):
    edits, draft = draw(_edits), draw(drafts())
    body = draft.body()
    for kind, place, choice in edits:
        if (kind := kind % (len(_SOURCE_EDITS) + 2)) < len(_SOURCE_EDITS):
            body = _edit(body, *_SOURCE_EDITS[kind], False, place, choice)
        else:
            body = _insert_statement(body, place, choice)
    return draft.file("mistakes.compile_kernel(kernel, ARGUMENTS, {options})", body)


@st.composite
def wrong_ir(draw):
    edits, draft = draw(_edits), draw(drafts())
    return draft.file(f"mistakes.compile_edited_ir(kernel, ARGUMENTS, {edits}, {{options}})")


def _translate(kernel, arguments, options):
    """Returns the kernel with its tile IR. The back end runs when more is asked of it."""
    while shared := {name: arguments[x] for name, x in arguments.items() if isinstance(x, str)}:
        arguments = arguments | shared
    mocked = (getattr(tl, x.dtype) if isinstance(x, Array) else x for x in arguments.values())
    return kernel._translate(tuple(mocked), options).kernel


def compile_kernel(kernel, arguments, **options):
    return _translate(kernel, arguments, options).asm["ptx"]


def compile_edited_ir(kernel, arguments, edits, **options):
    text = _translate(kernel, arguments, options).asm["tile"]
    for kind, place, choice in edits:
        text = _edit(text, *_IR_EDITS[kind % len(_IR_EDITS)], place, choice)
    # This is tegula_compile, without a ptxas.
    return tegula._core.compile(text, ptxas=b"")


def is_diagnosed(source, folder, **_):
    try:
        case = load(source, folder)
    except SyntaxError as error:
        return Outcome("skipped", str(error))
    try:
        case.main()
    except tegula.OutOfResources:
        return Outcome("passed", features=frozenset(["out of resources"]))
    except tegula.CompilationError as error:
        # A pass must not make invalid IR from what was let in.
        is_ir = "compile_edited_ir" in source
        late = r"'(hw|llvm|nvvm)\.\w+' op (?!is not part)" if not is_ir else r"'nvvm\."
        if re.search(f"internal error|ptxas|{late}", error.message) or not (
            is_ir or error.locations
        ):
            raise
        return Outcome(
            "passed", features=frozenset([" ".join(re.findall("[a-z]{2,}", error.message)[:4])])
        )
    return Outcome("passed", features=frozenset(["compiled"]))
