"""The manual's examples run, and its reference pages leave nothing out."""

import dataclasses
import re
import runpy
from pathlib import Path

import pytest

import foldbook
from foldbook.cli.demo.store import make_store
from foldbook.cli.demo.transcript import make_transcript
from foldbook.domain.events import EVENT_TYPES

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def fenced(page, language):
    return "".join(
        re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


def pages_with(language):
    chosen = [page for page in PAGES if fenced(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.stem)


@pages_with("python")
def test_python_examples_hold_their_own_assertions(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert "assert " in fenced(page, "python")
    exec(compile(fenced(page, "python"), page, "exec"), {})


@pages_with("console")
def test_console_examples_print_what_they_show(page, run):
    make_store(Path("store"))
    make_transcript(Path("claude"))

    for example in fenced(page, "console").split("$ foldbook ")[1:]:
        command, _, shown = example.partition("\n")
        ran = run(command)
        pattern = re.escape(shown).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, ran.out, re.DOTALL), ran.out
        assert ran.status == 0


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists()
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]


def test_the_command_reference_is_up_to_date_and_every_argument_has_help():
    generated = runpy.run_path(str(ROOT / "docs" / "generate.py"))["page"]()

    assert (ROOT / "docs" / "cli.md").read_text() == generated
    assert "| None |" not in generated


def test_the_api_reference_names_all_that_is_public():
    names = set(foldbook.__all__)
    for public in (foldbook.Ledger, foldbook.Session):
        names |= {name for name in vars(public) if not name.startswith("_")}
    for result in filter(dataclasses.is_dataclass, vars(foldbook).values()):
        names |= {field.name for field in dataclasses.fields(result)}

    assert names <= set(
        re.findall(r"\w+", " ".join(re.findall("`.*?`", (ROOT / "docs/api.md").read_text())))
    )


def test_the_format_names_every_event():
    assert set(EVENT_TYPES) <= set(re.findall(r"[\w.]+", (ROOT / "docs/format.md").read_text()))
