"""The README's and the manual's code, the examples and the notebook all run, and the manual's links hold."""

import inspect
import json
import re
import runpy
from pathlib import Path

import pytest

import dynbci

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")
    return "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)) if path.suffix == ".md" else text


SOURCES = [path for path in (*PAGES, *sorted((ROOT / "examples").glob("*.*"))) if code_of(path)]


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_code_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(code_of(path), encoding="utf-8")
    assert "dynbci" in runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_public_name_loads_and_is_in_the_manual():
    listed = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in dynbci.__all__ if f"`{name}`" not in listed or not getattr(dynbci, name)] == []


def test_every_page_is_in_the_readme():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def arguments_of(thing):
    if inspect.isclass(thing) and (issubclass(thing, Exception) or "Attributes:" in (thing.__doc__ or "")):
        return []  # A result, which users read and do not make.
    return [name for name in inspect.signature(thing).parameters if not name.startswith("_")]


def test_help_explains_every_argument():
    things = {name: getattr(dynbci, name) for name in dynbci.__all__ if name != "__version__"}
    missing = {
        name: lacking
        for name, thing in things.items()
        if (lacking := [a for a in arguments_of(thing) if not re.search(rf"^ +\**{a}: ", thing.__doc__ or "", re.M)])
    }
    assert missing == {}
