import re
from pathlib import Path

import pytest

import distsparse
from distsparse.cli import commands
from scripts import pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(pages.runnable_blocks, PAGES)), ids=name_of)
def test_examples_run(page, tmp_path):
    pages.run(page, tmp_path)
    if pages.is_guide(page):
        drawn = {file.name for file in tmp_path.iterdir()}
        assert {shown.name for shown in pages.pictures(page)} <= drawn


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_shows_every_docstring():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: distsparse\.(\w+)$", text, re.M)) == set(distsparse.__all__)


def test_the_overview_lists_every_name_and_command():
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    names = {path.stem for path in Path(commands.__file__).parent.glob("[a-z]*.py")}
    assert {*distsparse.__all__, *names} <= listed
