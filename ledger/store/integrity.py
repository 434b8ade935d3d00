"""Checking a whole session against its hashes, and keeping a damaged one out of service."""

from collections.abc import Callable

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Stamped
from foldbook.domain.values import Digest
from foldbook.store import bodies
from foldbook.store.database import Database
from foldbook.store.replaying import Replayed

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
    unchecked: dict[Digest, int] = {}
    absent: dict[Digest, int] = {}

    def check_bodies() -> None:
        sound = {body.digest for body in bodies.read(db, list(unchecked))}
        absent.update({d: v for d, v in unchecked.items() if d not in sound and d not in absent})
        unchecked.clear()

    for stamped in replayed.events():
        visit(stamped)
        for digest in filter(None, stamped.event.bodies()):
            unchecked.setdefault(digest, stamped.version)
        if len(unchecked) > _BODIES_PER_READ:
            check_bodies()
    check_bodies()
    for digest, version in absent.items():
        if digest not in replayed.loaded.session.redactions:
            raise DamagedSession(session_id, version, "a body is altered or missing")
    return replayed


def quarantine(db: Database, session_id: str, damage: DamagedSession | None) -> None:
    """Keeps a damaged session from being served, or with None lets it be served again."""
    db.rows("DELETE FROM quarantine WHERE session = ?", [session_id])
    if damage:
        row = [session_id, damage.version, damage.problem]
        db.rows("INSERT INTO quarantine VALUES (?, ?, ?)", row)


def quarantined(db: Database) -> set[str]:
    return {session_id for (session_id,) in db.rows("SELECT session FROM quarantine")}
