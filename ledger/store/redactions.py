"""The two records of a redaction: an event in each session, and bans that hold for all."""

from collections.abc import Iterable
from typing import Any

from foldbook.dialects.body import Body
from foldbook.dialects.packaging import fingerprint_of
from foldbook.domain.events import BodiesRedacted
from foldbook.domain.values import Digest
from foldbook.store import bodies
from foldbook.store.database import Database

MARK = "[redacted]"


def redaction(swaps: Iterable[tuple[Body, Body]]) -> BodiesRedacted:
    digests, fingerprints = {}, {}
    for old, new in swaps:
        digests[old.digest] = new.digest
        fingerprints[fingerprint_of(old.value())] = fingerprint_of(new.value())
    return BodiesRedacted(digests=digests, fingerprints=fingerprints)


def bans(db: Database, event: BodiesRedacted) -> dict[str, Digest]:
    """The stand-in for each digest and each fingerprint that `event` erases."""
    stored = bodies.read(db, list(set(event.digests.values())))
    stand_ins = {fingerprint_of(body.value()): body.digest for body in stored}
    repackaged = event.fingerprints.items()
    return event.digests | {
        old: stand_ins[n] for old, n in repackaged if n in stand_ins and n != old
    }


def still_redacted(grown: Any, redacted: Any) -> Any:
    """A later form of a message, with every text that was redacted in the earlier one kept so."""
    if isinstance(grown, dict) and isinstance(redacted, dict):
        return {key: still_redacted(inner, redacted.get(key)) for key, inner in grown.items()}
    if isinstance(grown, list) and isinstance(redacted, list):
        return [*map(still_redacted, grown, redacted), *grown[len(redacted) :]]
    return redacted if isinstance(redacted, str) and MARK in redacted else grown
