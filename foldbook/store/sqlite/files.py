"""The files of a SQLite ledger, seen from outside SQLite.

Nothing here opens one that exists: closing it would drop the locks of the whole process.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from foldbook.domain.errors import NoLedger, StorageError

FileIds = dict[str, tuple[int, int]]  # the device and inode that each path leads to


class Stamp(NamedTuple):
    """Changes when a file does."""

    inode: int
    size: int
    modified: float


class LedgerFiles:
    def __init__(self, path: Path, *, create: bool) -> None:
        try:
            if path.is_dir():
                raise StorageError(f"{path} is a folder, and a ledger is a file.")
            if not path.exists():
                if not create:
                    raise NoLedger(str(path))
                _create_private_file(path)
            self.path = path.resolve()
            self.uri = self.path.as_uri()
            self.opened: FileIds = {str(self.path): _id(self.path.stat())}
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise StorageError(f"cannot open the ledger at {path}: {cause}.") from error
        self.main = str(self.path)
        self.wal = f"{self.path}-wal"  # the write-ahead log: commits that `main` lacks so far
        self.journal = f"{self.path}-journal"  # only if somebody has turned that log off
        self.names = (self.main, self.wal, f"{self.path}-shm")

    def ids(self) -> FileIds:
        """Which files are there now."""
        return {name: _id(stat) for name in self.names if (stat := _stat(name))}

    def check_still_there(self, expected: FileIds) -> int:
        """Also gives the log's size, which saves every commit one more look at the file."""
        wal_size = 0
        for name, file_id in expected.items():
            stat = _stat(name)
            if not stat or _id(stat) != file_id:
                raise StorageError(
                    f"{name} was deleted, moved or replaced while the ledger was open. Close "
                    "the ledger. A -wal file that stays behind belongs to the old file alone."
                )
            if name == self.wal:
                wal_size = stat.st_size
        return wal_size

    def wal_size(self) -> int:
        wal = stamp(self.wal)
        return wal.size if wal else 0

    def is_read_only_and_unused(self) -> bool:
        in_use = _stat(self.wal) or _stat(self.journal)
        return not in_use and not os.access(self.main, os.W_OK)


def stamp(name: str) -> Stamp | None:
    """None for a file that is missing or empty."""
    stat = _stat(name)
    return Stamp(stat.st_ino, stat.st_size, stat.st_mtime) if stat and stat.st_size else None


def _id(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_dev, stat.st_ino


def _stat(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)  # noqa: PTH116  # every turn comes here, and a Path is slower
    except OSError:
        return None


def _create_private_file(path: Path) -> None:
    """SQLite gives its -wal and -shm files the same permissions."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
