"""Which sessions need which bodies. The events say, since a projection might have drifted."""

from collections.abc import Collection, Iterable, Iterator

from foldbook.domain.errors import DamagedSession, IncompatibleLedger
from foldbook.domain.events import ContentErased
from foldbook.domain.values import Digest, Owner
from foldbook.formats.body import Body
from foldbook.store import bodies, log
from foldbook.store.database import Database
from foldbook.store.open_session import OpenSession


def shown_bodies(opened: OpenSession) -> Iterator[tuple[Owner, Digest]]:
    """Each body that a session can show, at any version, with whose it is."""
    session = opened.session
    for stamped in log.events(opened.db, session.id):
        for owner, digest in stamped.event.bodies():
            if digest:
                yield owner, session.shown_body(owner, digest)


def needed_by(db: Database, session_id: str) -> set[Digest]:
    """Every body that a session may need, even if it is damaged or of a newer release."""
    sql = "SELECT 1 FROM stored_events WHERE originator_id = ? AND topic = ? LIMIT 1"
    if db.rows(sql, [session_id, ContentErased.topic]):  # its events name more than it needs
        try:
            return {digest for _, digest in shown_bodies(OpenSession(db, session_id).advance())}
        except (DamagedSession, IncompatibleLedger):
            pass
    return log.digests(db, session_id)


def unneeded(db: Database, digests: Collection[Digest], session_ids: Iterable[str]) -> set[Digest]:
    remaining = set(digests)
    for session_id in session_ids:
        if remaining & log.digests(db, session_id):
            remaining -= needed_by(db, session_id)
    return remaining


def packs_with(db: Database, wanted: Iterable[Body]) -> set[int]:
    """Scans every pack, because two writers at once can each have stored a copy of a body."""
    raws = [body.raw for body in wanted]
    packs = bodies.packs(db) if raws else ()
    return {pack for pack, data in packs if any(raw in data for raw in raws)}


def destroy(db: Database, digests: Collection[Digest]) -> None:
    packs = packs_with(db, bodies.read(db, list(digests)))
    bodies.delete(db, digests)
    bodies.compact(db, packs)
