"""Knows a session that `resume` wrote, and in which nothing has been said since."""

from foldbook.domain.ids import Version
from foldbook.projections.catalogue import Listing
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.storage import Storage

_MICROSECONDS_APART = 1000  # as `resume` dates the messages that it writes
_SPARE_MESSAGES = 100  # a record need not become a message


def is_unused_copy(storage: Storage, row: Listing) -> bool:
    """All of it was written in one moment, and its origin is still here."""
    if not (row.source and row.parent) or row.is_sub_agent:
        return False
    try:
        first = storage.log.event_at(row.session, Version(1))
    except SESSION_FAULTS:
        return False
    moment = (row.messages + _SPARE_MESSAGES) * _MICROSECONDS_APART
    return row.updated - first.at <= moment and storage.sessions.exists(row.parent)
