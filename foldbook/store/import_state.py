"""What earlier imports have read, so that the next can pass over it. All of it is disposable.

A file is named by the digest of its path, and nothing here holds conversation text.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foldbook.domain.ids import Digest
from foldbook.store.database import Database

_LOCK = ""  # no session has this id, so it keeps out only other imports
_READ_FILES = (
    "SELECT file, session, imported_files.source, stamp, "
    "catalogue.version IS NOT NULL AND problem IS NULL FROM imported_files "
    "LEFT JOIN catalogue USING (session) LEFT JOIN quarantine USING (session) WHERE file IN"
)
_SET_BOOKMARK = (
    "INSERT INTO bookmarks VALUES (?, ?, ?) "
    "ON CONFLICT (session) DO UPDATE SET file = excluded.file, data = excluded.data"
)


class ReadFile(NamedTuple):
    """One session that a file has given, or with no id, that it has none."""

    file: Digest
    session_id: str
    source: str
    stamp: Digest  # of the file's size and times, as it was before it was read


def create_tables(db: Database) -> None:
    for statement in (
        "imported_files (file TEXT, session TEXT, source TEXT, stamp TEXT, "
        f"PRIMARY KEY (file, session)){db.keyed_table}",
        "bookmarks (session TEXT PRIMARY KEY, file TEXT, data BYTEA NOT NULL)",
    ):
        db.rows(f"CREATE TABLE IF NOT EXISTS {statement}")


class ImportState:
    def __init__(self, db: Database) -> None:
        self._db = db

    def read_files(self, files: Sequence[Digest]) -> dict[Digest, list[ReadFile]]:
        """Leaves out a file if one of its sessions is gone or damaged."""
        found: dict[Digest, list[ReadFile]] = {}
        in_doubt = set()
        with self._db.reading():
            for *row, is_sound in self._db.rows_in(_READ_FILES, files):
                read = ReadFile(*row)
                found.setdefault(read.file, []).append(read)
                if read.session_id and not is_sound:
                    in_doubt.add(read.file)
        return {file: rows for file, rows in found.items() if file not in in_doubt}

    def remember(self, read: Sequence[ReadFile]) -> None:
        """Replaces what is known of those files."""
        files = [(file,) for file in sorted({row.file for row in read})]
        with self._db.writing(_LOCK):
            self._db.write_rows("DELETE FROM imported_files WHERE file = ?", files)
            self._db.write_rows("INSERT INTO imported_files VALUES (?, ?, ?, ?)", set(read))

    def bookmark(self, session_id: str, file: Digest) -> bytes | None:
        """Where the session's last import stopped, if it read that file."""
        sql = "SELECT data FROM bookmarks WHERE session = ? AND file = ?"
        with self._db.reading():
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

    def forget_all(self) -> None:
        with self._db.writing():
            self._db.rows("DELETE FROM bookmarks")
            self._db.rows("DELETE FROM imported_files")
