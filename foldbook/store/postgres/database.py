"""The ledger as a schema in a PostgreSQL database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from zlib import crc32

from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import PostgresAggregateRecorder, PostgresDatastore
from psycopg.errors import Diagnostic
from psycopg.rows import tuple_row
from psycopg.types.composite import register_composite

from foldbook.domain.errors import StorageError
from foldbook.projections.tables import Row
from foldbook.store import process_fork
from foldbook.store.database import Current, Database
from foldbook.store.postgres.connections import SCHEMA, Connection, Connections
from foldbook.store.postgres.url import Url

_LEDGER_LOCK = 0x666F6C64  # "fold"; session locks are (this, a hash of the id)
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class _Datastore(PostgresDatastore):
    """Lets eventsourcing's recorders work inside the transaction that this thread has open."""

    def __init__(self, current: Current) -> None:
        # Its own pool is never opened, so it needs no database, host, port, user or password.
        super().__init__("", "", "", "", "", schema=SCHEMA, originator_id_type="text")
        self._current = current

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        connection: Connection = self._current.connection
        for row_type in list(self.psycopg_type_adapters.values()):  # events are sent as this type
            if not connection.adapters.types.get(row_type.oid):
                register_composite(row_type, connection)
        yield connection


class Postgres(Database):
    events: PostgresAggregateRecorder
    serial_key = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    keyed_table = ""
    unless_locked = " FOR UPDATE SKIP LOCKED"

    def __init__(self, url: str) -> None:
        super().__init__()
        parsed = Url(url)
        self.location, self.address = parsed.shown, url
        self._connections = Connections(parsed)
        self._datastore = _Datastore(self.current)
        process_fork.reset_in_children(self)
        with self.reading():
            self.events = PostgresAggregateRecorder(self._datastore)
            self.snapshots = PostgresAggregateRecorder(
                self._datastore, events_table_name="snapshots"
            )

    @contextmanager
    def _transaction(self, writes: bool, session_ids: Sequence[str]) -> Iterator[Connection]:
        with self._write(session_ids) if writes else self._read() as connection:
            yield connection
            connection.commit()

    @contextmanager
    def _read(self) -> Iterator[Connection]:
        connections = self._connections
        with connections.readers, connections.started(_BEGIN_READING, writes=False) as cursor:
            yield cursor.connection

    @contextmanager
    def _write(self, session_ids: Sequence[str]) -> Iterator[Connection]:
        """Only a few writers at a time wait on the server, to leave connections for the rest."""
        connections = self._connections
        at_once = _begin_writing("pg_try_advisory_xact_lock", session_ids)
        with connections.writers, connections.started(at_once, writes=True) as cursor:
            cursor.nextset()  # past the result of BEGIN
            if all(cursor.fetchall()[0].values()):
                yield cursor.connection
                return
        patiently = _begin_writing("pg_advisory_xact_lock", session_ids)
        with (
            connections.waiting_writers,
            connections.writers,
            connections.started(patiently, writes=True) as cursor,
        ):
            yield cursor.connection

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        cursor = self.current.connection.cursor(row_factory=tuple_row, binary=True)
        cursor.execute(sql.replace("?", "%s"), parameters)
        rows: list[Row] = cursor.fetchall() if cursor.rownumber is not None else []
        return rows

    def insert(self, sql: str, row: Sequence[object]) -> int:
        return int(self.rows(f"{sql} RETURNING id", row)[0][0])

    def write_rows(self, sql: str, rows: Iterable[Row]) -> None:
        batch = list(rows)
        if len(batch) == 1:  # executemany sets up a pipeline, which costs more than it saves here
            self.rows(sql, batch[0])
        elif batch:
            self.current.connection.cursor().executemany(sql.replace("?", "%s"), batch)

    def insert_events(self, events: Sequence[StoredEvent]) -> None:
        self._datastore.register_type_adapters()  # another process may have just made the schema
        super().insert_events(events)

    def table_names(self) -> set[str]:
        sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = ?"
        return {name for (name,) in self.rows(sql, [SCHEMA])}

    def create_event_table(self) -> None:
        if not self.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]):
            self.rows(f"CREATE SCHEMA {SCHEMA}")
        self.events.create_table()

    def prepare_empty(self) -> None:
        """PostgreSQL can create everything in one transaction."""

    def read_upgraded_copy(self, upgrade: Callable[[], None]) -> None:
        raise StorageError(
            f"{self.location} must be upgraded before this release can read it, and this "
            "connection may not do that. Open it once as the role that owns its tables."
        )

    def reclaim(self) -> None:
        try:
            self._vacuum()
        except StorageError as error:
            raise StorageError(
                f"what was erased is still in dead rows of {self.location}: {error} Have the "
                "owner of its tables run VACUUM in that database."
            ) from error

    def close(self) -> None:
        self.closed = True
        self._connections.close()

    def _vacuum(self) -> None:
        """For a table that the role may not vacuum, PostgreSQL warns and reports success."""
        warnings: list[str] = []

        def note(warning: Diagnostic) -> None:
            warnings.append(warning.message_primary or "")

        with self.reading():
            tables = ", ".join(f'"{name}"' for name in sorted(self.table_names()))
        connections = self._connections
        with connections.writers, connections.started("SELECT 1", writes=True) as cursor:
            cursor.connection.add_notice_handler(note)
            try:
                cursor.execute(f"VACUUM {tables}", prepare=False)
            finally:
                cursor.connection.remove_notice_handler(note)
        if warnings:
            raise StorageError(f"this role could not vacuum them ({warnings[0]}).")


def _begin_writing(lock: str, session_ids: Sequence[str]) -> str:
    """SQL that locks the whole ledger, or else shares that lock and takes some sessions'."""
    if not session_ids:
        return f"BEGIN; SELECT {lock}({_LEDGER_LOCK}) AS ledger"
    # In one order, so that two writers cannot wait for each other.
    keys = sorted({crc32(session_id.encode()) >> 1 for session_id in session_ids})
    sessions = ", ".join(f"{lock}({_LEDGER_LOCK}, {key}) AS session_{key}" for key in keys)
    return f"BEGIN; SELECT {lock}_shared({_LEDGER_LOCK}) AS ledger, {sessions}"
