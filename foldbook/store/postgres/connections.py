"""A ledger's connections to PostgreSQL: how many it has, and how dropped ones are replaced."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row

from foldbook.domain.errors import StorageError
from foldbook.store import process_fork
from foldbook.store.errors import ConnectionLost, Unwritable
from foldbook.store.pool import Pool
from foldbook.store.postgres.url import Url
from foldbook.store.sqlite.fork_safety import this_thread

SCHEMA = "foldbook"

Connection = psycopg.Connection[Any]

_READERS = 8
_WRITERS = 8
_WAITING_WRITERS = 4  # how many of the writers' connections may be waiting for a lock
_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 10.0  # for a server that has answered before
_RETRY_SECONDS = 0.1
_SETTINGS = (
    f"SET search_path = {SCHEMA}; SET default_transaction_isolation = 'read committed'; "
    "SET client_min_messages = warning; "  # which is how VACUUM says that it did nothing
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
_NO_WRITING = (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction)


class Connections:
    """A thread holds `readers` or `writers` for as long as it uses a connection.

    It waits for those without a connection and without a time limit. Readers have their own
    share, so no number of writers keeps them out.
    """

    def __init__(self, url: Url) -> None:
        self._url = url
        self._pool: Pool[Connection] = Pool()
        self._opened: WeakSet[Connection] = WeakSet()
        self._make_shares()
        process_fork.reset_in_children(self)
        try:
            self._pool.give_back(self._connect())
        except (psycopg.Error, ValueError) as error:
            raise StorageError(url.cannot_connect(_cause(error))) from None

    def reset_after_fork(self) -> None:
        """Points the child's copy of each socket at nothing.

        So the child cannot speak on the parent's connections, nor keep their locks alive after
        the parent has died.
        """
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            for connection in self._opened:
                with suppress(psycopg.Error):  # it is closed
                    os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
        self._opened = WeakSet()
        self._pool.close_idle()
        self._make_shares()

    @contextmanager
    def started(self, sql: str, *, writes: bool) -> Iterator[psycopg.Cursor[Any]]:
        """Runs `sql`, which must be safe to repeat, on a connection that proves to be alive.

        What the caller has not committed on that connection is rolled back.
        """
        connection = None
        try:
            cursor = self._run_on_live_connection(sql)
            connection = cursor.connection
            yield cursor
        except psycopg.Error as error:
            raise self._translated(error, connection, writes) from error
        finally:
            if connection:
                self._give_back(connection)

    def close(self) -> None:
        self._pool.close()

    def _make_shares(self) -> None:
        self.readers = threading.Semaphore(_READERS)
        self.writers = threading.Semaphore(_WRITERS)
        self.waiting_writers = threading.Semaphore(_WAITING_WRITERS)

    def _run_on_live_connection(self, sql: str) -> psycopg.Cursor[Any]:
        deadline = None
        while True:
            connection = self._pool.take()
            was_idle = connection is not None
            try:
                connection = connection or self._connect()
                return connection.execute(sql, prepare=False)
            except BaseException as error:
                unreachable = connection is None or connection.closed
                if connection:
                    self._give_back(connection)
                if not unreachable or not isinstance(error, psycopg.Error):
                    raise
                deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
                if time.monotonic() > deadline:
                    message = f"cannot connect to {self._url.shown}: {_cause(error)}."
                    raise StorageError(message) from None
            if not was_idle:
                time.sleep(_RETRY_SECONDS)

    def _connect(self) -> Connection:
        parameters: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS, **self._url.parameters}
        parameters["client_encoding"] = "UTF8"
        # Connecting takes locks in C libraries, which a child would find held for good.
        with this_thread.no_fork:
            connection = psycopg.connect(**parameters, autocommit=True, row_factory=dict_row)
            self._opened.add(connection)
        try:
            encoding = connection.info.parameter_status("server_encoding")
            if encoding != "UTF8":
                raise StorageError(
                    f"the database at {self._url.shown} has the encoding {encoding}, and a "
                    "ledger needs UTF8. Create one with `createdb -E UTF8 -T template0`."
                )
            connection.execute(_SETTINGS)
        except BaseException:
            connection.close()
            raise
        return connection

    def _give_back(self, connection: Connection) -> None:
        if connection not in self._opened:  # the parent's, from a call that it forked in
            return
        try:
            with suppress(psycopg.Error):
                connection.rollback()
        finally:
            if connection.info.transaction_status == TransactionStatus.IDLE:
                self._pool.give_back(connection)
            else:
                connection.close()

    def _translated(
        self, error: psycopg.Error, connection: Connection | None, writes: bool
    ) -> StorageError:
        if writes and isinstance(error, _NO_WRITING):
            return Unwritable(f"cannot write to {self._url.shown}: {_cause(error)}.")
        dropped = connection is not None and connection.closed
        may_pass = dropped or isinstance(error, psycopg.errors.DeadlockDetected)
        kind = ConnectionLost if may_pass else StorageError
        return kind(f"the ledger at {self._url.shown} failed: {_cause(error)}.")


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
