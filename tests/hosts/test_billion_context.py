import json
import os
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest
import zstandard

from foldbook import Refused
from tests.support import bili
from tests.support.bili import FOREIGN, OWN, T0, block, row, rows, save
from tests.support.sql import sql
from tests.support.talk import m, refs, states

EXCLUDED = {"orphanExcludedBlocks": {"b2": {"at": T0 + 8000, "reason": "zero overlap"}}}


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


def new_events(ledger, store):
    report = ledger.import_paths(store)
    assert report.errors == []
    return sum(session.new_events for session in report.sessions)


def verdicts(ledger):
    return {(f.session, f.block): f.verdict for f in ledger.sweep().findings}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_ids_refs_retired_rows_and_protection_are_kept(stored, store):
    save(store, retired=["own5"], refs={"own1": "BLOCKED", "own4": "m00040"})
    before = contents(store)

    stored.import_paths(store)

    infos = stored.session("s").refs(released=True).values()
    assert {i.host_id: (i.ref, i.status, i.protected) for i in infos} == {
        "own1": ("m10000000", "live", True),
        "own2": ("m00002", "folded", False),
        "own3": ("m00003", "folded", False),
        "own4": ("m00040", "live", False),
        "own5": ("m00005", "retired", False),
        "theirs1": ("m00006", "absent", False),
        "theirs2": ("m00007", "absent", False),
    }
    assert stored.session("s").expand("b2")[0]["text"] == "originals of b2"
    assert (contents(store), new_events(stored, store)) == (before, 0)


def test_what_a_running_bili_has_committed_is_read(ledger, store):
    with closing(sqlite3.connect(save(store) / "index.db", isolation_level=None)) as running:
        running.execute("UPDATE sessions SET title = 'Committed'")
        running.execute("BEGIN IMMEDIATE")
        running.execute("UPDATE sessions SET title = 'Not yet'")

        ledger.import_paths(store)

    assert ledger.sessions()[0].title == "Committed"


@pytest.mark.parametrize("swept", [True, False])
def test_a_grown_source_adds_the_difference_and_undoes_no_local_decision(ledger, store, swept):
    metadata = {} if swept else EXCLUDED
    ledger.import_paths(save(store, metadata=metadata))
    ledger.sweep(fix=True) if swept else ledger.unsweep("s")
    session = ledger.session("s")
    session.retire("m1")
    session.deactivate("b1")
    grown = {"saved": T0 + 20_000, "metadata": metadata, "retired": ["own5"]}
    grown["refs"] = bili.ref_map(rows(5), [FOREIGN]) | {"own6": "m00008", "own7": "m00009"}

    ledger.import_paths(save(store, "s", rows(7), [OWN, FOREIGN, block("b3", ["own6"])], **grown))

    assert refs(session.view()) == [*m(2, 3, 4), *["b2"] * (not swept), "b3", *m(9)]
    assert new_events(ledger, store) == 0


def test_a_fold_made_here_gives_way_to_the_sources_and_keeps_its_id(ledger, store):
    ledger.import_paths(save(store, blocks=[]))
    session = ledger.session("s")
    session.fold("m3", "m4", "Made here.")

    ledger.import_paths(save(store, blocks=[OWN], saved=T0 + 20_000))

    assert (refs(session.view()), states(session)) == (
        [*m(1), "b2", *m(4, 5)],
        {"b1": "source", "b2": "active"},
    )


def test_tiers_and_states_follow_the_source(ledger, store):
    children = [OWN | {"active": False}, block("b2", ["own4"], active=False)]
    parent = block("b3", ["own2", "own3", "own4"], tier=2, directBlockIds=["b1", "b2"])
    ledger.import_paths(save(store, blocks=[*children, parent]))
    assert states(ledger.session("s")) == {"b1": "distilled", "b2": "distilled", "b3": "active"}

    ledger.import_paths(save(store, blocks=[OWN, children[1], parent | {"active": False}]))

    assert refs(ledger.session("s").view()) == [*m(1), "b1", *m(4, 5)]
    assert new_events(ledger, store) == 0


def test_an_edit_stands_where_the_tail_puts_it(ledger, store):
    save(store, messages=rows(4), blocks=[], retired=["own2"], tail={"tailSeqs": [0, 3, 2]})

    ledger.import_paths(store)

    assert refs(ledger.session("s").view()) == m(1, 4, 3)


