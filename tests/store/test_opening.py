import os
import sqlite3
import stat
from pathlib import Path

import pytest

from foldbook import IncompatibleLedger, InvalidInput, Ledger, NoLedger, StorageError
from foldbook.store import cache
from tests.support.programs import output_of, python
from tests.support.sql import sql
from tests.support.talk import chat

WITH_TEXT = ('INSERT INTO "packs"', 'INSERT INTO "recent_bodies"')


def test_every_file_of_a_ledger_is_readable_by_its_owner_alone(tmp_path):
    with Ledger(tmp_path / "new folder?#%" / "ledger.db") as ledger:
        ledger.session("s").append(chat(1))
        modes = {
            f.name: stat.S_IMODE(f.stat().st_mode) for f in Path(ledger.location).parent.iterdir()
        }

    assert modes == {"ledger.db": 0o600, "ledger.db-wal": 0o600, "ledger.db-shm": 0o600}


def test_commits_are_synchronous(ledger):
    with ledger._storage.db.writing():
        assert ledger._storage.db.rows("PRAGMA synchronous") == [(2,)]  # FULL


def test_a_missing_ledger_is_not_created_unless_asked(location):
    with pytest.raises(NoLedger):
        Ledger(location, create=False)
    with pytest.raises(NoLedger):
        Ledger(location, create=False)


def test_somebody_elses_database_is_refused_by_name_and_left_alone(tmp_path):
    path = tmp_path / "shop.db"
    sql(path, "CREATE TABLE orders (id)")
    before = path.read_bytes()

    with pytest.raises(IncompatibleLedger, match=r"shop.db is not a Foldbook ledger.*orders"):
        Ledger(path)

    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["shop.db"])  # noqa: PTH208


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database, but long enough to look at." * 9)

    with pytest.raises(IncompatibleLedger, match=r"notes\.txt is not a Foldbook ledger"):
        Ledger(tmp_path / "notes.txt")


def test_the_environment_cannot_redirect_a_ledger(location, tmp_path, monkeypatch):
    for prefix in ("", "FOLDBOOK_", "LEDGER_"):
        monkeypatch.setenv(f"{prefix}PERSISTENCE_MODULE", "eventsourcing.popo")
        monkeypatch.setenv(f"{prefix}SQLITE_DBNAME", str(tmp_path / "elsewhere.db"))
        monkeypatch.setenv(f"{prefix}POSTGRES_DBNAME", "elsewhere")
        monkeypatch.setenv(f"{prefix}CIPHER_KEY", "nonsense")

    with Ledger(location) as ledger:
        ledger.session("s").append(chat(1))

    assert sql(location, "SELECT count(*) FROM stored_events") == [(2,)]


def test_many_processes_may_open_a_new_database_at_once(location):
    script = (
        "import sys, foldbook; print(flush=True); sys.stdin.read()\n"
        "with foldbook.Ledger(sys.argv[1]) as l: l.session('s').append([{'role': 'user'}])"
    )
    reader, writer = os.pipe()
    processes = [python(script, location, stdin=reader) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    os.close(writer)
    os.close(reader)

    assert list(map(output_of, processes)) == [""] * 8
    with Ledger(location) as ledger:
        assert ledger.session("s").version == 9


@pytest.mark.parametrize(
    "session_id", ["a/b ../c", "Ünï 世界", "'; DROP TABLE packs; --", "100%_?"]
)
def test_a_session_id_is_any_text(stored, session_id):
    stored.session(session_id).append(chat(1))
    stored.session(session_id.swapcase() + "!")

    assert stored.find(session_id).view().messages == chat(1)


@pytest.mark.parametrize("session_id", ["", " ", "a\0b", "\ud83d", "x" * 513, None, 7])
def test_an_id_that_cannot_be_stored_is_refused(ledger, session_id):
    with pytest.raises(InvalidInput, match="a session id"):
        ledger.session(session_id)


def test_a_closed_ledger_says_so(stored):
    session = stored.session("s")
    stored.close()

    with pytest.raises(StorageError, match="is closed"):
        session.view()


def test_no_text_is_stored_outside_the_bodies(ledger):
    session = ledger.session("s", title="WORDS of a title")
    for _ in range(80):
        session.append(chat(2, "WORDS"))
    session.fold("m1", "m9", "WORDS of a summary", topic="WORDS of a topic")

    with sqlite3.connect(ledger.location) as connection:
        dump = [line for line in connection.iterdump() if not line.startswith(WITH_TEXT)]
    assert any("snapshots" in line for line in dump if line.startswith("INSERT"))
    assert not [line for line in dump if "WORDS" in line or b"WORDS".hex().upper() in line]


def test_the_cache_of_sessions_is_bounded(ledger, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES", 100_000)
    for number in range(30):
        ledger.session(f"s{number}").sync(chat(1, "x" * 10_000))

    assert 1 <= len(ledger._repository.cache) <= 5
    assert ledger.session("s0").sync(chat(1, "x" * 10_000)).recorded == []
