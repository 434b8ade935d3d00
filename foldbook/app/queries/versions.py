"""Which version a caller means by a number or a time."""

from bisect import bisect_right
from datetime import datetime

from foldbook.app.arguments import When, to_datetime, to_microseconds
from foldbook.domain import timing
from foldbook.domain.errors import InvalidInput, UnknownVersion
from foldbook.domain.ids import Version
from foldbook.store import mapper
from foldbook.store.open_session import OpenSession


def as_of(opened: OpenSession, when: When | None) -> OpenSession:
    return opened.at(version_for(opened, when))


def version_for(opened: OpenSession, when: When | None) -> Version:
    """None means the latest."""
    session = opened.session
    if when is None:
        return session.version
    if isinstance(when, datetime):
        if version := _version_at(opened, to_microseconds(when)):
            return Version(version)
        start = to_datetime(opened.storage.log.event_at(session.id, 1).at)
        raise UnknownVersion(session.id, f"starts at {start.isoformat()}, after that time")
    if type(when) is not int:
        raise InvalidInput(f"{when!r:.40} is neither a version nor a datetime.")
    if not 1 <= when <= session.version:
        raise UnknownVersion(session.id, f"has versions 1 to {session.version}, not {when}")
    return Version(when)


def version_from(opened: OpenSession, when: When | None) -> Version:
    """The first version of a range that begins at `when`. None means the first of all."""
    if isinstance(when, datetime):
        return Version(1 + _version_at(opened, to_microseconds(when) - 1))
    return Version(1) if when is None else version_for(opened, when)


def _version_at(opened: OpenSession, moment: int) -> int:
    log, session = opened.storage.log, opened.session
    if session.timing.in_order:  # then a few events are enough to find it
        versions = range(1, session.version + 1)
        return bisect_right(versions, moment, key=lambda v: log.event_at(session.id, v).at)
    stored = log.stored_events(session.id, upto=session.version)
    return timing.version_at(map(mapper.time_of, stored), moment)
