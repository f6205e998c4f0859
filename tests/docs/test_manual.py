import re

import pytest

from partita.core import limits
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
SOURCES = [path for folder in ("src", "flows", "tasks", "expectations") for path in (ROOT / folder).rglob("*.py")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_path_in_the_development_page_exists():
    paths = re.findall(r"`([a-z_]+/[\w./]*|\w+\.py)`", (ROOT / "docs/development.md").read_text())
    missing = {path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/partita" / path).exists()}

    assert missing == {"regions/"}, "only this one is a folder of the public data"


def test_every_limit_and_variable_is_listed():
    variables = {name for path in SOURCES for name in re.findall(r"\bPARTITA_[A-Z_]+", path.read_text())}
    page = (ROOT / "docs/limits.md").read_text()

    assert [name for name in (*filter(str.isupper, dir(limits)), *variables) if f"`{name}`" not in page] == []
