"""A ledger and an export that release 2.0.0 wrote. They are never written again."""

import json
import shutil
from pathlib import Path

import pytest

from foldbook import Ledger
from foldbook.projections import catalogue
from tests.support.story import SECRET, all_views
from tests.support.talk import user

FOLDER = Path(__file__).with_name("format-2")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def assert_as_written(ledger):
    report = ledger.verify()
    assert (report.errors, {h.id: h.head for h in report.sessions}) == ([], EXPECTED["heads"])
    for name in EXPECTED["heads"]:
        session = ledger.session(name)
        assert all_views(session) == EXPECTED["views"][name]
        sent = [session.request(listed.n).messages for listed in session.requests()]
        assert sent == EXPECTED["requests"][name]
    assert ledger.session("new").append([user(f"{SECRET}!")]).messages == [user("[redacted]!")]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_the_ledger_opens_with_the_same_views_and_requests(tmp_path, monkeypatch, rebuilt):
    monkeypatch.setattr(catalogue.PROJECTION, "version", catalogue.PROJECTION.version + rebuilt)

    with Ledger(shutil.copy(FOLDER / "ledger.db", tmp_path), create=False) as ledger:
        assert_as_written(ledger)
        steps = (step for name in EXPECTED["heads"] for step in ledger.session(name).replay())
        assert len({step.event for step in steps}) == 18  # every kind


def test_the_export_is_read_with_the_same_heads(stored):
    stored.import_paths(FOLDER / "export.jsonl")

    assert_as_written(stored)