def test_a_saved_copy_of_a_swept_summary_goes_with_it(ledger, store):
    copy = row("copy", f"[Compressed conversation section]\n{FOREIGN['summary']}")
    ledger.import_paths(save(store, messages=[*rows(3), copy]))
    session = ledger.session("s")
    before = session.view().messages

    ledger.sweep(fix=True)
    assert (refs(session.view()), list(session.refs())) == ([*m(1), "b1"], m(1, 2, 3))

    ledger.unsweep("s")
    assert session.view().messages == before


def test_zero_overlap_is_no_proof_where_the_transcript_may_have_gaps(ledger, store):
    call = row(
        "new-id",
        '{"b":1,"a":2}',
        role="assistant",
        contentType="tool-call",
        toolName="t",
        toolCallId="c",
    )
    old_id = "h_" + sha256(b'assistant|tool-call|c|t|{"b":1,"a":2}').hexdigest()[:16]
    save(store, "whole")
    save(store, "folded", tail={"tailFolded": True})
    save(store, "summary-row", [*rows(3), row("acp_summary_b2")])
    save(store, "egress", metadata={"egressAuthority": True})
    save(store, "fork", parent="folded", fork_point=2)
    save(store, "sub-agent", parent="folded")
    save(store, "renamed", [call], [block("b2", [old_id])])
    (store / "file.json").write_text(json.dumps(bili.record("file")))

    ledger.import_paths(store)

    assert {session: verdict for (session, _), verdict in verdicts(ledger).items()} == {
        **dict.fromkeys(["whole", "sub-agent"], "foreign"),
        **dict.fromkeys(["folded", "summary-row", "egress", "fork", "file"], "unprovable"),
        "renamed": "doubtful",
    }


def test_an_old_schema_is_probed_for_and_never_proves_anything(ledger, store):
    for statement in ("DROP COLUMN retired_at", "DROP COLUMN ts"):
        sql(
            save(store) / "index.db" if "retired" in statement else store / "index.db",
            f"ALTER TABLE messages {statement}",
        )

    ledger.import_paths(store)

    assert verdicts(ledger) == {("s", "b2"): "unprovable"}


def test_the_newest_twin_wins_and_the_database_wins_ties(ledger, store):
    def write(name, session_id, count, saved, frame=bytes):
        (store / name).write_bytes(
            frame(json.dumps(bili.record(session_id, rows(count), [], saved)).encode())
        )

    write("a.json", "twins", 1, T0 + 1)
    write("b.fb.json", "twins", 2, T0 + 2, lambda data: b"BILIZSTD1\1\1" + zstandard.compress(data))
    write("c.json", "tie", 1, T0 + 9000)
    write("d.json", "newer-file", 1, T0 + 9001)
    for session_id in ("tie", "newer-file"):
        save(store, session_id)

    ledger.import_paths(store)

    assert {i.id: i.messages for i in ledger.sessions()} == {"twins": 2, "tie": 5, "newer-file": 1}
    assert new_events(ledger, store / "a.json") == 0


def test_a_folded_file_that_has_moved_on_loses_nothing_imported_earlier(ledger, store):
    first = bili.record("s", rows(5), [])
    later = bili.record("s", rows(7)[4:], [OWN], T0 + 20_000, messagesFolded=True)
    later["state"]["messageRefs"]["byRaw"] = bili.ref_map(rows(7), [])

    for saved in (first, later):
        (store / "s.json").write_text(json.dumps(saved))
        ledger.import_paths(store)

    assert (refs(ledger.session("s").view()), verdicts(ledger)) == (
        [*m(1), "b1", *m(4, 5, 6, 7)],
        {},
    )


def test_what_cannot_be_imported_is_named_and_stops_nothing(ledger, store):
    save(save(store), "old", status="archived")
    (store / "secret.json").write_bytes(b"BILIENC1\1\0" + bytes(40))
    (store / "broken.json").write_text('{"id": "x", "state": {"blo')
    (store / "egress").mkdir()
    sql(store / "egress" / "index.db", "CREATE TABLE sessions AS SELECT 'e' AS session_id")

    report = ledger.import_paths(store)

    assert [session.id for session in report.sessions] == ["s"]
    for problem, words in zip(
        report.errors + report.skipped,
        ["not valid JSON", "encrypted", "egress mode", "archived"],
        strict=True,
    ):
        assert words in problem.message


