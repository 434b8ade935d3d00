"""`redact SESSION REF`: one occurrence, its resends and its copies in forks."""

import io
import json

import pytest

from foldbook import Ledger
from tests.support import bili
from tests.support.sql import stored_text
from tests.support.story import all_views
from tests.support.talk import assistant, chat, user
from tests.support.transcripts import claude, write

PRIVATE = "My diagnosis is something that I would rather nobody else knew about."
HISTORY = [user("question"), assistant("Is it so?"), user("yes"), assistant("Again?"), user("yes")]


def texts(session):
    return [entry.text for entry in session.view().entries]


def places(occurrences):
    return [(place.session, place.ref) for place in occurrences]


def test_only_that_occurrence_goes_and_the_report_names_the_others(stored):
    session, other = stored.session("s"), stored.session("other")
    session.sync(HISTORY)
    other.sync([user("yes")])

    report = stored.redact_ref("s", "m3", fix=True)

    assert places(report.found) == [("s", "m00003")]
    assert places(report.elsewhere) == [("other", "m00001"), ("s", "m00005")]
    assert texts(session)[2:] == ["[redacted]", "Again?", "yes"]
    assert session.append([assistant("And?"), user("yes")]).entries[-1].text == "yes"
    assert texts(other) == [stored.session("new").sync([user("yes")]).entries[0].text] == ["yes"]
    assert [hit.ref for hit in session.search("yes")] == ["m00007", "m00005"]
    assert stored.verify().ok


def test_a_dry_run_changes_nothing(ledger, session):
    version = session.sync(HISTORY).version

    assert ledger.redact_ref("s", "m3").bodies == 1
    assert (session.version, session.view().messages) == (version, HISTORY)


def test_either_form_may_be_sent_again(ledger, session):
    session.sync(HISTORY)
    ledger.redact_ref("s", "m3", fix=True)
    shown = session.view()

    for history in (HISTORY, shown.messages):
        assert session.sync(history).version == shown.version
    session.sync(HISTORY[:2])
    assert session.sync(HISTORY).messages == shown.messages


@pytest.mark.parametrize("text", [PRIVATE, "hunter2"])
def test_a_resend_in_a_new_place_is_erased_too(stored, location, text):
    session, history = stored.session("s"), [user("question"), user(text), assistant("Noted.")]
    session.append(history)
    stored.redact_ref("s", "m2", fix=True)
    session.clear()

    assert session.append(history).entries[1].text == "[redacted]"
    assert (text in stored_text(location), stored.verify().ok) == (False, True)


def test_forks_lose_their_copies_and_a_parent_keeps_its_own(stored, location):
    parent = stored.session("parent")
    parent.append([user("hello"), user(PRIVATE)])
    session = parent.fork("s")
    session.fork("child").fork("grandchild")
    stored.remove("child", fix=True)

    report = stored.redact_ref("s", "m2", fix=True)
    session.fork("later", at=2)

    assert places(report.found) == [("s", "m00002"), ("grandchild", "m00002")]
    assert places(report.elsewhere) == [("parent", "m00002")]
    for name in ("s", "grandchild", "later"):
        export = io.StringIO()
        stored.export(export, name)
        session = stored.session(name)
        assert PRIVATE not in str([all_views(session), session.report(), export.getvalue()])
    stored.remove("parent", fix=True)
    assert (PRIVATE in stored_text(location), stored.verify().ok) == (False, True)


def test_a_summary_goes_with_its_topic_and_is_still_known_when_it_comes_back(ledger, session):
    session.sync(chat(4))
    session.fold("m1", "m2", PRIVATE, topic="diagnosis")
    before = session.view()

    ledger.redact_ref("s", "b1", fix=True)

    assert (session.block("b1").summary, session.block("b1").topic) == ("[redacted]",) * 2
    for history in (before.messages, session.view().messages):
        assert session.sync(history).recorded == []
    assert ("diagnosis" in stored_text(ledger.location), ledger.verify().ok) == (False, True)


def test_a_summary_that_quotes_it_is_named(ledger, session):
    session.sync([user(PRIVATE), assistant("Noted.")])
    session.fold("m1", "m2", f"They said: {PRIVATE}")

    assert places(ledger.redact_ref("s", "m1").elsewhere) == [("s", "b1")]


def test_an_imported_prompt_takes_the_title_along_and_does_not_return(ledger, tmp_path):
    file = write(tmp_path / "s.jsonl", [claude("u1", None, "user", PRIVATE)])
    ledger.import_paths(file)

    ledger.redact_ref("s", "m1", fix=True)

    assert ledger.import_paths(file).sessions[0].new_events == 0
    assert (ledger.sessions()[0].title, ledger.verify().ok) == ("[redacted]", True)
    assert PRIVATE not in stored_text(ledger.location)


def test_what_is_left_after_a_redaction_can_be_erased(ledger, session):
    session.append([user(f"{PRIVATE} sk-12345")])
    ledger.redact("sk-12345", fix=True)

    ledger.redact_ref("s", "m1", fix=True)

    assert (PRIVATE in stored_text(ledger.location), ledger.verify().ok) == (False, True)


def test_exports_carry_it_to_a_mirror_and_an_old_one_does_not_undo_it(ledger, session, tmp_path):
    session.append([user("hello"), user(PRIVATE)])
    ledger.export(tmp_path / "old.jsonl")
    ledger.redact_ref("s", "m2", fix=True)
    ledger.export(tmp_path / "new.jsonl")

    with Ledger(tmp_path / "mirror.db") as mirror:
        for name in ("old", "new", "old"):
            assert mirror.import_paths(tmp_path / f"{name}.jsonl").errors == []
        assert mirror.verify() == ledger.verify()
        assert PRIVATE not in stored_text(mirror.location)


@pytest.mark.parametrize("imported", ["the erased session", "its fork"])
def test_an_erasure_reaches_a_fork_across_an_import(ledger, tmp_path, imported):
    backup = tmp_path / "backup.jsonl"
    ledger.session("a").append([user("my password is hunter2"), assistant("Noted.")])
    ledger.export(backup)
    with Ledger(tmp_path / "other.db") as other:
        other.import_paths(backup)
        other.find("a").fork("fork")
        ledger.redact_ref("a", "m1", fix=True)
        source, target = (other, ledger) if imported == "its fork" else (ledger, other)
        source.export(backup)

        assert target.import_paths(backup).errors == []

        assert target.find("fork").view().messages[0] == user("[redacted]")
        assert "hunter2" not in stored_text(target.location)


def test_a_title_that_a_host_took_from_the_message_goes_with_it(ledger, tmp_path):
    rows = [bili.row("own1", "my password is hunter2, please log in")]
    saved = bili.record("s", rows, [], meta={"title": "my password is hunter2…"})
    (tmp_path / "s.json").write_text(json.dumps(saved))
    ledger.import_paths(tmp_path / "s.json")
    assert "hunter2" in ledger.sessions()[0].title

    ledger.redact_ref("s", ledger.find("s").view().entries[0].ref, fix=True)

    assert ledger.sessions()[0].title == "[redacted]"
    assert "hunter2" not in stored_text(ledger.location)
