"""Reads some tables of another program's SQLite database, and leaves its folder as it is.

The file is never copied, since its other tables may hold credentials. Nor is `mode=ro` enough:
in WAL mode it creates the -wal and -shm files, and writes to the second.
"""

import os
import sqlite3
import struct
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, TypeVar

from foldbook.domain.errors import InvalidInput

T = TypeVar("T")

SQLITE_MAGIC = b"SQLite format 3"

_ATTEMPTS = 5
_WAL_MAGIC = {0x377F0682: "<II", 0x377F0683: ">II"}  # with the byte order of its checksums
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


class ReadOnlyDatabase:
    def __init__(self, path: Path, tables: Collection[str] = ()) -> None:
        """SQLite refuses to read any table but `tables`, even by way of a view."""
        self._path = path.resolve()
        self._wal, self._shm = Path(f"{self._path}-wal"), Path(f"{self._path}-shm")
        self._allowed = {"sqlite_master", *tables}
        self._connection: sqlite3.Connection | None = None
        self._opened_at: object = None
        self._takes_locks = False

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def table_names(self) -> set[str]:
        sql = "SELECT name FROM sqlite_master WHERE type = 'table'"
        return self.read(lambda connection: {name for (name,) in connection.execute(sql)})

    def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """Runs `query` on one state of the database. It is run again if that state did not last."""
        cause = "it kept changing"
        for _ in range(_ATTEMPTS):
            try:
                connection = self._connect()
                connection.execute("BEGIN")
                result = query(connection)
                connection.rollback()
                if self._takes_locks or self._state() == self._opened_at:
                    return result
            except (sqlite3.Error, OSError) as error:
                cause = str(error)
            self.close()
        raise InvalidInput(f"it cannot be read ({cause})")

    def _state(self) -> object:
        present = (path.stat() for path in (self._path, self._wal, self._shm) if path.exists())
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in present]

    def _connect(self) -> sqlite3.Connection:
        state = self._state()
        if self._connection and state == self._opened_at:
            return self._connection
        self.close()
        self._opened_at = state
        self._takes_locks = self._wal.exists() and self._shm.exists()
        if self._takes_locks:  # its program is running, or was killed
            connection = self._open("readonly_shm=1")
        elif self._wal.exists() and _has_a_commit(self._wal):
            # As in a backup. In this mode SQLite indexes the log in memory, and needs no -shm.
            # On closing, it would delete a log with nothing in it. One with a commit it fails to
            # merge into the read-only file, and leaves alone.
            connection = self._open(f"vfs={_NO_LOCKS}")
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        else:
            connection = self._open("immutable=1")
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.set_authorizer(self._authorise)
        return connection

    def _open(self, option: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode=ro&{option}"
        self._connection = sqlite3.connect(uri, uri=True, isolation_level=None)
        return self._connection

    def _authorise(self, action: int, table: str | None, *_: str | None) -> int:
        is_refused = action == sqlite3.SQLITE_READ and table not in self._allowed
        return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK


def _has_a_commit(wal: Path) -> bool:
    """Whether a write-ahead log starts with an intact transaction (sqlite.org/fileformat.html)."""
    with wal.open("rb") as log:
        header = log.read(32).ljust(32, b"\0")
        magic, _, page_size = struct.unpack_from(">III", header)
        if magic not in _WAL_MAGIC or page_size not in (2**n for n in range(9, 17)):
            return False
        checksum = _checksum(header[:24], _WAL_MAGIC[magic], (0, 0))
        if checksum != struct.unpack(">II", header[24:]):
            return False
        return _reaches_a_commit(log, page_size, header[16:24], _WAL_MAGIC[magic], checksum)


def _reaches_a_commit(
    log: IO[bytes], page_size: int, salt: bytes, order: str, checksum: tuple[int, int]
) -> bool:
    while len(frame := log.read(24 + page_size)) == 24 + page_size:
        checksum = _checksum(frame[:8] + frame[24:], order, checksum)
        if frame[8:16] != salt or checksum != struct.unpack(">II", frame[16:24]):
            return False
        if any(frame[4:8]):  # the size of the database, which only a commit states
            return True
    return False


def _checksum(data: bytes, order: str, start: tuple[int, int]) -> tuple[int, int]:
    first, second = start
    for even, odd in struct.iter_unpack(order, data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second
