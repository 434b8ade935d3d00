"""Checkpoints, which copy commits from SQLite's write-ahead log into the main file.

Before SQLite 3.51.3, a checkpoint can lose commits if it starts just as another connection's
commit resets the log (https://sqlite.org/wal.html#walresetbug). So here one connection holds the
writer lock while a second one checkpoints. SQLite's own ways do not ensure that: automatic
checkpoints take no such lock, and FULL, RESTART and TRUNCATE go on without it if it is busy.
The checkpoint on closing is safe, since it runs only when no other connection is open.
"""

import time

from foldbook.store.sqlite.connection import POLL_SECONDS, Connection
from foldbook.store.sqlite.files import LedgerFiles

# A checkpoint is due when the file is larger. A reset cuts it back to this size and then writes
# over it, which is quicker to make durable than growing a file. Each opening starts with none.
LIMIT_BYTES = 2**20
SETTINGS = ("wal_autocheckpoint = 0", f"journal_size_limit = {LIMIT_BYTES}")

_READER_PATIENCE_SECONDS = 15.0
_LONGEST_PAUSE_SECONDS = 1.0


def checkpoint(lock_holder: Connection, copier: Connection) -> None:
    """Raises at once if another writer is at work, who will checkpoint after its own commit."""
    with lock_holder.transaction(writes=True, wait=False):
        _copy(copier)


def erase(files: LedgerFiles, writer: Connection, copier: Connection) -> bool:
    """Leaves no old page in the log. False if a reader needs them for too long.

    The first commit after a complete checkpoint resets the log, unless somebody is reading it.
    With no size to keep, the reset cuts off everything but that commit.
    """
    writer.rows("PRAGMA journal_size_limit = 0")
    ((page_size,),) = writer.rows("PRAGMA page_size")
    deadline = time.monotonic() + _READER_PATIENCE_SECONDS
    pause = POLL_SECONDS
    while files.wal_size() > 3 * page_size:  # more than the one-page commit below
        if time.monotonic() > deadline:
            return False
        with writer.transaction(writes=True):
            if complete := _copy(copier):
                time.sleep(pause)  # readers of the log finish, and new ones read the main file
        if complete:
            writer.patiently("PRAGMA user_version = 0")  # the smallest commit there is
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        else:
            time.sleep(POLL_SECONDS)
    return True


def _copy(copier: Connection) -> bool:
    """Copies as much as readers allow, and tells whether that was all."""
    ((busy, logged, copied),) = copier.rows("PRAGMA wal_checkpoint(PASSIVE)")
    return bool(not busy and logged == copied)
