"""Runs queries and commands on sessions, and keeps the recently used ones in memory."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol, TypeVar

from foldbook import projections
from foldbook.domain.errors import DamagedSession, IncompatibleLedger, Refused, UnknownSession
from foldbook.store import forking, mapper, schema
from foldbook.store.database import ConnectionLost, Database
from foldbook.store.open_session import OpenSession
from foldbook.store.replay import Replayed
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")

_MAX_SESSIONS = 256
_MAX_BYTES = 128 * 2**20  # the session in use stays, whatever its size
_ATTEMPTS = 4
_READER_PATIENCE_SECONDS = 0.1
_HEAD = (
    f"SELECT ({schema.STORED_FORMAT}), ({schema.PROJECTION_VERSIONS}), "
    "catalogue.version, head, quarantine.version, problem, "
    "(SELECT max(originator_version) FROM stored_events WHERE originator_id = wanted.session) "
    "FROM (SELECT CAST(? AS TEXT) AS session) AS wanted "
    "LEFT JOIN catalogue USING (session) LEFT JOIN quarantine USING (session)"
)


class Memo(Protocol):
    @property
    def size(self) -> int: ...


class Slot:
    """A session's place in the cache. Its lock lets one thread at a time use what it holds."""

    __slots__ = ("lock", "memo", "opened", "size", "synced")

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.opened: OpenSession | None = None
        self.memo: Memo | None = None  # the history that was last synced
        self.synced = False  # comparing histories needs every live message at hand
        self.size = 0


class _ProjectionsBehind(Exception):
    pass


class Repository:
    def __init__(self, db: Database, clock: Callable[[], int], actor: str) -> None:
        self.db = db
        self.clock = clock
        self.actor = actor
        self._versions = [str(schema.FORMAT), projections.versions()]
        self._slots: OrderedDict[str, Slot] = OrderedDict()
        self._slots_lock = threading.Lock()
        self._size = 0
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        """Another thread may have been halfway through changing any cached session."""
        self._slots_lock = threading.Lock()
        self.forget()

    def query(self, session_id: str, ask: Callable[[OpenSession], T]) -> T:
        def attempt(slot: Slot) -> T:
            with self.db.reading():
                return ask(self._current(slot, session_id))

        slot = self.slot(session_id)
        if not slot.lock.acquire(timeout=_READER_PATIENCE_SECONDS):
            # Its holder may be a writer that waits for another process, so load a private copy.
            return self._with_retries(session_id, Slot(), attempt)
        try:
            return self._with_retries(session_id, slot, attempt)
        finally:
            slot.lock.release()

    def command(
        self,
        session_id: str,
        act: Callable[[UnitOfWork], T],
        *,
        reason: str | None = None,
        may_start: bool = False,
    ) -> T:
        """Decides under the session's lock, so no writer ever acts on an older state."""
        in_doubt: list[tuple[int, bytes, T]] = []

        def attempt(slot: Slot) -> T:
            with self.db.writing(session_id):
                if in_doubt and self._has_event(session_id, *in_doubt[0][:2]):
                    return in_doubt[0][2]
                in_doubt.clear()
                opened = self._current(slot, session_id, may_start=may_start)
                work = UnitOfWork(opened, self.clock(), self.actor, reason)
                slot.opened = None  # until the commit has made it true
                try:
                    result = act(work)
                    work.finish()
                except Refused:
                    slot.opened = None if work.new_events else opened
                    raise
                finally:
                    opened.index.write_pending = None
                if work.new_events:
                    in_doubt.append((opened.session.version, opened.head, result))
            slot.opened = opened
            return result

        slot = self.slot(session_id)
        with slot.lock:
            return self._with_retries(session_id, slot, attempt)

    def load(self, session_id: str) -> OpenSession:
        """A private copy of a session, for a caller that holds a transaction of its own."""
        try:
            return self._current(Slot(), session_id)
        except _ProjectionsBehind:
            return Replayed(self.db, session_id).run().opened

    def slot(self, session_id: str) -> Slot:
        if self.db.current.connection is not None:
            raise Refused("the ledger cannot be used from a callback that it is running.")
        with self._slots_lock:
            if session_id not in self._slots:
                self._slots[session_id] = Slot()
            self._slots.move_to_end(session_id)
            return self._slots[session_id]

    def remember(self, session_id: str, slot: Slot, memo: Memo) -> None:
        with slot.lock:
            slot.memo = memo
            self._resize(session_id, slot)

    def forget(self) -> None:
        with self._slots_lock:
            self._slots.clear()
            self._size = 0

    def _with_retries(self, session_id: str, slot: Slot, attempt: Callable[[Slot], T]) -> T:
        failures = 0
        try:
            while True:
                try:
                    return attempt(slot)
                except _ProjectionsBehind:
                    with self.db.writing(session_id):
                        Replayed(self.db, session_id).run().write()
                except ConnectionLost:
                    slot.opened = None  # it may come from a torn read
                    failures += 1
                    if failures == _ATTEMPTS:
                        raise
                    time.sleep(0.05 * failures)
        finally:
            if slot.opened:
                slot.opened.trim(keep_messages=slot.synced)
            self._resize(session_id, slot)

    def _current(self, slot: Slot, session_id: str, *, may_start: bool = False) -> OpenSession:
        (row,) = self.db.rows(_HEAD, [session_id])
        *versions, listed, head, damaged_at, problem, logged = row
        if versions != self._versions:
            raise IncompatibleLedger(
                f"another release of Foldbook has rebuilt {self.db.location}. Open it again."
            )
        if problem:
            raise DamagedSession(session_id, damaged_at, problem)
        if type(logged or 0) is not int:
            raise DamagedSession(session_id, None, "an event has lost its version")
        if logged and (type(listed) is not int or type(head) is not bytes or logged > listed):
            raise _ProjectionsBehind
        if not listed:
            if not may_start:
                raise UnknownSession(session_id)
            return OpenSession(self.db, session_id)
        opened, slot.opened = slot.opened, None
        if not opened or opened.head != head or logged != listed:
            # A session can be removed and its id used again.
            if not opened or not self._has_event(session_id, opened.session.version, opened.head):
                opened = OpenSession(self.db, session_id)
            if opened.advance(listed).head != head:
                raise DamagedSession(session_id, listed, "its last event is not the one listed")
        slot.opened = opened
        return opened

    def _has_event(self, session_id: str, version: int, head: bytes) -> bool:
        found = self.db.events.select_events(session_id, gt=version - 1, lte=version)
        return bool(found) and mapper.hash_of(found[0]) == head

    def _resize(self, session_id: str, slot: Slot) -> None:
        size = sum(held.size for held in (slot.opened, slot.memo) if held)
        with self._slots_lock:
            if self._slots.get(session_id) is slot:
                self._size += size - slot.size
                slot.size = size
            while len(self._slots) > (1 if self._size > _MAX_BYTES else _MAX_SESSIONS):
                self._size -= self._slots.popitem(last=False)[1].size
