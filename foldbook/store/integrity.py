"""Checks a whole session against its hashes."""

from collections.abc import Callable

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Digest, Owner
from foldbook.store.errors import CorruptPage
from foldbook.store.replay import Replay
from foldbook.store.storage import Storage

_BODIES_PER_READ = 2048


def check(
    storage: Storage,
    session_id: str,
    visit: Callable[[Stamped], object] = id,
    *,
    accept_loss: bool = False,
) -> Replay:
    """Reads every event and every body. Raises DamagedSession at the first that is not right."""
    replayed = Replay(storage, session_id, accept_loss=accept_loss)
    unchecked: list[tuple[Owner, Digest, int]] = []
    absent: list[tuple[Owner, Digest, int]] = []

    def check_bodies() -> None:
        sound = {body.digest for body in storage.bodies.read(list({d for _, d, _ in unchecked}))}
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


def has_all_its_events(storage: Storage, session_id: str) -> bool:
    """Whether the events are all there, each as it was written."""
    try:
        count = sum(1 for _ in storage.log.stored_events(session_id))
    except (DamagedSession, CorruptPage):
        return False
    return [listing.version for listing in storage.sessions.listings(session_id)] == [count]
