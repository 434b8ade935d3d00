"""What earlier imports have read, so that the next can pass over it, and what people have removed.

A file is named by the digest of its path, and a removed session by that of its id. Nothing here
holds conversation text.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foldbook.domain.ids import Digest
from foldbook.formats.body import digest_of
from foldbook.store.database import Database

_LOCK = ""  # no session has this id, so it keeps out only other imports
_READ_FILES = (
    "SELECT file, session, imported_files.source, stamp, removed_sessions.digest IS NOT NULL, "
    "catalogue.version IS NOT NULL AND problem IS NULL FROM imported_files "
    "LEFT JOIN catalogue USING (session) LEFT JOIN quarantine USING (session) "
    "LEFT JOIN removed_sessions ON removed_sessions.digest = session WHERE file IN"
)
_SET_FOLLOWING = (
    "INSERT INTO followed_files VALUES (?, ?) "
    "ON CONFLICT (session) DO UPDATE SET data = excluded.data"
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
    is_removed: bool = False  # then `session_id` is only the digest of the id


def digest_of_id(session_id: str) -> Digest:
    return digest_of(session_id.encode(errors="surrogatepass"))


def create_tables(db: Database) -> None:
    for statement in (
        "imported_files (file TEXT, session TEXT, source TEXT, stamp TEXT, "
        f"PRIMARY KEY (file, session)){db.keyed_table}",
        "bookmarks (session TEXT PRIMARY KEY, file TEXT, data BYTEA NOT NULL)",
        f"followed_files (session TEXT PRIMARY KEY, data BYTEA NOT NULL){db.keyed_table}",
        f"removed_sessions (digest TEXT PRIMARY KEY){db.keyed_table}",
    ):
        db.rows(f"CREATE TABLE IF NOT EXISTS {statement}")


class ImportState:
    def __init__(self, db: Database) -> None:
        self._db = db

    def read_files(self, files: Sequence[Digest]) -> dict[Digest, list[ReadFile]]:
        """Leaves out a file if one of its sessions is damaged, or is gone and may come back."""
        found: dict[Digest, list[ReadFile]] = {}
        in_doubt = set()
        with self._db.reading():
            for *row, is_sound in self._db.rows_in(_READ_FILES, files):
                read = ReadFile(*row)
                found.setdefault(read.file, []).append(read)
                if read.session_id and not (is_sound or read.is_removed):
                    in_doubt.add(read.file)
        return {file: rows for file, rows in found.items() if file not in in_doubt}

    def remember(self, read: Sequence[ReadFile]) -> None:
        """Replaces what is known of those files."""
        files = [(file,) for file in sorted({row.file for row in read})]
        with self._db.writing(_LOCK):
            self._db.write_rows("DELETE FROM imported_files WHERE file = ?", files)
            rows = {(row.file, row.session_id, row.source, row.stamp) for row in read}
            self._db.write_rows("INSERT INTO imported_files VALUES (?, ?, ?, ?)", rows)

    def is_removed(self, session_id: str) -> bool:
        sql = "SELECT 1 FROM removed_sessions WHERE digest = ?"
        with self._db.reading():
            return bool(self._db.rows(sql, [digest_of_id(session_id)]))

    def note_removed(self, session_ids: Iterable[str]) -> None:
        rows = [(digest_of_id(session_id),) for session_id in session_ids]
        self._db.write_rows("INSERT INTO removed_sessions VALUES (?) ON CONFLICT DO NOTHING", rows)

    def forget_removed(self, session_ids: Iterable[str]) -> None:
        rows = [(digest_of_id(session_id),) for session_id in session_ids]
        self._db.write_rows("DELETE FROM removed_sessions WHERE digest = ?", rows)

    def bookmark(self, session_id: str, file: Digest) -> bytes | None:
        """Where the session's last import stopped, if it read that file."""
        sql = "SELECT data FROM bookmarks WHERE session = ? AND file = ?"
        with self._db.reading():
            return next((data for (data,) in self._db.rows(sql, [session_id, file])), None)

    def set_bookmark(self, session_id: str, file: Digest, data: bytes) -> None:
        """The first line of `data` is for `following`. The rest, if any, is for `bookmark`."""
        following, _, mark = data.partition(b"\n")
        self._db.rows(_SET_FOLLOWING, [session_id, following])
        if mark:
            self._db.rows(_SET_BOOKMARK, [session_id, file, mark])

    def following(self, session_id: str) -> bytes | None:
        """Which files had the session's latest state."""
        sql = "SELECT data FROM followed_files WHERE session = ?"
        with self._db.reading():
            return next((data for (data,) in self._db.rows(sql, [session_id])), None)

    def forget(self, session_ids: Iterable[str]) -> None:
        """The next import reads the files of these sessions in full."""
        rows = [(session_id,) for session_id in session_ids]
        self._db.write_rows("DELETE FROM bookmarks WHERE session = ?", rows)
        self._db.write_rows("DELETE FROM followed_files WHERE session = ?", rows)
        self._db.write_rows(
            "DELETE FROM imported_files WHERE file IN "
            "(SELECT file FROM imported_files WHERE session = ?)",
            rows,
        )

    def forget_all(self) -> None:
        """The next import reads every file in full. What is followed or removed stays so."""
        with self._db.writing():
            self._db.rows("DELETE FROM bookmarks")
            self._db.rows("DELETE FROM imported_files")
