"""The ledger as one SQLite file."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteAggregateRecorder, SQLiteCursor, SQLiteDatastore

from foldbook.domain.errors import IncompatibleLedger, LedgerError, StorageError
from foldbook.projections.tables import Row
from foldbook.store import process_fork
from foldbook.store.database import Current, Database
from foldbook.store.errors import CorruptPage, Unwritable
from foldbook.store.pool import Pool
from foldbook.store.sqlite import fork_safety, wal
from foldbook.store.sqlite.connection import Connection, error_code, is_write_refused
from foldbook.store.sqlite.files import LedgerFiles
from foldbook.store.sqlite.read_only import UpgradedCopy, unlocked_transaction
from foldbook.store.sqlite.readable_rows import copy_readable_rows

# On macOS, fsync alone is not durable.
_SETTINGS = ("synchronous = FULL", "fullfsync = ON", *wal.SETTINGS)


class _Datastore(SQLiteDatastore):
    """Lets eventsourcing's recorders work inside the transaction that this thread has open."""

    def __init__(self, current: Current, location: str) -> None:
        super().__init__("", originator_id_type="text")  # its own pool is never used
        self._current = current
        self._location = location

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[SQLiteCursor]:
        connection: Connection = self._current.connection
        if commit:
            connection.begin_changes()
        try:
            with fork_safety.this_thread.no_fork, closing(connection.cursor()) as cursor:
                cursor.row_factory = sqlite3.Row
                yield SQLiteCursor(cursor)
        except sqlite3.Error as error:
            raise _translated(error, self._location, self._current.writes) from error


