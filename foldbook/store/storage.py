"""A ledger's database, as the rest of Foldbook sees it. No SQL gets past this."""

from contextlib import AbstractContextManager
from pathlib import Path

from foldbook.domain.errors import StorageError
from foldbook.projections.tables import Queries, Rows
from foldbook.store.bodies import BodyStore
from foldbook.store.database import Database
from foldbook.store.directory import Directory
from foldbook.store.import_state import ImportState
from foldbook.store.log import EventLog


class Storage:
    """`log`, `bodies` and `sessions` work inside the transaction that this thread has open."""

    def __init__(self, db: Database) -> None:
        self.db = db  # for the store's own modules alone
        self.log = EventLog(db)
        self.bodies = BodyStore(db)
        self.sessions = Directory(db)
        self.imports = ImportState(db)

    @property
    def location(self) -> str:
        """The path or URL, without its password."""
        return self.db.location

    @property
    def address(self) -> str:
        """What opens the ledger again. It may have a password, so it is never shown."""
        return self.db.address

    @property
    def projected(self) -> Queries:
        """For reading the projections' tables."""
        return self.db

    def write_rows(self, rows: Rows) -> None:
        """Writes projections' rows, and empties `rows`."""
        for table, keyed in rows.items():
            self.db.write_rows(table.upsert, keyed.values())
        rows.clear()

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one moment, whatever writers do meanwhile."""
        return self.db.reading()

    def writing(self, *session_ids: str) -> AbstractContextManager[None]:
        """A durable transaction that has these sessions to itself, or else the whole ledger."""
        return self.db.writing(*session_ids)

    def owns(self, path: Path) -> bool:
        """Whether `path` is one of the ledger's own files."""
        return self.db.owns(path)

    def reclaim(self) -> list[str]:
        """Clears deleted text out of the files, once the deletion is committed.

        It gives warnings rather than raise, since a caller who is told of a failure tries again.
        """
        try:
            self.db.reclaim()
        except StorageError as error:
            return [str(error)]
        return []

    def close(self) -> None:
        self.db.close()
