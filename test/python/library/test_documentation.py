"""The tutorials, and the Python in the manual, run as written."""

import re
import runpy

import pytest
from programs import ROOT

import tegula

TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.py"))


@pytest.mark.parametrize("script", TUTORIALS, ids=lambda script: script.stem)
def test_tutorial(device, monkeypatch, script):
    """Each checks its own results."""
    monkeypatch.setattr(tegula, "is_available", lambda: device == "cuda")
    runpy.run_path(str(script), run_name="__main__")


def test_every_tutorial_is_listed():
    listed = re.findall(r"\]\((\w+\.py)\)", (ROOT / "docs/tutorials/README.md").read_text())
    assert sorted(listed) == [script.name for script in TUTORIALS]


@pytest.mark.parametrize("page", ["README.md", "docs/jit.md"])
def test_the_examples_of_a_page_run_in_order(tmp_path, page):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert blocks
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks))
    runpy.run_path(str(script))


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    broken = [
        f"{page.name}: {link}"
        for page in pages
        for link in re.findall(
            r"(?<!`)\[[^][\n]+\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text()
        )
        if not (page.parent / link).exists()
    ]
    assert not broken
