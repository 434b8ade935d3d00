"""Keeps the sessions that were used last in memory, up to a limit of number and of size."""

import threading
from collections import OrderedDict
from typing import Protocol

from foldbook.store import process_fork
from foldbook.store.open_session import OpenSession

_MAX_SESSIONS = 256
_MAX_BYTES = 128 * 2**20  # the session in use stays, whatever its size


class Sized(Protocol):
    @property
    def size(self) -> int: ...


class CacheEntry:
    """A session's place in the cache. Its lock lets one thread at a time use what it holds."""

    __slots__ = ("last_history", "lock", "opened", "size", "was_synced")

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.opened: OpenSession | None = None
        self.last_history: Sized | None = None  # what `sync` was last given
        self.was_synced = False  # comparing histories needs every live message at hand
        self.size = 0


class SessionCache:
    def __init__(self) -> None:
        self._entries: OrderedDict[str, CacheEntry] = OrderedDict()
        self._lock = threading.Lock()
        self._size = 0
        process_fork.reset_in_children(self)

    def __len__(self) -> int:
        return len(self._entries)

    def reset_after_fork(self) -> None:
        """Another thread may have been halfway through changing any cached session."""
        self._lock = threading.Lock()
        self.clear()

    def entry(self, session_id: str) -> CacheEntry:
        with self._lock:
            if session_id not in self._entries:
                self._entries[session_id] = CacheEntry()
            self._entries.move_to_end(session_id)
            return self._entries[session_id]

    def measure(self, session_id: str, entry: CacheEntry) -> None:
        """Notes an entry's size after a use, and makes room. The caller holds the entry's lock."""
        size = entry.opened.size if entry.opened else 0
        if entry.last_history:
            size += entry.last_history.size
        with self._lock:
            if self._entries.get(session_id) is entry:
                self._size += size - entry.size
                entry.size = size
            while len(self._entries) > (1 if self._size > _MAX_BYTES else _MAX_SESSIONS):
                self._size -= self._entries.popitem(last=False)[1].size

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0
