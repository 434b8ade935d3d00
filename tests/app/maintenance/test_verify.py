import io
import random

import pytest
import zstandard

from foldbook import DamagedSession, IncompatibleLedger, Ledger
from foldbook.store import mapper
from tests.support import bili
from tests.support.sql import alter_event, pack_recent, sql
from tests.support.talk import chat, user

EVENT = "WHERE originator_id = 's' AND originator_version ="


def swap(location):
    for old, new in [(3, 99), (4, 3), (99, 4)]:
        sql(location, f"UPDATE stored_events SET originator_version = {new} {EVENT} {old}")


def stored_packs(location):
    for table in ("packs", "recent_bodies"):
        for pack, data in sql(location, f"SELECT id, data FROM {table}"):
            yield table, pack, zstandard.decompress(data)


def alter_body(location):
    for table, pack, text in stored_packs(location):
        altered = zstandard.compress(text.replace(b"turn 1 ", b"turn X "))
        sql(location, f"UPDATE {table} SET data = ? WHERE id = ?", altered, pack)


def lose_body(location):
    for table, pack, text in stored_packs(location):
        if b"turn 1 " in text:
            sql(location, f"DELETE FROM {table} WHERE id = ?", pack)


DAMAGE = {
    "altered event": (lambda location: alter_event(location, "s", 3, b'"user"', b'"tool"'), 3),
    "removed event": (lambda location: sql(location, f"DELETE FROM stored_events {EVENT} 3"), 3),
    "removed last event": (
        lambda location: sql(location, f"DELETE FROM stored_events {EVENT} 5"),
        5,
    ),
    "reordered events": (swap, 3),
    "altered body": (alter_body, 3),
    "missing body": (lose_body, 3),
}


@pytest.fixture
def two(stored):
    for turn in range(4):
        stored.session("s").append(chat(2, f"turn {turn}"))
    stored.session("sound").append(chat(2))
    return stored


@pytest.mark.parametrize(
    ("kind", "is_packed"),
    [*((kind, False) for kind in DAMAGE), ("altered body", True), ("missing body", True)],
)
def test_damage_is_found_named_never_served_and_stops_nothing_else(two, location, kind, is_packed):
    damage, version = DAMAGE[kind]
    if is_packed:
        pack_recent(two)
        version = 2 if kind == "missing body" else version  # one pack has all its turns
    damage(location)

    with Ledger(location) as ledger:
        with pytest.raises(DamagedSession, match="session s is damaged"):
            ledger.session("s").view()
        report = ledger.verify()
        assert [(problem.session, problem.version) for problem in report.errors] == [("s", version)]
        assert ([head.id for head in report.sessions], report.ok) == (["sound"], False)
        assert [problem.session for problem in ledger.rebuild().errors] == ["s"]
        assert [problem.session for problem in ledger.sweep().errors] == ["s"]
        assert {info.id: info.damaged for info in ledger.sessions()} == {"s": True, "sound": False}
        assert len(ledger.session("sound").append(chat(2, "turn 1")).messages) == 4
        assert len(ledger.search("message")) == 2
        assert ledger.remove("s", fix=True).sessions == ["s"]
        assert ledger.verify().ok


def test_a_damaged_session_is_never_swept_however_old_the_damage(stored, location, tmp_path):
    stored.import_paths(bili.save(bili.save(tmp_path / "store"), "sound"))
    stored.session("s").append([bili.row(f"new{n}") for n in range(600)])
    alter_event(location, "s", 1, b"billion-context", b"trillion-context")

    report = stored.sweep(fix=True)

    assert ([f.session for f in report.findings], [p.session for p in report.errors]) == (
        ["sound"],
        ["s"],
    )


def test_a_session_is_served_again_once_it_is_mended(two, location):
    alter_event(location, "s", 3, b'"user"', b'"tool"')
    two.verify()
    alter_event(location, "s", 3, b'"tool"', b'"user"')

    assert two.verify().ok
    assert len(two.session("s").view().messages) == 8


def test_only_a_head_kept_elsewhere_catches_a_shortened_log(two, location):
    heads = {head.id: head.head for head in two.verify().sessions}
    two.session("sound").append(chat(1))
    sql(location, f"DELETE FROM stored_events {EVENT} 5")
    two.rebuild("s", accept_loss=True)

    assert two.verify().ok
    (problem,) = two.verify(heads=heads).errors
    assert "rewritten or shortened" in problem.message


def test_a_mistyped_head_takes_no_session_out_of_service(two):
    before = two.session("s").view().messages

    assert not two.verify("s", heads={"s": "0" * 64}).ok

    assert two.session("s").view().messages == before
    assert not any(info.damaged for info in two.sessions())


def test_a_head_kept_elsewhere_catches_a_removed_session(two):
    heads = {head.id: head.head for head in two.verify().sessions}
    two.remove("s", fix=True)

    assert [problem.session for problem in two.verify(heads=heads).errors] == ["s"]


@pytest.mark.parametrize(
    ("topic", "fields"),
    [("messages.teleported.v1", b"{}"), ("messages.pinned.v1", b'{"places":[],"new":1}')],
)
def test_an_event_from_a_newer_release_is_refused_by_name(two, location, topic, fields):
    head = bytes.fromhex(two.verify("s").sessions[0].head)
    event = mapper.seal("s", 6, topic, head, b'[0,"api",null,%s]' % fields)
    sql(location, "INSERT INTO stored_events VALUES ('s', 6, ?, ?)", topic, event.state)

    with pytest.raises(IncompatibleLedger, match=f"cannot read: {topic}, at version 6"):
        two.session("s").view()
    assert two.session("sound").view().messages == chat(2)


@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE stored_events SET state = CAST(state AS TEXT) {EVENT} 3",
        f"UPDATE stored_events SET originator_version = 'three' {EVENT} 3",
        "UPDATE packs SET data = CAST(data AS TEXT) WHERE id = 1",
        "UPDATE recent_bodies SET data = CAST(data AS TEXT) WHERE session = 's'",
        "UPDATE recent_bodies SET digests = 7 WHERE session = 's'",
        "UPDATE catalogue SET head = NULL, updated = 'never', version = 'x' WHERE session = 's'",
    ],
)
def test_a_value_of_the_wrong_type_is_one_sessions_damage(ledger, statement):
    for turn in range(4):
        pack_recent(ledger)
        ledger.session("s").append(chat(2, f"turn {turn}"))
    ledger.session("sound").append(chat(2))
    sql(ledger.location, statement)

    assert [problem.session for problem in ledger.verify().errors] == ["s"]
    assert len(ledger.sessions()) == 2
    assert (len(ledger.search("message")), ledger.redact("message", fix=True).bodies) == (2, 2)
    assert "sound" in [head.id for head in ledger.export(io.StringIO()).sessions]
    assert ledger.rebuild().sessions >= 1


def test_a_corrupt_page_leaves_the_other_sessions_to_be_rescued(tmp_path):
    path, backup = tmp_path / "ledger.db", tmp_path / "backup.jsonl"
    with Ledger(path) as ledger:
        for name in "abc":
            ledger.session(name).append([user(random.Random(name).randbytes(100_000).hex())])
        ledger.export(backup)
    good = backup.read_bytes()
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4096 // 2 * 4096)
        file.write(b"\xff" * 4096)

    with Ledger(path) as ledger:
        assert len(ledger.sessions()) == 3
        assert (len(ledger.verify().errors), len(ledger.export(backup).sessions)) == (1, 2)
    assert (backup.read_bytes(), (tmp_path / "backup.jsonl.partial").exists()) == (good, True)
