import re
import sys
import types
from pathlib import Path

import pytest

from tests.docs import settings_page
from turnkeep.bootstrap.settings.base import SettingsGroup

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}


@pytest.mark.parametrize("page", [page for page, found in EXAMPLES.items() if found], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for example in EXAMPLES[page]:
        exec(compile(example, str(page), "exec"), vars(module))
    assert any(not name.startswith("__") for name in vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def test_the_settings_page_matches_the_code():
    assert settings_page.PAGE.read_text() == settings_page.render(), "Run: python -m tests.docs.settings_page"
    listed = [group for groups in settings_page.SECTIONS.values() for group in groups]
    assert "| None |" not in settings_page.render()
    for group in SettingsGroup.__subclasses__():
        assert any(issubclass(each, group) for each in listed), f"{group.__name__} is not on the page"


def test_pages_name_only_variables_that_exist():
    known = set(re.findall(r"TURNKEEP_[A-Z_<>]+", settings_page.render())) | {"TURNKEEP_RECORDINGS", "TURNKEEP_LIVE"}
    patterns = [re.compile(name.replace("<JOB>", "[A-Z_<>]+")) for name in known]
    for page in PAGES:
        for name in re.findall(r"TURNKEEP_[A-Z_<>]+", page.read_text()):
            assert any(pattern.fullmatch(name) for pattern in patterns), f"{name} in {page.name}"
