"""One command's work on a session: its events, bodies and rows, written in one transaction."""

from typing import TypeVar

from eventsourcing.persistence import StoredEvent

from foldbook import projections
from foldbook.arguments import When
from foldbook.dialects.body import Body
from foldbook.dialects.reading import Parcel, TokenCounter, counted
from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Decision, Event, Stamped
from foldbook.domain.session import Session
from foldbook.domain.values import Digest, Draft
from foldbook.projections import catalogue
from foldbook.projections.tables import Rows
from foldbook.store import bodies, mapper
from foldbook.store.database import Database
from foldbook.store.loaded import Loaded
from foldbook.store.redactions import redaction

T = TypeVar("T")

_SPILL_BYTES = 8 * 2**20


class Work:
    """Set `at`, `actor` or `reason` to stamp the events that follow."""

    def __init__(self, loaded: Loaded, at: int, actor: str, reason: str | None = None) -> None:
        self.loaded = loaded
        self.at = at
        self.actor = actor
        self.reason = reason
        self.first_version = loaded.session.version + 1
        self._events: list[StoredEvent] = []
        self._rows = Rows()
        self._bodies: dict[Digest, Body] = {}
        self._fingerprints: dict[Digest, str] = {}
        self._unwritten_bytes = 0
        self._redacted: list[tuple[Body, Digest]] = []
        self._listed = loaded.session.version
        loaded.archive.write_pending = self._write_events

    @property
    def session(self) -> Session:
        return self.loaded.session

    @property
    def new_events(self) -> int:
        return self.session.version + 1 - self.first_version

    def as_of(self, when: When) -> Session:
        self._write_events()
        return self.loaded.as_of(when)

    def run(self, decision: Decision[T]) -> T:
        try:
            while True:
                self.emit(next(decision))
        except StopIteration as done:
            result: T = done.value
            return result

    def emit(self, event: Event) -> None:
        stamp = (self.at, self.actor, self.reason, event)
        self._append(mapper.encode(*stamp), *stamp)

    def copy(self, stored: StoredEvent) -> None:
        """Appends an event from another log, byte for byte."""
        _, at, actor, reason, event, _ = mapper.decode(stored)
        self._append(mapper.payload_of(stored), at, actor, reason, event)

    def _append(
        self, payload: bytes, at: int, actor: str, reason: str | None, event: Event
    ) -> None:
        loaded, session = self.loaded, self.loaded.session
        version = session.version + 1
        stored = mapper.seal(session.id, version, event.topic, loaded.head, payload)
        stamped = Stamped(version, at, actor, reason, event, mapper.hash_of(stored))
        loaded.apply(stamped)
        self._events.append(stored)
        self._unwritten_bytes += len(stored.state)
        projections.project(self._rows, session, stamped)

    def keep(self, body: Body, fingerprint: str | None = None) -> Digest:
        """With its fingerprint, a body is known for a redacted one in any packaging."""
        if fingerprint:
            self._fingerprints[body.digest] = fingerprint
        self._bodies[body.digest] = body
        self._unwritten_bytes += len(body.raw)
        self.loaded.hold(body)
        return body.digest

    def keep_message(self, parcel: Parcel, counter: TokenCounter | None = None) -> Draft:
        self.keep(parcel.body, parcel.draft.fingerprint)
        return counted(parcel, counter) if counter else parcel.draft

    def keep_text(self, text: str | None) -> Digest | None:
        return self.keep(Body.of(text)) if text else None

    def spill(self) -> None:
        """Lets a long command write as it goes, so that its memory does not follow its input."""
        if self._unwritten_bytes > _SPILL_BYTES:
            self._write_bodies()
            self._write_events()
            self.loaded.forget_bodies()
        self.loaded.archive.shed()

    def finish(self) -> None:
        """Writes what is left. The caller commits."""
        self._write_bodies()
        if self._redacted:
            self._record_redactions()
        if self.session.version != self._listed:
            catalogue.project(self._rows, self.session, self.loaded.head)
            self._listed = self.session.version
            self._write_events()

    def _write_bodies(self) -> None:
        if self._bodies:
            db = self.loaded.db
            stand_ins = bodies.put(db, self.session.id, self._bodies, self._fingerprints)
            self._redacted += [(self._bodies[old], new) for old, new in stand_ins.items()]
            self._bodies, self._fingerprints = {}, {}

    def _write_events(self) -> None:
        if self._events:
            self.loaded.db.insert_events(self._events)
        write_rows(self.loaded.db, self._rows)
        self._events, self._unwritten_bytes = [], 0

    def _record_redactions(self) -> None:
        """The host has sent something that was redacted, so the redaction holds here too."""
        known = self.session.redactions
        pending = {old.digest: (old, new) for old, new in self._redacted if old.digest not in known}
        self._redacted = []
        stand_ins = bodies.get(self.loaded.db, [new for _, new in pending.values()])
        if any(new not in stand_ins for _, new in pending.values()):
            raise DamagedSession(self.session.id, None, "a redacted body is altered or missing")
        if pending:
            self.emit(redaction((old, stand_ins[new]) for old, new in pending.values()))


def write_rows(db: Database, rows: Rows) -> None:
    for table, keyed in rows.items():
        db.write_rows(table.upsert, keyed.values())
    rows.clear()
