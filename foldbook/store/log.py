"""Reading a session's events, each checked against its hash and the one before it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from eventsourcing.persistence import StoredEvent

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Stamped
from foldbook.domain.positions import runs
from foldbook.domain.values import Digest
from foldbook.formats.body import DIGEST_LENGTH
from foldbook.store import mapper
from foldbook.store.database import CorruptPage, Database

_PAGE = 256


def stored_events(
    db: Database, session_id: str, after: int = 0, upto: int | None = None, head: bytes = b""
) -> Iterator[StoredEvent]:
    """The events above `after`, a page at a time. `head` is the hash at `after`, if known."""
    head = head if after else mapper.NO_HASH
    while upto is None or after < upto:
        with db.reading():
            page = db.events.select_events(session_id, gt=after, lte=upto, limit=_PAGE)
        for stored in page:
            after += 1
            if stored.originator_version != after:
                raise DamagedSession(session_id, after, "the event is missing")
            mapper.check(stored)
            if head and mapper.previous_of(stored) != head:
                raise DamagedSession(session_id, after, "the event before it was replaced")
            head = mapper.hash_of(stored)
            yield stored
        if len(page) < _PAGE:
            if upto is not None and after < upto:
                raise DamagedSession(session_id, after + 1, "the event is missing")
            return


def events(
    db: Database, session_id: str, after: int = 0, upto: int | None = None, head: bytes = b""
) -> Iterator[Stamped]:
    return map(mapper.decode, stored_events(db, session_id, after, upto, head))


def event_at(db: Database, session_id: str, version: int) -> Stamped:
    return next(events(db, session_id, version - 1, version))


def events_at(db: Database, session_id: str, versions: Iterable[int]) -> Iterator[Stamped]:
    for first, last in runs.of(versions):
        yield from events(db, session_id, first - 1, last)


def states(db: Database, session_id: str) -> Iterator[tuple[int, bytes]]:
    """Each event's version and bytes, unchecked: for finding what mentions a body."""
    sql = (
        "SELECT originator_version, state FROM stored_events "
        "WHERE originator_id = ? AND originator_version > ? ORDER BY originator_version LIMIT ?"
    )
    after, full = 0, True
    while full:
        page = db.rows(sql, [session_id, after, 4 * _PAGE])
        yield from (
            (v, state if type(state) is bytes else str(state).encode()) for v, state in page
        )
        after, full = page[-1][0] if page else 0, len(page) == 4 * _PAGE


def digests(db: Database, session_id: str) -> set[Digest]:
    """Every body that a session may need, even if it is damaged."""
    strings = (text for _, state in states(db, session_id) for text in mapper.strings_in(state))
    return {text for text in strings if len(text) == DIGEST_LENGTH and text.isprintable()}


def is_sound(db: Database, session_id: str) -> bool:
    """Whether the events are all there, each as it was written."""
    listed = db.rows("SELECT version FROM catalogue WHERE session = ?", [session_id])
    try:
        count = sum(1 for _ in stored_events(db, session_id))
    except (DamagedSession, CorruptPage):
        return False
    return listed == [(count,)]


def newest_first(db: Database, session_id: str, version: int) -> Iterator[Stamped]:
    for upto in range(version, 0, -_PAGE):
        yield from reversed(list(events(db, session_id, max(0, upto - _PAGE), upto)))


def session_ids(db: Database) -> list[str]:
    """Every session that has events or a catalogue row, so that no kind of damage hides one."""
    return sorted(versions(db))


def versions(db: Database) -> dict[str, int | None]:
    """The version of each session's last event, or None if it has none that can be found."""
    # Hops along the primary key, where GROUP BY would read every event.
    sql = (
        "WITH RECURSIVE ids (id) AS (SELECT min(originator_id) FROM stored_events UNION ALL "
        "SELECT (SELECT min(originator_id) FROM stored_events WHERE originator_id > id) "
        "FROM ids WHERE id IS NOT NULL) "
        "SELECT id, (SELECT max(originator_version) FROM stored_events WHERE originator_id = id) "
        "FROM ids"
    )
    with db.reading():
        found = dict.fromkeys(name for (name,) in db.rows("SELECT session FROM catalogue"))
        with suppress(CorruptPage):
            found.update(db.rows(sql))
    return {name: version for name, version in found.items() if type(name) is str}
