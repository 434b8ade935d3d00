"""The two records of a redaction: an event in each session, and bans that hold for all."""

from collections.abc import Iterable

from foldbook.dialects.body import Body
from foldbook.dialects.packaging import fingerprint
from foldbook.domain.events import BodiesRedacted
from foldbook.domain.values import Digest
from foldbook.store import bodies
from foldbook.store.database import Database


def redaction(swaps: Iterable[tuple[Body, Body]]) -> BodiesRedacted:
    digests, fingerprints = {}, {}
    for old, new in swaps:
        digests[old.digest] = new.digest
        if isinstance(message := old.value(), dict):
            fingerprints[fingerprint(message)] = fingerprint(new.value())
    return BodiesRedacted(digests=digests, fingerprints=fingerprints)


def bans(db: Database, event: BodiesRedacted) -> dict[str, Digest]:
    """The stand-in for each digest and each fingerprint that `event` erases."""
    stand_ins = {
        fingerprint(message): body.digest
        for body in bodies.read(db, list(set(event.digests.values())))
        if isinstance(message := body.value(), dict)
    }
    repackaged = event.fingerprints.items()
    return event.digests | {
        old: stand_ins[n] for old, n in repackaged if n in stand_ins and n != old
    }
