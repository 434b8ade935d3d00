"""A ledger and an export from each release since 2.0.0. They are never written again."""

import json
import shutil
from pathlib import Path

import pytest

from foldbook import Ledger
from foldbook.projections import catalogue
from foldbook.store import schema
from tests.support.story import SECRET, all_views
from tests.support.talk import user


@pytest.fixture(params=range(2, schema.FORMAT + 1))
def folder(request):
    return Path(__file__).with_name(f"format-{request.param}")


def assert_as_written(ledger, folder):
    expected = json.loads((folder / "expected.json").read_text())
    report = ledger.verify()
    assert (report.errors, {h.id: h.head for h in report.sessions}) == ([], expected["heads"])
    for name in expected["heads"]:
        session = ledger.session(name)
        assert all_views(session) == expected["views"][name]
        sent = [session.request(listed.n).messages for listed in session.requests()]
        assert sent == expected["requests"][name]
    assert ledger.session("new").append([user(f"{SECRET}!")]).messages == [user("[redacted]!")]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_the_ledger_opens_with_the_same_views_and_requests(folder, tmp_path, monkeypatch, rebuilt):
    monkeypatch.setattr(catalogue.PROJECTION, "version", catalogue.PROJECTION.version + rebuilt)

    with Ledger(shutil.copy(folder / "ledger.db", tmp_path), create=False) as ledger:
        assert_as_written(ledger, folder)
        steps = (step for info in ledger.sessions() for step in ledger.session(info.id).replay())
        assert len({step.event for step in steps}) == 18  # every kind


def test_the_export_is_read_with_the_same_heads(folder, stored):
    stored.import_paths(folder / "export.jsonl")

    assert_as_written(stored, folder)
