"""The events of every session, which eventsourcing's recorder stores."""

from collections.abc import Iterable, Iterator, Sequence

from eventsourcing.persistence import StoredEvent

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Digest
from foldbook.domain.positions import runs
from foldbook.formats.body import DIGEST_LENGTH
from foldbook.store import mapper
from foldbook.store.database import Database
from foldbook.store.search_index.segments import Segments

PAGE = 256


class EventLog:
    """Each event that is read is checked against its hash, and that of the one before it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    @property
    def segments(self) -> Segments:
        """The part of the search index that leads from a body to its events."""
        return Segments(self._db, self)

    def stored_events(
        self, session_id: str, after: int = 0, upto: int | None = None, head: bytes = b""
    ) -> Iterator[StoredEvent]:
        """The events above `after`, a page at a time. `head` is the hash at `after`, if known."""
        head = head if after else mapper.NO_HASH
        while upto is None or after < upto:
            page = self._page(session_id, after, upto)
            for stored in page:
                after += 1
                if stored.originator_version != after:
                    raise DamagedSession(session_id, after, "the event is missing")
                mapper.check(stored)
                if head and mapper.previous_of(stored) != head:
                    raise DamagedSession(session_id, after, "the event before it was replaced")
                head = mapper.hash_of(stored)
                yield stored
            if len(page) < PAGE:
                if upto is not None and after < upto:
                    raise DamagedSession(session_id, after + 1, "the event is missing")
                return

    def _page(self, session_id: str, after: int, upto: int | None) -> Sequence[StoredEvent]:
        with self._db.reading():
            return self._db.events.select_events(session_id, gt=after, lte=upto, limit=PAGE)

    def events(
        self, session_id: str, after: int = 0, upto: int | None = None, head: bytes = b""
    ) -> Iterator[Stamped]:
        return map(mapper.decode, self.stored_events(session_id, after, upto, head))

    def event_at(self, session_id: str, version: int) -> Stamped:
        return next(self.events(session_id, version - 1, version))

    def events_at(self, session_id: str, versions: Iterable[int]) -> Iterator[Stamped]:
        for first, last in runs.of(versions):
            yield from self.events(session_id, first - 1, last)

    def states(self, session_id: str) -> Iterator[tuple[int, bytes]]:
        """Each event's version and bytes, unchecked: for finding what mentions a body."""
        sql = (
            "SELECT originator_version, state FROM stored_events "
            "WHERE originator_id = ? AND originator_version > ? ORDER BY originator_version LIMIT ?"
        )
        after, full = 0, True
        while full:
            page = self._db.rows(sql, [session_id, after, 4 * PAGE])
            yield from (
                (v, state if type(state) is bytes else str(state).encode()) for v, state in page
            )
            after, full = page[-1][0] if page else 0, len(page) == 4 * PAGE

    def digests(self, session_id: str) -> set[Digest]:
        """Every body that a session may need, even if it is damaged."""
        strings = (
            text for _, state in self.states(session_id) for text in mapper.strings_in(state)
        )
        return {text for text in strings if len(text) == DIGEST_LENGTH and text.isprintable()}

    def newest_first(self, session_id: str, version: int) -> Iterator[Stamped]:
        for upto in range(version, 0, -PAGE):
            yield from reversed(list(self.events(session_id, max(0, upto - PAGE), upto)))

    def has_event(self, session_id: str, version: int, head: bytes) -> bool:
        found = self._db.events.select_events(session_id, gt=version - 1, lte=version)
        return bool(found) and mapper.hash_of(found[0]) == head

    def has_topic(self, session_id: str, topic: str) -> bool:
        sql = "SELECT 1 FROM stored_events WHERE originator_id = ? AND topic = ? LIMIT 1"
        return bool(self._db.rows(sql, [session_id, topic]))

    def nearest_snapshot(self, session_id: str, after: int, upto: int | None) -> StoredEvent | None:
        with self._db.reading():
            found = self._db.snapshots.select_events(
                session_id, gt=after, lte=upto, desc=True, limit=1
            )
        return found[0] if found else None

    def append(self, events: Sequence[StoredEvent]) -> None:
        self._db.insert_events(events)
        self.segments.note(events)
