"""One connection to SQLite, which keeps the process from forking in the middle of a call."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from foldbook.projections.tables import Row
from foldbook.store.sqlite.files import FileIds
from foldbook.store.sqlite.fork_safety import check_usable, open_connections, this_thread

# SQLite's own waiting backs off to 100 ms, at which a busy writer starves the others.
# So it waits only this long, and we ask again at once.
POLL_SECONDS = 0.002
_PATIENCE_SECONDS = 600

# How SQLite reports a read-only file, a read-only folder, a full disk and a quota.
_NO_WRITING = (
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
)


class Connection:
    def __init__(self, uri: str, *settings: str) -> None:
        """Each setting is a pragma, such as `synchronous = FULL`."""
        check_usable()
        self.has_changes = False  # uncommitted ones
        self.files: FileIds = {}  # those that it has open
        with this_thread.no_fork:
            driver = sqlite3.connect(
                uri, uri=True, timeout=POLL_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._driver: sqlite3.Connection | None = driver
            open_connections.add(self)
        # Damage can turn a blob into text, which must then fail its hash and not the whole query.
        driver.text_factory = partial(str, encoding="utf-8", errors="replace")
        try:
            for setting in settings:
                self.patiently(f"PRAGMA {setting}")
            self._read_header()
        except BaseException:
            self.close()
            raise

    @property
    def closed(self) -> bool:
        return self._driver is None

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with this_thread.no_fork:
            return self._open_driver().execute(sql, parameters).fetchall()

    def patiently(self, sql: str) -> None:
        """Runs a statement as soon as no other connection's lock is in its way."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                self.rows(sql)
            except sqlite3.OperationalError as error:
                if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS / 10)
            else:
                return

    def insert(self, sql: str, row: Sequence[object]) -> int:
        self.begin_changes()
        return self._open_driver().execute(sql, row).lastrowid or 0

    def write_rows(self, sql: str, rows: Iterable[Row]) -> None:
        self.begin_changes()
        self._open_driver().executemany(sql, rows)

    def cursor(self) -> sqlite3.Cursor:
        """The caller holds `this_thread.no_fork` until it has closed the cursor."""
        return self._open_driver().cursor()

    @contextmanager
    def transaction(self, *, writes: bool, wait: bool = True) -> Iterator[None]:
        """Rolls back unless the caller commits. One that writes holds SQLite's writer lock."""
        try:
            self.begin(writes=writes, wait=wait)
            yield
        finally:
            self.end_transaction()

    def begin(self, *, writes: bool, wait: bool = True) -> None:
        if not writes:
            self.rows("BEGIN")
            self._read_header()  # the first read fixes the moment that it sees
        elif wait:
            self.patiently("BEGIN IMMEDIATE")
        else:
            self.rows("BEGIN IMMEDIATE")

    def end_transaction(self) -> None:
        with this_thread.no_fork:
            if self.has_changes:
                self.has_changes = False
                this_thread.no_fork.release()
            if self._driver:
                self._driver.rollback()

    def commit(self) -> None:
        self.patiently("COMMIT")

    def begin_changes(self) -> None:
        """Call it before changing anything. A fork then waits for the transaction to end."""
        if not self.has_changes:
            this_thread.no_fork.acquire()
            self.has_changes = True

    def copy_to(self, target: "Connection") -> None:
        with this_thread.no_fork:
            self._open_driver().backup(target._open_driver())

    def close(self) -> None:
        with this_thread.no_fork:
            if driver := self._detach():
                driver.close()

    def abandon(self) -> None:
        """Makes sure that the connection is neither used nor closed, even when Python exits."""
        import ctypes  # slow to import, and hardly ever needed

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._detach()))

    def _read_header(self) -> None:
        self.patiently("PRAGMA schema_version")

    def _open_driver(self) -> sqlite3.Connection:
        if self._driver is None:
            check_usable()
            raise sqlite3.ProgrammingError("the call began before this process was forked")
        return self._driver

    def _detach(self) -> sqlite3.Connection | None:
        driver, self._driver = self._driver, None
        open_connections.discard(self)
        return driver


def error_code(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_write_refused(error: Exception) -> bool:
    return error_code(error) in _NO_WRITING
