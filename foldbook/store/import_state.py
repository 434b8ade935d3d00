"""What earlier imports have read, so that the next can pass over it. All of it is disposable.

A file is named by the digest of its path, and nothing here holds conversation text.
"""

from collections.abc import Iterable

from foldbook.domain.ids import Digest
from foldbook.store.database import Database

_SET_BOOKMARK = (
    "INSERT INTO bookmarks VALUES (?, ?, ?) "
    "ON CONFLICT (session) DO UPDATE SET file = excluded.file, data = excluded.data"
)


def create_tables(db: Database) -> None:
    db.rows(
        "CREATE TABLE IF NOT EXISTS imported_files (file TEXT, session TEXT, stamp TEXT NOT NULL, "
        f"PRIMARY KEY (file, session)){db.keyed_table}"
    )
    db.rows(
        "CREATE TABLE IF NOT EXISTS bookmarks "
        "(session TEXT PRIMARY KEY, file TEXT, data BYTEA NOT NULL)"
    )


class ImportState:
    def __init__(self, db: Database) -> None:
        self._db = db

    def bookmark(self, session_id: str, file: Digest) -> bytes | None:
        """Where the session's last import stopped, if it read that file."""
        sql = "SELECT data FROM bookmarks WHERE session = ? AND file = ?"
        return next((data for (data,) in self._db.rows(sql, [session_id, file])), None)

    def set_bookmark(self, session_id: str, file: Digest, data: bytes) -> None:
        self._db.rows(_SET_BOOKMARK, [session_id, file, data])

    def forget(self, session_ids: Iterable[str]) -> None:
        """The next import reads the files of these sessions in full."""
        rows = [(session_id,) for session_id in session_ids]
        self._db.write_rows("DELETE FROM bookmarks WHERE session = ?", rows)
        self._db.write_rows(
            "DELETE FROM imported_files WHERE file IN "
            "(SELECT file FROM imported_files WHERE session = ?)",
            rows,
        )
