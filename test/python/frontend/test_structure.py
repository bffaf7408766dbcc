"""The shape of the IR, where later passes depend on it."""

import re
from pathlib import Path

import pytest
from translating import INTEGER, POINTER, kernel_from, translated

import tegula
import tegula.language as tl
from tegula._frontend import _tensor


def ops(translation):
    return re.findall(r'"(\w+\.\w+)"\(', translation.text)


@pytest.mark.parametrize(
    ("body", "loop"),
    [
        ("x += 1", "scf.for"),
        ("if j == 2:\n        continue\n    x += 1", "scf.for"),
        ("if p is None:\n        break", "scf.for"),
        ("if j == 2:\n        break", "scf.while"),
        ("if j == 2:\n        return", "scf.while"),
    ],
)
def test_only_a_loop_that_can_be_left_early_loses_its_count(tmp_path, body, loop):
    kernel = kernel_from(tmp_path, f"for j in range(0, 9, n):\n    {body}")
    found = ops(translated(kernel, POINTER, INTEGER))
    assert [op for op in found if op in ("scf.for", "scf.while")] == [loop]


def test_an_early_return_puts_the_rest_in_the_other_branch(tmp_path):
    kernel = kernel_from(tmp_path, "if n > 3:\n    return\ntl.store(p + i, tl.sum(x, 0))")
    translation = translated(kernel, POINTER, INTEGER)
    assert ops(translation).count("scf.if") == 1
    assert re.search(r'^"scf.if"', translation.text, re.MULTILINE), "it should have no results"


def test_a_loop_body_is_translated_once(tmp_path, capsys):
    body = (
        "for j in range(n):\n    for k in range(n):\n        tl.static_print(x, j)\n        x += 1"
    )
    translated(kernel_from(tmp_path, body), POINTER, INTEGER)
    assert capsys.readouterr().out == "fp32[4, 6] int32\n"


def test_a_step_of_known_sign_needs_no_test(tmp_path):
    body = "for j in range(tl.program_id(0), n, tl.num_programs(0) * 4):\n    pass"
    assert "arith.select" not in ops(translated(kernel_from(tmp_path, body), POINTER, INTEGER))


def test_a_hint_as_a_statement_applies_to_the_variable(tmp_path):
    kernel = kernel_from(tmp_path, "tl.multiple_of(n, 48)\ntl.store(p + n, 0)")
    text = translated(kernel, POINTER, INTEGER).text
    hinted = re.search(r'(%\d+) = "tile.hint".*array<i64: 16>', text)[1]
    assert re.search(rf'"tile.addptr"\(%\d+, {hinted}\)', text)


def test_only_the_promised_operations_are_approximate():
    def approximate(x):
        return x / 3, tl.exp(x), tl.exp2(x), tl.sqrt(x), tl.rsqrt(x), tl.math.fast_tanh(x)

    def exact(x):
        return tl.div_rn(x, 3), tl.sqrt_rn(x), tl.log(x), tl.log2(x), tl.sin(x), tl.erf(x)

    def kernel(FUNCTION: tl.constexpr, TYPE: tl.constexpr):
        FUNCTION(tl.zeros((4,), TYPE))

    def count(function, type):
        return translated(kernel, tegula.jit(function), type).text.count("afn")

    assert count(approximate, tl.float32) == 6
    assert count(approximate, tl.float64) == count(exact, tl.float32) == 0


def test_text_from_the_user_stays_text(tmp_path):
    kernel = kernel_from(tmp_path, r"""tl.device_print('a"} \\ \n é', n)""")
    assert r'prefix = "a\22} \5C \0A \C3\A9"' in translated(kernel, POINTER, INTEGER).text


def test_assertions_are_compiled_only_for_debugging(tmp_path):
    kernel = kernel_from(tmp_path, "assert n > 0")
    assert "tile.assert" not in ops(translated(kernel, POINTER, INTEGER))
    assert "tile.assert" in ops(translated(kernel, POINTER, INTEGER, debug=True))


def test_type_checkers_know_every_method_of_a_tensor():
    stub = Path(_tensor.__file__).with_name("_methods.pyi").read_text()
    listed = re.findall(r"^    (?:def )?(\w+)", stub.partition("class Methods")[2], re.M)
    assert sorted(listed) == sorted(name for name in _tensor.METHODS if not name.startswith("_"))
