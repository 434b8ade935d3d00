"""Reads a SQLite ledger that cannot be written: it is read-only or corrupt, or its disk is full."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from foldbook.domain.errors import StorageError
from foldbook.store import process_fork
from foldbook.store.errors import ConnectionLost, Unwritable
from foldbook.store.pool import Pool
from foldbook.store.sqlite.connection import Connection, is_write_refused
from foldbook.store.sqlite.files import LedgerFiles, Stamp, stamp

_CLOCK_TICK_SECONDS = 0.02  # two changes closer than this can give a file the same time
_COMMIT_SECONDS = 2.0  # a commit reaches the log some time before readers see it

# SQLite's names for a nameless temporary file, which even a kill cannot leave behind, and memory.
_TEMPORARY_FILE, _MEMORY = "", ":memory:"


@contextmanager
def unlocked_transaction(files: LedgerFiles) -> Iterator[Connection]:
    """Reads without the -shm file, through which a reader tells writers that it is there.

    Somebody with more rights may write meanwhile, so the read fails if the files have changed.
    """
    if stamp(files.journal):
        raise StorageError(f"{files.main} has an unfinished write. Open it where it is writable.")
    main, wal = _stamps(files)
    if main and abs(time.time() - main.modified) < _CLOCK_TICK_SECONDS:
        time.sleep(_CLOCK_TICK_SECONDS)
    try:
        connection = _connect_unlocked(files, has_wal=bool(wal))
        with closing(connection), connection.transaction(writes=False):
            yield connection
    finally:
        # This replaces any other error too, since a torn read can look like damage.
        if stamp(files.main) != main or (wal and stamp(files.wal) != wal):
            raise ConnectionLost(f"{files.main} changed while it was being read. Try again.")


def _connect_unlocked(files: LedgerFiles, *, has_wal: bool) -> Connection:
    read_only = f"{files.uri}?mode=ro"
    if not has_wal:
        return Connection(f"{read_only}&immutable=1")  # reads the main file alone
    # Both of these index the log in memory. The first needs a -shm file, if only an empty one.
    # The second may try to delete the log on closing, so it is only for where that cannot work.
    if os.access(files.path.parent, os.W_OK):
        return Connection(f"{read_only}&readonly_shm=1")
    return Connection(f"{read_only}&vfs=unix-none", "locking_mode = EXCLUSIVE")


class UpgradedCopy:
    """A private copy of an outdated ledger, which is made again whenever the ledger changes."""

    def __init__(
        self,
        files: LedgerFiles,
        read_original: Callable[[], AbstractContextManager[Connection]],
        copy_rows: Callable[[Connection, Connection], None],
        upgrade: Callable[[Connection], None],
        pool: Pool[Connection],
    ) -> None:
        self._files = files
        self._read_original = read_original
        self._copy_rows = copy_rows  # from the original, into an empty copy
        self._upgrade = upgrade
        self._pool = pool  # holds the copy, which lasts as long as its one connection
        self._copied: tuple[Stamp | None, Stamp | None] | None = None
        self.reset_after_fork()
        process_fork.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._one_reader = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._one_reader:
            if self._copied != _stamps(self._files):
                self._pool.close_idle()
            copy = self._pool.take() or self._new_copy()
            try:
                with copy.transaction(writes=False):
                    yield copy
            finally:
                if not copy.closed:
                    self._pool.give_back(copy)

    def _new_copy(self) -> Connection:
        main, wal = _stamps(self._files)
        commit_may_be_running = wal and abs(time.time() - wal.modified) < _COMMIT_SECONDS
        self._copied = None if commit_may_be_running else (main, wal)
        try:
            return self._copy_in(_TEMPORARY_FILE)
        except (sqlite3.Error, Unwritable) as error:
            if isinstance(error, sqlite3.Error) and not is_write_refused(error):
                raise
            return self._copy_in(_MEMORY)  # the temporary folder has no room either

    def _copy_in(self, place: str) -> Connection:
        copy = Connection(place)
        try:
            with self._read_original() as original:
                self._copy_rows(original, copy)
            with copy.transaction(writes=True):
                self._upgrade(copy)
                copy.commit()
        except BaseException:
            copy.close()
            raise
        return copy


def _stamps(files: LedgerFiles) -> tuple[Stamp | None, Stamp | None]:
    return stamp(files.main), stamp(files.wal)
