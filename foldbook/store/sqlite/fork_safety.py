"""Keeps a forked child from inheriting an open SQLite connection.

A child inherits SQLite's record of the file locks that the process holds, but not the locks. While
one inherited connection is open, even new ones trust that record. Other processes then think that
nobody uses the ledger, and delete the write-ahead log that the child is committing to.

So at a fork:

1. Every other thread is paused between two statements.
2. The parent closes its idle connections.
3. The child closes its copies of those in use, while the parent waits. Closing rolls back, which
   is harmless only if the transaction has changed nothing, so step 1 waits for one that has.
"""

import os
import select
import threading
import time
from contextlib import ExitStack
from typing import Any, Protocol
from weakref import WeakSet

from foldbook.domain.errors import StorageError
from foldbook.store.pool import Pool
from foldbook.store.sqlite.files import FileIds


class OpenConnection(Protocol):
    files: FileIds
    has_changes: bool

    @property
    def closed(self) -> bool: ...

    def close(self) -> None: ...

    def abandon(self) -> None: ...


_PATIENCE_SECONDS = 60.0

open_connections: set[OpenConnection] = set()  # each adds and removes itself

_forking = threading.RLock()  # held throughout a fork, and to add to the two sets below
_thread_locks: "WeakSet[threading.RLock]" = WeakSet()
_pools: WeakSet[Pool[Any]] = WeakSet()


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.no_fork = threading.RLock()  # hold it for every call into SQLite
        with _forking:
            _thread_locks.add(self.no_fork)


this_thread = _ThisThread()


def empty_before_forks(pool: Pool[Any]) -> None:
    with _forking:
        _pools.add(pool)


def check_usable() -> None:
    if _fork.inherited_a_write:
        raise StorageError(
            "this process was forked in the middle of a write to a SQLite ledger, and cannot "
            "safely use one. Fork after the write, or start processes with `spawn`."
        )


class _Fork:
    def __init__(self) -> None:
        self.inherited_a_write = False
        self._paused = False
        self._held = ExitStack()
        self._pipe: tuple[int, int] | None = None  # the child closes it when it is done

    def prepare(self) -> None:
        _forking.acquire()
        self._held.callback(_forking.release)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for lock in list(_thread_locks):
            if not lock.acquire(timeout=max(0, deadline - time.monotonic())):
                return
            self._held.callback(lock.release)
        for pool in list(_pools):
            pool.close_idle()
        if open_connections:
            self._pipe = os.pipe()
        self._paused = True

    def finish_in_parent(self) -> None:
        try:
            if self._pipe:
                reader, writer = self._pipe
                self._held.callback(os.close, reader)
                os.close(writer)
                child = select.poll()
                child.register(reader)
                child.poll(1000 * _PATIENCE_SECONDS)
        finally:
            self._resume()

    def finish_in_child(self) -> None:
        inherited = list(open_connections)
        # Either the wait ran out, or this very thread forked from a callback inside a write.
        if not self._paused or any(connection.has_changes for connection in inherited):
            self.inherited_a_write = True
        for connection in inherited:
            if self.inherited_a_write:
                connection.abandon()
            else:
                connection.close()
        for end in self._pipe or ():
            os.close(end)
        _thread_locks.intersection_update([this_thread.no_fork])
        self._resume()

    def _resume(self) -> None:
        self._paused, self._pipe = False, None
        self._held.pop_all().close()


_fork = _Fork()

if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(
        before=_fork.prepare,
        after_in_parent=_fork.finish_in_parent,
        after_in_child=_fork.finish_in_child,
    )
