"""A ledger and exports that release 1.0.0 wrote. They are never written again."""

import json
import shutil
from pathlib import Path

import pytest

from foldbook import Ledger
from foldbook.projections import catalogue
from tests.support import api_rules
from tests.support.sql import sql
from tests.support.story import SECRET, all_views
from tests.support.talk import DIALECTS, user

FOLDER = Path(__file__).with_name("format-1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def assert_as_written(ledger):
    report = ledger.verify()
    assert (report.errors, {head.id: head.head for head in report.sessions}) == (
        [],
        EXPECTED["heads"],
    )
    assert {name: all_views(ledger.session(name)) for name in EXPECTED["heads"]} == EXPECTED[
        "views"
    ]
    story = ledger.session("story")
    assert story.sync(story.view().messages).recorded == []
    resent = ledger.session("new").append([user(f"my key is {SECRET}")])
    assert resent.messages == [user("my key is [redacted]")]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_the_ledger_opens_with_the_same_views(tmp_path, monkeypatch, rebuilt):
    monkeypatch.setattr(catalogue.PROJECTION, "version", catalogue.PROJECTION.version + rebuilt)

    with Ledger(shutil.copy(FOLDER / "ledger.db", tmp_path), create=False) as ledger:
        assert_as_written(ledger)
        assert len({step.event for step in ledger.session("story").replay()}) == 15  # every kind


def test_the_export_is_read_with_the_same_heads(stored):
    stored.import_paths(FOLDER / "export.jsonl")

    assert_as_written(stored)


def test_its_views_keep_their_stale_thinking_and_later_ones_do_not(ledger):
    ledger.import_paths(FOLDER / "shapes.jsonl")
    session = ledger.session("thinking")
    folded = session.view()

    later = session.append([user("ask 4")])

    assert "bound to a different conversation" in api_rules.fault("anthropic", folded.messages)
    assert session.view(at=folded.version).messages == folded.messages
    assert api_rules.fault("anthropic", later.messages) is None
    assert later.messages[1] == folded.messages[1]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_shapes_that_it_did_not_know_are_still_the_same_messages(ledger, dialect):
    ledger.import_paths(FOLDER / "shapes.jsonl")
    session = ledger.session(dialect)

    view = session.sync(session.view().messages)

    assert (view.recorded, view.retired) == ([], [])


def test_redacting_a_secret_again_makes_it_known_in_new_text(ledger):
    ledger.import_paths(FOLDER / "export.jsonl")

    ledger.redact(SECRET, fix=True)

    assert ledger.session("new").append([user(f"{SECRET}!")]).messages == [user("[redacted]!")]


def test_an_upgrade_does_not_hide_that_last_events_are_lost(tmp_path):
    path = shutil.copy(FOLDER / "ledger.db", tmp_path)
    last = "SELECT version FROM catalogue WHERE session = 'other'"
    event = f"originator_id = 'other' AND originator_version = ({last})"
    sql(path, f"DELETE FROM stored_events WHERE {event}")

    with Ledger(path) as ledger:
        assert [problem.session for problem in ledger.verify().errors] == ["other"]
