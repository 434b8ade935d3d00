"""Runs a query or a command on one session, each as one transaction."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from foldbook.domain.errors import Refused, StorageError, UnknownSession
from foldbook.store.cache import CacheEntry, SessionCache
from foldbook.store.errors import ConnectionLost, ProjectionsIncomplete
from foldbook.store.open_session import OpenSession
from foldbook.store.opening import Opener
from foldbook.store.replay import Replay
from foldbook.store.storage import Storage
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")

_log = logging.getLogger(__name__)

_ATTEMPTS = 4
_READER_PATIENCE_SECONDS = 0.1


class Repository:
    def __init__(self, storage: Storage, clock: Callable[[], int], actor: str) -> None:
        self.storage = storage
        self.clock = clock
        self.actor = actor
        self.cache = SessionCache()
        self._opener = Opener(storage)

    def query(self, session_id: str, ask: Callable[[OpenSession], T]) -> T:
        def attempt(entry: CacheEntry) -> T:
            with self.storage.reading():
                return ask(self._open(entry, session_id))

        entry = self.cache_entry(session_id)
        if not entry.lock.acquire(timeout=_READER_PATIENCE_SECONDS):
            # Its holder may be a writer that waits for another process, so open a private copy.
            return self._with_retries(session_id, CacheEntry(), attempt)
        try:
            return self._with_retries(session_id, entry, attempt)
        finally:
            entry.lock.release()

    def command(
        self,
        session_id: str,
        act: Callable[[UnitOfWork], T],
        *,
        reason: str | None = None,
        may_start: bool = False,
    ) -> T:
        """Decides under the session's lock, so no writer ever acts on an older state."""
        # If the connection drops during a commit, the next attempt looks for this one's last event.
        in_doubt: list[tuple[int, bytes, T]] = []

        def attempt(entry: CacheEntry) -> T:
            with self.storage.writing(session_id):
                if in_doubt and self.storage.log.has_event(session_id, *in_doubt[0][:2]):
                    return in_doubt[0][2]
                in_doubt.clear()
                opened = self._open(entry, session_id, may_start=may_start)
                work = self.begin(opened, reason)
                entry.opened = None  # it is ahead of the database until the commit
                try:
                    result = act(work)
                    work.finish()
                except Refused:
                    entry.opened = None if work.new_events else opened
                    raise
                finally:
                    work.end()
                if work.new_events:
                    in_doubt.append((opened.session.version, opened.head, result))
            entry.opened = opened
            if work.new_events:
                _log.debug("Session %r is at version %d.", session_id, opened.session.version)
            return result

        entry = self.cache_entry(session_id)
        with entry.lock:
            result = self._with_retries(session_id, entry, attempt)
        if self.storage.bodies.recent.are_due:
            self._pack_recent_bodies(session_id)
        return result

    def _pack_recent_bodies(self, session_id: str) -> None:
        """The command is durable already. If this fails, it is tried when they are next due."""
        self.storage.bodies.recent.are_due = False
        try:
            with self.storage.writing(session_id):
                self.storage.bodies.pack_recent()
        except StorageError as error:
            _log.warning("The recent messages could not be packed, which slows reads: %s", error)

    def load(self, session_id: str) -> OpenSession:
        """A private copy of a session, for a caller that holds a transaction of its own."""
        try:
            return self._open(CacheEntry(), session_id)
        except ProjectionsIncomplete:
            return Replay(self.storage, session_id).run().opened

    def begin(self, opened: OpenSession, reason: str | None) -> UnitOfWork:
        """Work on a session, for a caller that holds a transaction and will call `finish`."""
        return UnitOfWork(opened, self.clock(), self.actor, reason)

    def cache_entry(self, session_id: str) -> CacheEntry:
        if self.storage.db.current.connection is not None:
            raise Refused("the ledger cannot be used from a callback that it is running.")
        return self.cache.entry(session_id)

    def _open(self, entry: CacheEntry, session_id: str, *, may_start: bool = False) -> OpenSession:
        cached, entry.opened = entry.opened, None
        entry.opened = self._opener.latest(session_id, cached)
        if entry.opened is None and not may_start:
            raise UnknownSession(session_id)
        return entry.opened or OpenSession(self.storage, session_id)

    def _with_retries(
        self, session_id: str, entry: CacheEntry, attempt: Callable[[CacheEntry], T]
    ) -> T:
        failures = 0
        try:
            while True:
                try:
                    return attempt(entry)
                except (ProjectionsIncomplete, ConnectionLost) as error:
                    entry.opened = None
                    failures += 1
                    if failures == _ATTEMPTS:
                        raise
                    if isinstance(error, ConnectionLost):
                        _log.info("The connection was lost. Trying session %r again.", session_id)
                        time.sleep(0.05 * failures)
                    else:
                        _log.info("Rebuilding the projections of session %r.", error.session_id)
                        self._rebuild(error.session_id)
        finally:
            if entry.opened:
                entry.opened.trim(keep_messages=entry.was_synced)
            self.cache.measure(session_id, entry)

    def _rebuild(self, session_id: str) -> None:
        with self.storage.writing(session_id):
            Replay(self.storage, session_id).run().write()
