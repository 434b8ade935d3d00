"""The ledger as one SQLite file."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.sqlite import (
    SQLiteAggregateRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteCursor,
    SQLiteDatastore,
)

from foldbook.domain.errors import IncompatibleLedger, NoLedger, StorageError
from foldbook.projections.tables import Row
from foldbook.store.database import CorruptPage, Current, Database

# SQLite's own waiting backs off to 100 ms, at which a busy writer starves the others.
# So it waits only this long, and we ask again at once.
_POLL_SECONDS = 0.002
_WRITER_PATIENCE_SECONDS = 600
_READER_PATIENCE_SECONDS = 15


class _Pool(SQLiteConnectionPool):
    """The stock pool caches one statement, and switches any file that it opens to WAL."""

    def _create_connection(self) -> SQLiteConnection:
        return SQLiteConnection(_connect(self.db_name), max_age=None)


class _Datastore(SQLiteDatastore):
    """Lets eventsourcing's recorders work inside the transaction that this thread has open."""

    def __init__(
        self, uri: str, current: Current, translated: Callable[[Exception], Exception]
    ) -> None:
        super().__init__(uri, originator_id_type="text")
        self.pool = _Pool(db_name=uri, pool_size=4, max_overflow=10_000)
        self._current = current
        self._translated = translated

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[SQLiteCursor]:
        cursor = self._current.connection.cursor()
        cursor.row_factory = sqlite3.Row
        try:
            yield SQLiteCursor(cursor)
        except sqlite3.Error as error:
            raise self._translated(error) from error


class SQLite(Database):
    events: SQLiteAggregateRecorder
    serial_key = "INTEGER PRIMARY KEY"
    keyed_table = " WITHOUT ROWID"

    def __init__(self, path: Path, *, create: bool) -> None:
        super().__init__()
        self.location = str(path)
        try:
            if path.is_dir():
                raise StorageError(f"{path} is a folder, and a ledger is a file.")
            if not path.exists():
                if not create:
                    raise NoLedger(self.location)
                _create_private_file(path)
            self._uri = f"{path.resolve().as_uri()}?mode=rw"
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise StorageError(f"cannot open the ledger at {path}: {cause}.") from error
        self._path = path.resolve()
        self._writer = threading.Lock()
        self._datastore = _Datastore(self._uri, self.current, self._translated)
        self.events = SQLiteAggregateRecorder(self._datastore)
        self.snapshots = SQLiteAggregateRecorder(self._datastore, "snapshots")

    @contextmanager
    def _transaction(self, writes: bool, session_id: str | None) -> Iterator[sqlite3.Connection]:
        pool = self._datastore.pool
        try:
            with self._writer if writes else nullcontext():
                pooled = pool.get_connection()
                connection = pooled._sqlite_conn
                try:
                    if writes:
                        _patiently(connection.execute, "BEGIN IMMEDIATE")
                    else:
                        connection.execute("BEGIN")
                        _patiently(connection.execute, "PRAGMA schema_version")
                    yield connection
                    if writes:
                        _patiently(connection.execute, "COMMIT")
                finally:
                    if connection.in_transaction:
                        connection.rollback()
                    pool.put_connection(pooled)
        except (sqlite3.Error, PersistenceError) as error:
            raise self._translated(error) from error

    def owns(self, path: Path) -> bool:
        return str(path.resolve()) in (f"{self._path}{end}" for end in ("", "-wal", "-shm"))

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        try:
            rows: list[Row] = self.current.connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._translated(error) from error
        return rows

    def write_rows(self, sql: str, rows: Iterable[Row]) -> None:
        self.current.connection.executemany(sql, rows)

    def insert_events(self, events: Sequence[StoredEvent]) -> None:
        self.events._insert_events(self.current.connection, events)

    def table_names(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type='table'")}

    def create_event_table(self) -> None:
        self.events.create_table()

    def prepare_empty(self) -> None:
        with suppress(OSError):  # an empty file that somebody else made for us
            self._path.chmod(0o600)
        with self._outside_transaction() as connection:
            _patiently(connection.execute, "PRAGMA journal_mode = WAL")

    def reclaim(self) -> None:
        with self._outside_transaction() as connection:
            _patiently(connection.execute, "VACUUM")
            deadline = time.monotonic() + _READER_PATIENCE_SECONDS
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise StorageError(
                        f"the change is recorded, but a reader of {self.location} keeps the old "
                        "pages alive. Run the command again once it has finished."
                    )
                time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self.closed = True
        self._datastore.close()

    @contextmanager
    def _outside_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._writer, closing(_connect(self._uri)) as connection:
                yield connection
        except sqlite3.Error as error:
            raise self._translated(error) from error

    def _translated(self, error: Exception) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_CORRUPT:
            return CorruptPage(
                f"{self.location} has a corrupt page. Export the rest to a new ledger."
            )
        if code == sqlite3.SQLITE_NOTADB:
            return IncompatibleLedger(f"{self.location} is not a Foldbook ledger, nor a database.")
        return StorageError(f"the ledger at {self.location} failed: {error}.")


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=_POLL_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Damage can turn a blob into text, which must then fail its hash and not the whole query.
    connection.text_factory = partial(str, encoding="utf-8", errors="replace")
    try:
        _patiently(connection.execute, "PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone is not durable
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _patiently(execute: Callable[[str], Any], sql: str) -> None:
    deadline = None
    while True:
        try:
            execute(sql)
        except sqlite3.OperationalError as error:
            deadline = deadline or time.monotonic() + _WRITER_PATIENCE_SECONDS
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_POLL_SECONDS / 10)
        else:
            return


def _create_private_file(path: Path) -> None:
    """SQLite gives its -wal and -shm files the same permissions."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Exclusive, because closing a file that another thread has open in SQLite drops its locks.
    with suppress(FileExistsError):
        os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
