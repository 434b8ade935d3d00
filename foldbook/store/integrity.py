"""Checking a whole session against its hashes, and keeping a damaged one out of service."""

from collections.abc import Callable

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Stamped
from foldbook.domain.values import Digest, Owner
from foldbook.store import bodies
from foldbook.store.database import Database
from foldbook.store.replay import Replayed

_BODIES_PER_READ = 2048


def check(
    db: Database,
    session_id: str,
    visit: Callable[[Stamped], object] = id,
    *,
    accept_loss: bool = False,
) -> Replayed:
    """Reads every event and every body. Raises DamagedSession at the first that is not right."""
    replayed = Replayed(db, session_id, accept_loss=accept_loss)
    unchecked: list[tuple[Owner, Digest, int]] = []
    absent: list[tuple[Owner, Digest, int]] = []

    def check_bodies() -> None:
        sound = {body.digest for body in bodies.read(db, list({d for _, d, _ in unchecked}))}
        absent.extend(entry for entry in unchecked if entry[1] not in sound)
        unchecked.clear()

    for stamped in replayed.events():
        visit(stamped)
        unchecked += [(owner, d, stamped.version) for owner, d in stamped.event.bodies() if d]
        if len(unchecked) > _BODIES_PER_READ:
            check_bodies()
    check_bodies()
    # A body may be gone if it was redacted. Then its stand-in has to be there instead.
    session = replayed.opened.session
    erased = [(o, d, session.version) for o, e in session.erasures.items() for d in e.bodies]
    unchecked += [(o, session.shown_body(o, d), version) for o, d, version in absent + erased]
    absent.clear()
    check_bodies()
    if absent:
        raise DamagedSession(session_id, absent[0][2], "a body is altered or missing")
    return replayed


def quarantine(db: Database, session_id: str, damage: DamagedSession | None) -> None:
    """Keeps a damaged session from being served, or with None lets it be served again."""
    db.rows("DELETE FROM quarantine WHERE session = ?", [session_id])
    if damage:
        row = [session_id, damage.version, damage.problem]
        db.rows("INSERT INTO quarantine VALUES (?, ?, ?)", row)


def quarantined(db: Database) -> set[str]:
    return {session_id for (session_id,) in db.rows("SELECT session FROM quarantine")}
