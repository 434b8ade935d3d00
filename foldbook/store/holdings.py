"""Which sessions need which bodies. The events say, since a projection might have drifted."""

from collections.abc import Collection, Iterable, Iterator

from foldbook.domain.errors import DamagedSession, IncompatibleLedger
from foldbook.domain.events import ContentErased
from foldbook.domain.ids import Digest, Owner
from foldbook.store.open_session import OpenSession
from foldbook.store.storage import Storage


def shown_bodies(opened: OpenSession) -> Iterator[tuple[Owner, Digest]]:
    """Each body that a session can show, at any version, with whose it is."""
    session = opened.session
    for stamped in opened.storage.log.events(session.id):
        for owner, digest in stamped.event.bodies():
            if digest:
                yield owner, session.shown_body(owner, digest)


def needed_by(storage: Storage, session_id: str) -> set[Digest]:
    """Every body that a session may need, even if it is damaged or of a newer release."""
    if storage.log.has_topic(session_id, ContentErased.topic):  # its events name more than it needs
        try:
            return {
                digest for _, digest in shown_bodies(OpenSession(storage, session_id).advance())
            }
        except (DamagedSession, IncompatibleLedger):
            pass
    return storage.log.digests(session_id)


def unneeded(
    storage: Storage, digests: Collection[Digest], session_ids: Iterable[str]
) -> set[Digest]:
    remaining = set(digests)
    for session_id in session_ids:
        if remaining & storage.log.digests(session_id):
            remaining -= needed_by(storage, session_id)
    return remaining