def test_a_session_that_began_here_is_not_written_into(ledger, session, store):
    (problem,) = ledger.import_paths(save(store)).errors

    assert problem.message == "session s is already here, and came from this ledger"


def metadata_in(store, session_id):
    ((text,),) = sql(
        store / "index.db", "SELECT metadata_json FROM sessions WHERE session_id = ?", session_id
    )
    return json.loads(text)


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return set(connection.iterdump())


def test_write_back_merges_sweeps_removes_unsweeps_and_changes_nothing_else(ledger, store):
    save(store, "swept", metadata={"keep": 1, "orphanExcludedBlocks": {"gone": {"at": 1}}})
    save(store, "unswept", metadata=EXCLUDED)
    save(store, "untouched", metadata=EXCLUDED)
    ledger.import_paths(store)
    ledger.sweep(fix=True)
    ledger.unsweep("unswept")
    files, before = contents(store), dump(store / "index.db")

    assert [(c.session, c.action) for c in ledger.write_back(store).changes] == [
        ("swept", "exclude"),
        ("unswept", "restore"),
    ]
    assert contents(store) == files
    report = ledger.write_back(store, fix=True)

    entries = metadata_in(store, "swept")["orphanExcludedBlocks"]
    assert (metadata_in(store, "swept")["keep"], list(entries), list(entries["b2"])) == (
        1,
        ["gone", "b2"],
        ["at", "reason"],
    )
    assert metadata_in(store, "unswept") == {}
    assert (dump(report.backup), len(dump(store / "index.db") - before)) == (before, 2)
    assert (ledger.write_back(store, fix=True).changes, new_events(ledger, store)) == ([], 0)


@pytest.mark.parametrize("how", ["lock file", "open connection"])
def test_write_back_refuses_while_bili_holds_the_database(ledger, store, how):
    ledger.import_paths(save(store))
    ledger.sweep(fix=True)

    with closing(sqlite3.connect(store / "index.db")) as running:
        if how == "lock file":
            (store / "index.db.lock").write_text(json.dumps({"pid": os.getpid()}))
        else:
            running.execute("SELECT * FROM sessions").fetchall()
        with pytest.raises(Refused, match="Stop"):
            ledger.write_back(store, fix=True)

    assert (metadata_in(store, "s"), list(store.glob("*.bak"))) == ({}, [])


def test_write_back_refuses_a_folder_of_json_files(ledger, store):
    (store / "s.json").write_text(json.dumps(bili.record()))

    with pytest.raises(Refused, match=r"has no index\.db"):
        ledger.write_back(store)


def test_a_gap_is_remembered_after_bili_has_lost_the_sign_of_it(ledger, store):
    ledger.import_paths(save(store, blocks=[], tail={"tailFolded": True}))

    ledger.import_paths(save(store, saved=T0 + 20_000))

    assert verdicts(ledger) == {("s", "b2"): "unprovable"}


def test_a_newer_file_adds_to_the_database_and_casts_doubt_only_while_it_is_newer(ledger, store):
    (save(store) / "s.json").write_text(
        json.dumps(bili.record("s", rows(6)[4:], saved=T0 + 9001, messagesFolded=True))
    )

    ledger.import_paths(store)
    assert (ledger.sessions()[0].messages, verdicts(ledger)) == (6, {("s", "b2"): "unprovable"})
    assert new_events(ledger, store) == 0

    ledger.import_paths(save(store, messages=rows(6), saved=T0 + 9002))
    assert verdicts(ledger) == {("s", "b2"): "foreign"}


def test_a_forks_block_over_its_parents_rows_is_native(ledger, store):
    save(store, "parent", blocks=[])
    save(store, "fork", [row("later")], [OWN], parent="parent", fork_point=2)
    save(store, "early fork", [row("later")], [OWN], parent="parent", fork_point=0)

    ledger.import_paths(store)

    assert verdicts(ledger) == {("early fork", "b1"): "foreign"}


def test_a_message_that_bili_protects_later_is_pinned_then(ledger, store):
    ledger.import_paths(save(store))

    ledger.import_paths(save(store, refs={"own4": "BLOCKED"}))

    assert (ledger.session("s").message("m4").protected, new_events(ledger, store)) == (True, 0)
