import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from foldbook import InvalidInput, Ledger, StorageError
from foldbook.projections import catalogue
from foldbook.store.postgres import connections
from tests.support.postgres import PASSWORD, Server
from tests.support.sql import sql
from tests.support.talk import chat, refs, user

# Locks


def test_on_postgres_a_slow_writer_holds_up_no_other_session(postgres):
    inside, release = threading.Event(), threading.Event()

    def count_slowly(message):
        inside.set()
        return int(release.wait(30))

    url = postgres.new_database()
    with (
        Ledger(url, count_tokens=count_slowly) as slow,
        Ledger(url) as quick,
        ThreadPoolExecutor() as pool,
    ):
        waiting = pool.submit(slow.session("one").append, chat(1))
        inside.wait()
        quick.session("two").append(chat(1))
        release.set()
        assert waiting.result().tokens == 1


def test_a_hundred_waiting_writers_hold_up_no_reader_and_no_other_session(postgres, monkeypatch):
    monkeypatch.setattr(connections, "_PATIENCE_SECONDS", 0)
    url = postgres.new_database()
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with Ledger(url) as ledger, Ledger(url) as other, ThreadPoolExecutor(101) as pool:
        sessions = [ledger.session(f"s{number}") for number in range(100)]

        def go_on():
            ledger.session("free").append(chat(1))
            return len(ledger.sessions()), sessions[0].view().messages

        with other._storage.db.writing(*(session.id for session in sessions)):
            writers = [pool.submit(session.append, chat(1)) for session in sessions]
            while sql(url, waiting) == [(0,)]:
                time.sleep(0.01)
            time.sleep(0.3)

            assert pool.submit(go_on).result(timeout=10) == (101, [])
            assert not any(writer.done() for writer in writers)

        assert [refs(writer.result()) for writer in writers] == [["m00001"]] * 100


# Dropped connections

CALLS = {
    "append": lambda ledger: refs(ledger.session("s").append([user("more")])) == TWO_REFS,
    "sessions": lambda ledger: len(ledger.sessions()) == 1,
    "search": lambda ledger: len(ledger.search("message")) == 1,
    "verify": lambda ledger: ledger.verify().ok,
    "export": lambda ledger: ledger.export(io.StringIO()).ok,
    "rebuild": lambda ledger: ledger.rebuild().sessions == 1,
    "sweep": lambda ledger: ledger.sweep().scanned == 1,
    "redact": lambda ledger: ledger.redact("message", fix=True).bodies == 1,
    "remove": lambda ledger: ledger.remove("s", fix=True) and not ledger.sessions(),
}
TWO_REFS = ["m00001", "m00002"]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_survives_a_connection_that_was_dropped_while_idle(postgres, call):
    url = postgres.new_database()
    with Ledger(url) as ledger:
        ledger.session("s").append(chat(1))
        name = url.rpartition("/")[2]
        postgres.sql(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )

        assert CALLS[call](ledger)


@pytest.mark.parametrize("committed", [True, False])
def test_a_commit_whose_answer_is_lost_is_recorded_exactly_once(postgres, monkeypatch, committed):
    def lose_the_answer(connection):
        monkeypatch.undo()
        if committed:
            connection.commit()
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with Ledger(postgres.new_database()) as ledger:
        session = ledger.session("s")
        monkeypatch.setattr(psycopg.Connection, "commit", lose_the_answer)

        assert refs(session.append(chat(1))) == refs(session.view()) == ["m00001"]


@pytest.mark.usefixtures("postgres")  # which skips the test if there is none
def test_a_server_that_is_down_is_reported_and_then_used_again(monkeypatch):
    # Its own server, because recovery takes longer with each database.
    with Server.started() as postgres, Ledger(postgres.new_database()) as ledger:
        session = ledger.session("s")
        monkeypatch.setattr(connections, "_PATIENCE_SECONDS", 0.3)
        postgres.control("stop")
        try:
            with pytest.raises(StorageError, match=r"postgresql://tester@127\.0\.0\.1"):
                session.append(chat(1))
        finally:
            postgres.control("start")

        assert refs(session.append(chat(1))) == ["m00001"]


# Roles


