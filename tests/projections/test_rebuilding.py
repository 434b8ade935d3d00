import pytest

from foldbook import IncompatibleLedger, Ledger
from foldbook.domain.events import EVENT_TYPES
from foldbook.projections import PROJECTIONS, ref_map
from foldbook.projections.indexes import message_index
from foldbook.projections.tables import Projection, Table
from tests.support import bili
from tests.support.programs import output_of, python
from tests.support.sql import sql
from tests.support.story import all_views, tell_everything, tell_of_thinking
from tests.support.talk import assistant, chat, exchange, m, refs, user

TABLES = [
    (projection.name, table.name) for projection in PROJECTIONS for table in projection.tables
]
UPGRADED = """
import os, signal, sys, foldbook
from foldbook.projections import ref_map

def progress(task, done, total):
    if done == 2 and sys.argv[2] == "dies":
        os.kill(os.getpid(), signal.SIGKILL)

ref_map.PROJECTION.version += 1
print(len(foldbook.Ledger(sys.argv[1], progress=progress).sessions()))
"""


@pytest.fixture
def story(stored, tmp_path):
    """Gives every table some rows."""
    stored.import_paths(bili.save(tmp_path / "store", refs={"own1": "BLOCKED"}))
    session = tell_everything(stored)
    session.append(chat(300))
    return session


def rows(location):
    return {table: sorted(sql(location, f"SELECT * FROM {table}")) for _, table in TABLES}


def test_the_story_has_every_kind_of_event(stored, story):
    steps = [*story.replay(), *tell_of_thinking(stored).replay()]

    assert {f"{step.event}.v1" for step in steps} == set(EVENT_TYPES)


def test_a_rebuild_gives_the_same_rows_as_the_appends_did(stored, location, story):
    appended = rows(location)
    assert all(appended.values())
    for _, table in TABLES:
        sql(location, f"DELETE FROM {table}")

    stored.rebuild()

    assert rows(location) == appended


def test_check_names_the_projection_that_drifted_and_changes_nothing(stored, location, story):
    for projection, table in TABLES:
        sql(location, f"DELETE FROM {table}")
        drifted = rows(location)

        assert {drift.projection for drift in stored.rebuild(check=True).drift} == {projection}
        assert (rows(location), stored.verify().ok) == (drifted, False)
        stored.rebuild()
        assert stored.rebuild(check=True).drift == []


def test_a_snapshot_that_cannot_be_read_is_passed_over(stored, location, story):
    before = story.view().messages
    sql(location, "UPDATE snapshots SET state = ?", b"rubbish")

    with Ledger(location) as reopened:
        assert reopened.session("story").view().messages == before


def test_raising_a_projections_version_rebuilds_it_on_open(stored, location, story, monkeypatch):
    views, before = all_views(story), rows(location)
    monkeypatch.setattr(message_index, "_MESSAGES_BETWEEN_SIGNPOSTS", 2)
    monkeypatch.setattr(ref_map.PROJECTION, "version", 2)

    with Ledger(location) as upgraded:
        assert len(rows(location)["signposts"]) > len(before["signposts"])
        assert all_views(upgraded.session("story")) == views
        assert upgraded.verify().ok
    with pytest.raises(IncompatibleLedger, match="another release"):
        story.append(chat(1))


def test_an_upgrade_survives_a_kill_and_a_race(stored, location, story):
    before = rows(location)

    assert python(UPGRADED, location, "dies").wait() == -9
    assert (rows(location), stored.verify().ok) == (before, True)

    racers = [python(UPGRADED, location, "lives") for _ in range(3)]
    assert list(map(output_of, racers)) == ["4\n"] * 3
    assert rows(location) == before


def test_a_dropped_projection_table_is_made_again(stored, location, story):
    before = rows(location)
    sql(location, "DROP TABLE retirements")

    Ledger(location).close()

    assert rows(location) == before


def test_a_projection_that_is_listed_is_filled(stored, location, monkeypatch):
    table = Table("topics", {"session": "TEXT", "version": "BIGINT", "topic": "TEXT"}, key_size=2)

    def project(rows, state, stamped):
        rows.put(table, state.id, stamped.version, stamped.event.topic)

    stored.session("s").append(chat(1))
    listed = [*PROJECTIONS, Projection("topics", 1, (table,), project)]
    monkeypatch.setattr("foldbook.projections.PROJECTIONS", listed)

    with Ledger(location) as upgraded:
        upgraded.session("s").pin("m1")
        assert upgraded.verify().ok

    assert sorted(sql(location, "SELECT version, topic FROM topics")) == [
        (1, "session.started.v1"),
        (2, "messages.recorded.v1"),
        (3, "messages.pinned.v1"),
    ]


def _restores_its_old_refs(session):
    session.sync(chat(4))
    session.sync(chat(2))
    yield
    assert refs(session.sync(chat(4))) == m(1, 2, 3, 4)


def _restores_an_earlier_result(session):
    forms = [[user("go"), *exchange("openai-chat", "c", output=text)] for text in "abc"]
    for history in forms:
        session.sync(history)
    yield
    assert session.sync(forms[1]).restored == m(4)


def _knows_its_own_summary(session):
    session.sync(chat(4))
    session.fold("m1", "m2", "Summary.")
    history = session.view().messages
    yield
    assert session.sync(history).recorded == []


def _brings_a_block_back(session):
    session.sync(chat(4))
    session.fold("m1", "m3", "Summary.")
    session.sync(chat(2))
    yield
    assert refs(session.sync(chat(4))) == ["b1", *m(4)]


def _finds_a_reissued_ref(session):
    for text in "abcdefgh":
        session.sync([user("go"), assistant(text)])
    ref = session.view().entries[-1].ref
    yield
    assert session.message(ref).text == "h"


@pytest.mark.parametrize(
    ("table", "scenario"),
    [
        ("retirements", _restores_its_old_refs),
        ("replacements", _restores_an_earlier_result),
        ("blocks", _knows_its_own_summary),
        ("block_states", _brings_a_block_back),
        ("renumbered_refs", _finds_a_reissued_ref),
    ],
)
def test_a_rule_never_decides_on_a_missing_row(stored, location, table, scenario):
    steps = scenario(stored.session("s", ref_capacity=6))
    next(steps)

    sql(location, f"DELETE FROM {table}")

    assert (next(steps, "held"), stored.verify().ok) == ("held", True)


def test_an_unsweep_does_not_go_by_a_missing_row(stored, location, tmp_path):
    stored.import_paths(bili.save(tmp_path / "store"))
    stored.sweep(fix=True)

    sql(location, "DELETE FROM exclusions")

    assert stored.unsweep("s") == ["b2"]
