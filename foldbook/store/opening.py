"""Opens a session at its latest version, reusing a cached copy as far as that is still true."""

from foldbook import projections
from foldbook.domain.errors import DamagedSession, IncompatibleLedger
from foldbook.store import schema
from foldbook.store.errors import ProjectionsIncomplete
from foldbook.store.open_session import OpenSession
from foldbook.store.storage import Storage

# All that a call has to check before it can trust its cache, in one query.
_STATUS = (
    f"SELECT ({schema.STORED_FORMAT}), ({schema.PROJECTION_VERSIONS}), "
    "catalogue.version, head, quarantine.version, problem, "
    "(SELECT max(originator_version) FROM stored_events WHERE originator_id = wanted.session) "
    "FROM (SELECT CAST(? AS TEXT) AS session) AS wanted "
    "LEFT JOIN catalogue USING (session) LEFT JOIN quarantine USING (session)"
)


class Opener:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._versions = [str(schema.FORMAT), projections.versions()]

    def latest(self, session_id: str, cached: OpenSession | None) -> OpenSession | None:
        """None if there is no such session. After an error, `cached` is of no more use."""
        storage = self._storage
        (row,) = storage.db.rows(_STATUS, [session_id])
        *versions, listed, head, damaged_at, problem, logged = row
        if versions != self._versions:
            raise IncompatibleLedger(
                f"another release of Foldbook has rebuilt {storage.location}. Open it again."
            )
        if problem:
            raise DamagedSession(session_id, damaged_at, problem)
        if type(logged or 0) is not int:
            raise DamagedSession(session_id, None, "an event has lost its version")
        if logged and (type(listed) is not int or type(head) is not bytes or logged > listed):
            raise ProjectionsIncomplete(session_id, "its last events")
        if not listed:
            return None
        if cached and cached.head == head and logged == listed:
            return cached
        # A session can be removed and its id used again, so the copy may be of another one.
        if not cached or not storage.log.has_event(session_id, cached.session.version, cached.head):
            cached = OpenSession(storage, session_id)
        if cached.advance(listed).head != head:
            raise DamagedSession(session_id, listed, "its last event is not the one listed")
        return cached
