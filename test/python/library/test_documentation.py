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


@pytest.mark.parametrize("page", ["README.md", "docs/jit.md", "docs/cooperation.md"])
def test_the_examples_of_a_page_run_in_order(tmp_path, page):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert blocks
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks))
    runpy.run_path(str(script))


def headings(page):
    """The anchors that GitHub makes of them."""
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(page):
    """Each link within the project, as a file and an anchor."""
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for file, anchor in re.findall(r"\]\((?!\))([\w./-]+\.\w+)?(?:#([\w-]+))?\)", text):
        yield (page.parent / file).resolve() if file else page, anchor


PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_links_lead_to_files_and_headings():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in headings(file))
    ]
    assert not broken


def test_an_index_lists_every_page():
    indexes = [ROOT / "README.md", ROOT / "docs/internals/README.md"]
    assert not set(PAGES[1:]) - {file for index in indexes for file, _ in links(index)}
