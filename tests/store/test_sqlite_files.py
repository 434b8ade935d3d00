"""Checkpoints, and files that go away under an open ledger."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from foldbook import Ledger, StorageError
from foldbook.store.sqlite import wal
from foldbook.store.sqlite.connection import Connection
from tests.support.talk import chat, user


def large_turn():
    return [user(os.urandom(wal.LIMIT_BYTES // 14).hex())]


def writer_lock_is_held(location):
    with closing(sqlite3.connect(location, timeout=0)) as other:
        try:
            other.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
        return False


def test_every_checkpoint_runs_under_the_writer_lock(ledger, session, monkeypatch):
    rows, locked = Connection.rows, []

    def watch(connection, sql, parameters=()):
        if "wal_checkpoint" in sql:
            locked.append(writer_lock_is_held(ledger.location))
        if sql in ("COMMIT", "VACUUM"):
            assert rows(connection, "PRAGMA wal_autocheckpoint") == [(0,)]
        return rows(connection, sql, parameters)

    monkeypatch.setattr(Connection, "rows", watch)
    sizes = []
    for _ in range(40):
        session.append(large_turn())
        sizes.append(Path(f"{ledger.location}-wal").stat().st_size)
    ledger._storage.db.reclaim()

    assert locked == [True] * len(locked)
    assert 3 <= len(locked) <= 6  # not after every commit
    assert max(sizes) < 1.2 * wal.LIMIT_BYTES


def test_a_failed_checkpoint_does_not_fail_the_command(session, monkeypatch):
    attempts = []

    def fail(copier):
        attempts.append(copier)
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(wal, "LIMIT_BYTES", 0)
    monkeypatch.setattr(wal, "_copy", fail)

    assert [session.append(chat(1)).recorded for _ in range(2)] == [["m00001"], ["m00002"]]
    assert len(attempts) == 2


def test_reclaiming_empties_the_log_while_others_read_and_write(ledger, session):
    session.append(large_turn())
    stop = threading.Event()

    def keep(call):
        while not stop.wait(0.001):
            call()

    with Ledger(ledger.location) as other, ThreadPoolExecutor() as pool:
        busy = other.session("busy")
        calls = [other.sessions, other.verify, lambda: busy.append(chat(1))]
        running = [pool.submit(keep, call) for call in calls]
        try:
            with ledger._storage.db.writing():
                ledger._storage.db.rows("CREATE TABLE notes AS SELECT 'LEAKED' AS note")
            with ledger._storage.db.writing():
                ledger._storage.db.rows("DROP TABLE notes")
            ledger._storage.db.reclaim()
        finally:
            stop.set()
        for each in running:
            each.result()

        assert b"LEAKED" not in Path(f"{ledger.location}-wal").read_bytes()


def test_a_reader_that_keeps_old_pages_is_reported_with_what_to_do(ledger, session, monkeypatch):
    monkeypatch.setattr(wal, "_READER_PATIENCE_SECONDS", 0.1)

    with (
        Ledger(ledger.location) as reader,
        reader._storage.db.reading(),
        pytest.raises(StorageError, match=r"may still be in.*a long read.*redact --fix"),
    ):
        ledger._storage.db.reclaim()


@pytest.mark.parametrize("ending", ["", "-wal", "-shm"])
@pytest.mark.parametrize("replaced", [False, True])
def test_no_write_is_acknowledged_once_a_file_is_gone(ledger, session, ending, replaced):
    path = Path(ledger.location + ending)
    path.rename(path.with_name("moved"))
    if replaced:
        path.write_bytes(b"")

    for _ in range(2):
        with pytest.raises(StorageError, match="deleted, moved or replaced"):
            session.append(chat(1))


def test_a_file_that_goes_during_a_write_fails_that_write(tmp_path):
    path = tmp_path / "ledger.db"

    with Ledger(path, count_tokens=lambda message: path.unlink() or 1) as ledger:
        session = ledger.session("s")
        with pytest.raises(StorageError, match="deleted"):
            session.append(chat(1))


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_a_write_that_is_refused_for_a_deleted_log_is_not_committed(tmp_path, suffix):
    with Ledger(tmp_path / "l.db") as ledger:
        session = ledger.session("s")
        (tmp_path / f"l.db{suffix}").unlink()
        with pytest.raises(StorageError, match="deleted"):
            session.append(chat(1))

    with Ledger(tmp_path / "l.db") as ledger:
        assert ledger.session("s").view().messages == []


def test_a_second_connection_does_not_start_a_new_log_beside_a_deleted_one(ledger, session):
    Path(f"{ledger.location}-wal").unlink()

    with pytest.raises(StorageError, match="-wal was deleted"):
        Ledger(ledger.location)


def test_a_new_ledger_in_the_same_place_gets_no_write_of_the_old_one(ledger, session, tmp_path):
    for path in tmp_path.iterdir():
        path.unlink()

    with Ledger(ledger.location) as new:
        new.session("new").append(chat(1))
        with pytest.raises(StorageError, match="replaced"):
            session.append(chat(1))
        assert [info.id for info in new.sessions()] == ["new"]