class SQLite(Database):
    events: SQLiteAggregateRecorder
    serial_key = "INTEGER PRIMARY KEY"
    keyed_table = " WITHOUT ROWID"
    unless_locked = ""

    def __init__(self, path: Path, *, create: bool) -> None:
        super().__init__()
        self.location = str(path)
        self._files = LedgerFiles(path, create=create)
        self.address = self._files.main
        self._writer = threading.Lock()
        self._pool: Pool[Connection] = Pool()
        self._copy_pool: Pool[Connection] = Pool()
        self._copy: UpgradedCopy | None = None
        self._why_a_copy = ""  # what a refused write is told
        datastore = _Datastore(self.current, self.location)
        self.events = SQLiteAggregateRecorder(datastore)
        self.snapshots = SQLiteAggregateRecorder(datastore, "snapshots")
        fork_safety.empty_before_forks(self._pool)
        fork_safety.empty_before_forks(self._copy_pool)
        process_fork.reset_in_children(self)

    def reset_after_fork(self) -> None:
        super().reset_after_fork()
        self._writer = threading.Lock()

    def owns(self, path: Path) -> bool:
        return str(path.resolve()) in self._files.names

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        connection: Connection = self.current.connection
        if self.current.writes and not sql.startswith("SELECT"):
            connection.begin_changes()
        try:
            return connection.rows(sql, parameters)
        except sqlite3.Error as error:
            raise _translated(error, self.location, self.current.writes) from error

    def insert(self, sql: str, row: Sequence[object]) -> int:
        connection: Connection = self.current.connection
        try:
            return connection.insert(sql, row)
        except sqlite3.Error as error:
            raise _translated(error, self.location, writes=True) from error

    def write_rows(self, sql: str, rows: Iterable[Row]) -> None:
        self.current.connection.write_rows(sql, rows)

    def insert_events(self, events: Sequence[StoredEvent]) -> None:
        rows = [(e.originator_id, e.originator_version, e.topic, e.state) for e in events]
        try:
            self.write_rows(self.events.insert_events_statement, rows)
        except sqlite3.Error as error:
            raise _translated(error, self.location, writes=True) from error

    def table_names(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type='table'")}

    def create_event_table(self) -> None:
        self.events.create_table()

    def prepare_empty(self) -> None:
        with suppress(OSError):  # an empty file that somebody else made for us
            self._files.path.chmod(0o600)
        with _translating(self.location, writes=True), self._connection() as connection:
            connection.patiently("PRAGMA journal_mode = WAL")

    def check_pages(self) -> None:
        """Reads the whole file, and raises CorruptPage if its structure is broken anywhere."""
        with self.reading():
            if self.rows("PRAGMA quick_check(1)") != [("ok",)]:
                raise _corrupt(self.location)

    def read_upgraded_copy(self, upgrade: Callable[[], None]) -> None:
        self._why_a_copy = (
            "it was read-only, or its disk was full, when it needed an upgrade. "
            "Open it again once it can be written."
        )
        self._switch_to_copy(Connection.copy_to, upgrade)

    def read_salvaged_copy(self, upgrade: Callable[[], None]) -> None:
        """For an outdated ledger with a corrupt page: reads a copy of its readable rows."""
        self._why_a_copy = (
            "it has a corrupt page, so it cannot be upgraded. "
            "Export it, and import the export into a new ledger."
        )
        self._switch_to_copy(copy_readable_rows, upgrade)

    def _switch_to_copy(
        self, copy_rows: Callable[[Connection, Connection], None], upgrade: Callable[[], None]
    ) -> None:
        def upgrade_copy(copy: Connection) -> None:
            try:
                self.current.connection, self.current.writes = copy, True
                upgrade()
            finally:
                self.current.connection = None

        self._pool.close_idle()  # lets SQLite give back what the failed upgrade took of the disk
        self._copy = UpgradedCopy(self._files, self._read, copy_rows, upgrade_copy, self._copy_pool)
        with self.reading():  # so that a failure shows on opening
            pass

    def reclaim(self) -> None:
        try:
            with (
                _translating(self.location, writes=True),
                self._writer,
                closing(self._connect()) as writer,
                self._connection() as copier,
            ):
                writer.patiently("VACUUM")
                if not wal.erase(self._files, writer, copier):
                    raise StorageError("a long read still needs the old pages.")
        except LedgerError as error:
            raise StorageError(
                f"what was erased may still be in the unused space of {self.location} and its "
                f"-wal file: {error} When that has passed, any `redact --fix` clears it, even "
                "one that finds nothing."
            ) from error

    def close(self) -> None:
        self.closed = True
        self._pool.close()
        self._copy_pool.close()

    # Transactions

    def _transaction(
        self, writes: bool, session_ids: Sequence[str]
    ) -> AbstractContextManager[Connection]:
        if writes:
            return self._write()
        return self._read_copy(self._copy) if self._copy else self._read()

    @contextmanager
    def _read(self) -> Iterator[Connection]:
        try:
            try:
                connection = self._take_connection()
            except Unwritable:  # even a reader needs to write the -shm file
                connection = None
            if connection is None:
                with unlocked_transaction(self._files) as unlocked:
                    yield unlocked
                return
            try:
                connection.begin(writes=False)
                yield connection
            finally:
                self._give_back(connection)
        except sqlite3.Error as error:
            raise _translated(error, self.location, writes=False) from error

    @contextmanager
    def _read_copy(self, copy: UpgradedCopy) -> Iterator[Connection]:
        with _translating(self.location, writes=False), copy.transaction() as connection:
            yield connection

    @contextmanager
    def _write(self) -> Iterator[Connection]:
        if self._copy:
            raise Unwritable(f"cannot write to {self.location}: {self._why_a_copy}")
        try:
            with self._writer:
                connection = self._take_connection()
                try:
                    connection.begin(writes=True)
                    if self._files.wal not in connection.files:  # it was opened on an empty file
                        connection.files = self._files.ids() | connection.files
                    # SQLite would commit to a deleted file. The first check keeps the write out
                    # of a log that now belongs to another file, and the second covers the rest.
                    self._files.check_still_there(connection.files)
                    yield connection
                    connection.commit()
                    wal_size = self._files.check_still_there(connection.files)
                    if connection.has_changes and wal_size > wal.LIMIT_BYTES:
                        self._checkpoint(connection)
                except (sqlite3.Error, Unwritable):
                    # Read-only connections would stay so after the file has been made writable.
                    self._pool.close_idle()
                    connection.close()
                    raise
                finally:
                    self._give_back(connection)
        except sqlite3.Error as error:
            raise _translated(error, self.location, writes=True) from error

    def _checkpoint(self, lock_holder: Connection) -> None:
        # The command is durable already, and the next one will try again.
        with suppress(sqlite3.Error, LedgerError), self._connection() as copier:
            wal.checkpoint(lock_holder, copier)

    # Connections

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        connection = self._take_connection()
        try:
            yield connection
        finally:
            self._give_back(connection)

    def _take_connection(self) -> Connection:
        return self._pool.take() or self._connect()

    def _give_back(self, connection: Connection) -> None:
        connection.end_transaction()
        if not connection.closed:
            self._pool.give_back(connection)

    def _connect(self) -> Connection:
        self._check_same_files_as_others()
        if self._files.is_read_only_and_unused():
            # SQLite would leave read-only -wal and -shm files behind, which stop later writers.
            raise Unwritable(f"cannot write to {self.location}: the file is read-only.")
        with _translating(self.location, writes=True):
            connection = Connection(f"{self._files.uri}?mode=rw", *_SETTINGS)
        connection.files = self._files.ids() | self._files.opened
        return connection

    def _check_same_files_as_others(self) -> None:
        """A new connection must open the very files that this process is using already."""
        self._files.check_still_there(self._files.opened)
        for other in list(fork_safety.open_connections):
            if self._files.opened.items() <= other.files.items():
                try:
                    self._files.check_still_there(other.files)
                except StorageError:
                    if not other.closed:  # the last one to close deletes the log
                        raise


@contextmanager
def _translating(location: str, *, writes: bool) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _translated(error, location, writes) from error


def _corrupt(location: str) -> CorruptPage:
    return CorruptPage(f"{location} has a corrupt page. Export the rest to a new ledger.")


def _translated(error: Exception, location: str, writes: bool) -> Exception:
    if error_code(error) == sqlite3.SQLITE_CORRUPT:
        return _corrupt(location)
    if error_code(error) == sqlite3.SQLITE_NOTADB:
        return IncompatibleLedger(f"{location} is not a Foldbook ledger, nor a database.")
    if writes and is_write_refused(error):
        return Unwritable(
            f"cannot write to {location}: {error}. The file and its folder must be "
            "writable, and the disk must have room."
        )
    return StorageError(f"the ledger at {location} failed: {error}.")