def test_a_role_that_may_only_read_reads_a_current_ledger_alone(postgres, monkeypatch):
    url = postgres.new_database()
    with Ledger(url) as ledger:
        ledger.session("s").append(chat(2))
    reader = postgres.new_role(url, "SELECT")

    with Ledger(reader) as ledger:
        assert ledger.session("s").view().messages == chat(2)
        assert (ledger.verify().ok, ledger.export(io.StringIO()).ok) == (True, True)
        with pytest.raises(StorageError, match=r"cannot write to .*permission denied"):
            ledger.session("s").append(chat(1))

    monkeypatch.setattr(catalogue.PROJECTION, "version", catalogue.PROJECTION.version + 1)
    with pytest.raises(StorageError, match=r"must be upgraded.*role that owns"):
        Ledger(reader)


def test_a_role_that_may_not_vacuum_is_told_what_is_left(postgres):
    url = postgres.new_database()
    Ledger(url).close()
    writer = (
        postgres.new_role(url, "SELECT, INSERT, UPDATE, DELETE")
        + "?options=-cclient_min_messages%3Derror"
    )

    with Ledger(writer) as ledger:
        ledger.session("s").append(chat(1))
        with pytest.raises(StorageError, match=r"dead rows.*run VACUUM"):
            ledger._storage.db.reclaim()


# URLs


@pytest.mark.parametrize(
    "url",
    [
        "postgres://tester:{password}@127.0.0.1:{port}/{name}?application_name=me@host",
        "postgresql://tester:{password}@{quoted_folder}:{port}/{name}",
        "postgresql:///{name}?host={folder}&port={port}&user=tester&password={password}",
        "postgresql://tester:{password}@{quoted_folder}%2Fnone:{port},127.0.0.1:{port}/{name}",
        "postgresql://tester:{password}@127.0.0.1:{port}/{name}?client_encoding=LATIN1",
        "postgresql://tester:{password}@127.0.0.1:{port}/{name}?options=-cclient_encoding%3DLATIN1",
    ],
)
def test_any_url_that_libpq_takes_works(postgres, url):
    plain, folder = postgres.new_database(), str(postgres.folder)
    url = url.format(
        password=PASSWORD,
        port=postgres.port,
        name=plain.rpartition("/")[2],
        folder=folder,
        quoted_folder=folder.replace("/", "%2F"),
    )

    with Ledger(url) as ledger:
        ledger.session("世界").append(chat(1))
        assert PASSWORD not in repr(ledger)

    assert sql(plain, "SELECT session FROM catalogue") == [("世界",)]


def test_a_databases_name_may_hold_an_at_sign(postgres):
    postgres.sql('CREATE DATABASE "me@work"')

    with Ledger(postgres.url("me@work")) as ledger:
        assert ledger.location.endswith("/me@work")


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_is_refused_by_name(postgres, encoding):
    url = postgres.new_database(f"ENCODING {encoding} TEMPLATE template0")

    with pytest.raises(StorageError, match=f"has the encoding {encoding}"):
        Ledger(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tester:wrong-{password}@127.0.0.1:{port}/postgres",
        "postgresql://tester:{password}@127.0.0.1:{port}/missing",
        "postgresql://127.0.0.1:{port}/missing?user=tester&password={password}",
        "postgresql://tester:a@{password}@127.0.0.1:{port}/postgres",
        "postgresql://tester:{password}/x@127.0.0.1:{port}/postgres",
        "postgresql://tester:{password}%zz@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/{password}@127.0.0.1/postgres",
        "postgresql://127.0.0.1?password={password}@127.0.0.1:{port}",
        "postgresql://tester:wrong?{password}@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?user=tester&password=a@{password}",
        "postgresql://127.0.0.1:{port}/postgres?user=tester&password=a&{password}",
        "postgresql+psycopg://tester:{password}@127.0.0.1:{port}/postgres",
        " postgresql://tester:{password}@127.0.0.1:{port}/postgres",
        "jdbc:postgresql://tester:{password}@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password={password}",
    ],
)
def test_a_password_is_in_no_error(postgres, url):
    with pytest.raises((StorageError, InvalidInput)) as raised:
        Ledger(url.format(password=PASSWORD, port=postgres.port))

    assert PASSWORD not in f"{raised.value} {raised.value.__cause__}"


def test_a_password_is_not_in_a_ledgers_location(postgres):
    with Ledger(postgres.new_database()) as ledger:
        assert repr(ledger).startswith(f"Ledger('postgresql://tester@127.0.0.1:{postgres.port}/")
