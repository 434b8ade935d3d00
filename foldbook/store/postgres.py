"""The ledger as a schema in a PostgreSQL database."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from zlib import crc32

import psycopg
from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.postgres import PostgresAggregateRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row, tuple_row
from psycopg_pool import PoolTimeout

from foldbook.domain.errors import InvalidInput, StorageError
from foldbook.projections.tables import Row
from foldbook.store.database import ConnectionLost, Current, Database

SCHEMA = "foldbook"

_LEDGER_LOCK = 0x666F6C64  # "fold"; session locks are (this, a hash of the id)
_CONNECT_SECONDS = 10
_HOST = r"(?:\[[^\]@]*\]|[^@/?:,]*)(?::[0-9]+)?"
_URL = re.compile(rf"\w+://(?:[^@/?]*@)?{_HOST}(?:,{_HOST})*(?:/[^@?]*)?(?:\?[^@]*)?")
_SETTINGS = (
    f"SET search_path = {SCHEMA}; SET default_transaction_isolation = 'read committed'; "
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)


class _Datastore(PostgresDatastore):
    """Lets eventsourcing's recorders work inside the transaction that this thread has open."""

    def __init__(self, parameters: dict[str, Any], current: Current) -> None:
        super().__init__(
            *("",) * 5,
            connect_timeout=_CONNECT_SECONDS,
            max_overflow=15,
            schema=SCHEMA,
            originator_id_type="text",
        )
        # The constructor takes five parameters, where a URL can hold any of libpq's.
        self.pool.kwargs = parameters | {"row_factory": dict_row}
        self._current = current

    def after_connect_func(self) -> Any:
        def configure(connection: psycopg.Connection[Any]) -> None:
            connection.autocommit = True
            connection.execute(_SETTINGS)

        return configure

    def pooled_connection(self) -> AbstractContextManager[psycopg.Connection[Any]]:
        return super().get_connection()

    @contextmanager
    def get_connection(self) -> Iterator[psycopg.Connection[Any]]:
        yield self._current.connection


class Postgres(Database):
    events: PostgresAggregateRecorder
    serial_key = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    keyed_table = ""

    def __init__(self, url: str) -> None:
        super().__init__()
        parameters = _parse(url)
        self.location = re.sub(r"(//[^:/@]*):[^@/]*@", r"\1@", url).partition("?")[0]
        try:
            # The pool would only time out, where this tells why.
            psycopg.connect(**parameters).close()
        except psycopg.Error as error:
            raise StorageError(f"cannot connect to {self.location}: {_cause(error)}.") from None
        self._datastore = _Datastore(parameters, self.current)
        with self.reading():
            self.events = PostgresAggregateRecorder(self._datastore)
            self.snapshots = PostgresAggregateRecorder(
                self._datastore, events_table_name="snapshots"
            )

    @contextmanager
    def _transaction(self, writes: bool, session_id: str | None) -> Iterator[Any]:
        if not writes:
            begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        elif session_id is None:
            begin = f"BEGIN; SELECT pg_advisory_xact_lock({_LEDGER_LOCK})"
        else:
            begin = (
                f"BEGIN; SELECT pg_advisory_xact_lock_shared({_LEDGER_LOCK}), "
                f"pg_advisory_xact_lock({_LEDGER_LOCK}, {crc32(session_id.encode()) >> 1})"
            )
        with self._connection() as connection:
            try:
                connection.execute(begin, prepare=False)
                yield connection
                connection.commit()
            except BaseException:
                with suppress(psycopg.Error):
                    connection.rollback()
                raise

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        connection = None
        try:
            with self._datastore.pooled_connection() as connection:
                yield connection
        except PersistenceError as error:
            cause = error.__cause__
            if isinstance(cause, PoolTimeout):
                raise StorageError(f"cannot connect to {self.location}: no answer.") from None
            dropped = connection is not None and connection.closed
            if dropped:
                self._datastore.pool.check()  # the idle connections probably went with it
            retry = dropped or isinstance(cause, psycopg.errors.DeadlockDetected)
            kind = ConnectionLost if retry else StorageError
            raise kind(f"the ledger at {self.location} failed: {_cause(error)}.") from error

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        cursor = self.current.connection.cursor(row_factory=tuple_row, binary=True)
        cursor.execute(sql.replace("?", "%s"), parameters)
        rows: list[Row] = cursor.fetchall() if cursor.rownumber is not None else []
        return rows

    def write_rows(self, sql: str, rows: Iterable[Row]) -> None:
        batch = list(rows)
        if len(batch) == 1:  # executemany sets up a pipeline, which costs more than it saves here
            self.rows(sql, batch[0])
        elif batch:
            self.current.connection.cursor().executemany(sql.replace("?", "%s"), batch)

    def insert_events(self, events: Sequence[StoredEvent]) -> None:
        self._datastore.register_type_adapters()  # another process may have just made the schema
        self.events._insert_stored_events(self.current.connection.cursor(), events)

    def table_names(self) -> set[str]:
        sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = ?"
        return {name for (name,) in self.rows(sql, [SCHEMA])}

    def create_event_table(self) -> None:
        if not self.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]):
            self.rows(f"CREATE SCHEMA {SCHEMA}")
        self.events.create_table()

    def prepare_empty(self) -> None:
        """PostgreSQL can create everything in one transaction."""

    def reclaim(self) -> None:
        with self._connection() as connection:
            connection.execute("VACUUM packs, bodies, stored_events, snapshots", prepare=False)

    def close(self) -> None:
        self.closed = True
        self._datastore.close()


def _parse(url: str) -> dict[str, Any]:
    # libpq's own complaints quote the URL, and it reads a password with a stray @ or / as a host.
    if _URL.fullmatch(url):
        with suppress(psycopg.Error, ValueError):
            return {"connect_timeout": _CONNECT_SECONDS} | conninfo_to_dict(url)
    raise InvalidInput(
        "the PostgreSQL URL is malformed. Write it as postgresql://user:password@host:port/name, "
        "with any @, /, ? or % in the password percent-encoded."
    )


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
