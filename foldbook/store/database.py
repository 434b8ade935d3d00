"""What the store needs from a database. Everything above this is the same for both."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from eventsourcing.persistence import AggregateRecorder, StoredEvent

from foldbook.domain.errors import Refused, StorageError
from foldbook.projections.tables import Row

_PARAMETERS_PER_QUERY = 500
_ALREADY_OPEN = nullcontext()


class Current(threading.local):
    """The transaction that this thread has open."""

    connection: Any = None
    writes = False


class Database(ABC):
    location: str  # fit to be shown: it has no password
    address: str  # what opens it again, from any folder: it may have a password
    events: AggregateRecorder
    snapshots: AggregateRecorder
    serial_key: str  # the column type of a generated key
    keyed_table: str  # what follows CREATE TABLE for rows that are stored by their key
    unless_locked: str  # what follows a SELECT that passes over the rows of another writer

    def __init__(self) -> None:
        self.current = Current()
        self.closed = False

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one moment, whatever writers do meanwhile."""
        return self._joined(writes=False, session_ids=())

    def writing(self, *session_ids: str) -> AbstractContextManager[None]:
        """A durable transaction that has these sessions to itself, or else the whole ledger."""
        return self._joined(writes=True, session_ids=session_ids)

    def _joined(self, *, writes: bool, session_ids: Sequence[str]) -> AbstractContextManager[None]:
        if self.current.connection is None:
            return self._begun(writes, session_ids)
        if writes and not self.current.writes:
            raise Refused("the ledger cannot be changed from inside one of its own reads.")
        return _ALREADY_OPEN

    @contextmanager
    def _begun(self, writes: bool, session_ids: Sequence[str]) -> Iterator[None]:
        if self.closed:
            raise StorageError(f"the ledger at {self.location} is closed.")
        current = self.current
        with self._transaction(writes, session_ids) as connection:
            try:
                current.connection, current.writes = connection, writes
                yield
            finally:
                current.connection = None

    def reset_after_fork(self) -> None:
        self.current.connection = None  # a callback may have forked inside a transaction

    def insert_events(self, events: Sequence[StoredEvent]) -> None:
        self.events.insert_events(events)

    def owns(self, path: Path) -> bool:
        """Whether `path` is one of the ledger's own files, which nothing else may open."""
        return False

    def rows_in(self, sql: str, values: Sequence[object]) -> Iterator[Row]:
        """The rows of a query that ends in `IN`, for any number of values."""
        for start in range(0, len(values), _PARAMETERS_PER_QUERY):
            batch = values[start : start + _PARAMETERS_PER_QUERY]
            yield from self.rows(f"{sql} ({', '.join('?' * len(batch))})", batch)

    @abstractmethod
    def _transaction(self, writes: bool, session_ids: Sequence[str]) -> AbstractContextManager[Any]:
        """Commits on success, and turns the driver's errors into ours."""

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Runs one statement, with `?` for its parameters."""

    @abstractmethod
    def insert(self, sql: str, row: Sequence[object]) -> int:
        """Adds a row to a table with a generated `id`, and gives that."""

    @abstractmethod
    def write_rows(self, sql: str, rows: Iterable[Row]) -> None: ...

    @abstractmethod
    def table_names(self) -> set[str]: ...

    @abstractmethod
    def create_event_table(self) -> None: ...

    @abstractmethod
    def prepare_empty(self) -> None:
        """Sets what cannot be set inside the transaction that creates a ledger."""

    @abstractmethod
    def read_upgraded_copy(self, upgrade: Callable[[], None]) -> None:
        """For an outdated ledger that cannot be written: reads a private copy from now on."""

    @abstractmethod
    def reclaim(self) -> None:
        """Gives the space of deleted rows back, and leaves no copy of them in the files.

        Its only error is a StorageError that says what is left, and what to do about it.
        """

    @abstractmethod
    def close(self) -> None: ...
