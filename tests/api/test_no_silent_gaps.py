"""What cannot be read is named, and never just left out."""

import os
import stat
import subprocess
import sys

import pytest

from foldbook import Ledger, Refused
from foldbook.domain.events import EVENT_TYPES
from foldbook.store import mapper
from tests.support import bili
from tests.support.sql import sql, stored_text
from tests.support.talk import chat, user
from tests.support.transcripts import claude, write


@pytest.fixture
def two(stored):
    for name in ("s", "sound"):
        for text in ("one", "PRIVATE", "three"):
            stored.session(name).append([user(f"{text} of {name}.")])
    return stored


def test_a_session_of_a_newer_release_is_listed_as_unreadable(two, location, monkeypatch):
    two.session("s").pin("m1")
    monkeypatch.delitem(EVENT_TYPES, "messages.pinned.v1")
    monkeypatch.setattr(mapper, "_schema", mapper._schema.__wrapped__)

    with Ledger(location) as older:
        listed = {info.id: (info.damaged, info.unreadable) for info in older.sessions()}
        reports = [older.sweep(), older.search("absent"), older.verify()]

    assert (listed["sound"], listed["s"][0]) == ((False, None), False)
    assert "messages.pinned.v1" in listed["s"][1]
    assert [[problem.session for problem in report.errors] for report in reports] == [["s"]] * 3


def test_a_session_that_has_lost_its_listing_is_listed(two, location):
    sql(location, "DELETE FROM catalogue WHERE session = 's'")

    assert {(i.id, i.messages, i.unreadable) for i in two.sessions()} == {
        ("s", 3, None),
        ("sound", 3, None),
    }


DAMAGE = [
    ("UPDATE {text} SET data = ? WHERE session = 's'", b"garbage"),
    ("DELETE FROM {text} WHERE session = ?", "s"),
    (
        "UPDATE stored_events SET state = ? WHERE originator_id = 's' AND originator_version = 3",
        b"0",
    ),
    ("DELETE FROM stored_events WHERE originator_id = ? AND originator_version = 3", "s"),
    ("DELETE FROM stored_events WHERE originator_id = ? AND originator_version >= 3", "s"),
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_search_that_could_not_read_something_says_so(text_table, two, location, damage):
    sql(location, damage[0].format(text=text_table), *damage[1:])

    with Ledger(location) as reopened:
        hits = reopened.search("private")

    assert ([hit.session for hit in hits], [p.session for p in hits.errors]) == (["sound"], ["s"])


@pytest.mark.parametrize("damage", DAMAGE[2:])
def test_removing_a_damaged_session_leaves_none_of_its_text(two, location, damage):
    sql(location, *damage)

    two.remove("s", fix=True)

    assert ("of s." in stored_text(location), two.verify().ok) == (False, True)


def test_bare_undo_never_reverses_an_import(ledger, tmp_path):
    swept = {"orphanExcludedBlocks": {"b2": {"at": bili.T0}}}
    ledger.import_paths(bili.save(tmp_path / "store", metadata=swept, refs={"own1": "BLOCKED"}))

    with pytest.raises(Refused, match="nothing to undo"):
        ledger.session("s").undo()


def test_bare_undo_never_reverses_what_the_host_sent(ledger, session):
    helper = ledger.session("helper")
    helper.append(chat(2))
    helper.fold("m1", "m2", "The helper's work.")
    session.sync(helper.view().messages)

    with pytest.raises(Refused, match="nothing to undo"):
        session.undo()


@pytest.mark.parametrize("mode", [0, stat.S_IRUSR], ids=["closed", "listed but not entered"])
def test_an_unreadable_subfolder_does_not_stop_an_import(tmp_path, mode):
    for name in ("a", "b"):
        (tmp_path / "in" / name).mkdir(parents=True)
        write(tmp_path / "in" / name / "s.jsonl", [claude("u1", None, "user")])
    (tmp_path / "in" / "a").chmod(mode)
    script = (
        "import sys, foldbook; report = foldbook.Ledger(sys.argv[1]).import_paths(sys.argv[2]);"
        "print(len(report.sessions), *(problem.message for problem in report.errors))"
    )
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    command = [*as_user, sys.executable, "-c", script, tmp_path / "l.db", tmp_path / "in"]

    printed = subprocess.run(command, capture_output=True, text=True)
    (tmp_path / "in" / "a").chmod(0o700)

    assert (printed.stdout, printed.stderr) == ("1 it cannot be read (Permission denied)\n", "")
