"""Finds events by their topic or by a message, without replaying a session."""

from collections.abc import Collection

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Event, MessagesRecorded, Stamped
from foldbook.projections.indexes import message_index
from foldbook.store.open_session import OpenSession


def versions_of(opened: OpenSession, types: Collection[type[Event]]) -> list[int]:
    """The versions of the events of these types, oldest first."""
    sql = (
        "SELECT originator_version FROM stored_events WHERE originator_id = ? "
        f"AND originator_version <= ? AND topic IN ({', '.join('?' * len(types))}) ORDER BY 1"
    )
    values = [opened.session.id, opened.session.version, *(kind.topic for kind in types)]
    return [version for (version,) in opened.storage.db.rows(sql, values)]


def recording_of(opened: OpenSession, number: int) -> Stamped:
    """The event that recorded a message."""
    storage, session_id = opened.storage, opened.session.id
    low, high = message_index.versions_around(storage.projected, session_id, number, number)
    for stamped in storage.log.events(session_id, low - 1, high):
        event = stamped.event
        if isinstance(event, MessagesRecorded) and event.messages[-1].number >= number:
            return stamped
    raise DamagedSession(session_id, None, f"message {number} is not in its events")
