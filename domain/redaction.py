"""Redacting a secret from bodies, and erasing the content of one message or block."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.continuity import COMMONPLACE_TOKENS
from foldbook.domain.events import BodiesRedacted, ContentErased, Decision
from foldbook.domain.ids import Digest, Owner
from foldbook.domain.values import Erasure, Message, Secret, owner_of


def redact(
    session: SessionAggregate,
    digests: Mapping[Digest, Digest],
    fingerprints: Mapping[str, str],
    secrets: Iterable[Secret] = (),
) -> Decision[None]:
    """Records the stand-ins, and the secrets, that the session does not know yet."""
    new = {old: stand_in for old, stand_in in digests.items() if old not in session.redactions}
    unknown = tuple(secret for secret in secrets if secret not in session.secrets)
    if new or unknown:
        yield BodiesRedacted(digests=new, fingerprints=dict(fingerprints), secrets=unknown)


def erase(session: SessionAggregate, erasures: Mapping[Owner, Erasure]) -> Decision[None]:
    if new := {o: erasure for o, erasure in erasures.items() if session.erasures.get(o) != erasure}:
        yield ContentErased(erasures=new)


def inherit(
    session: SessionAggregate, parent: SessionAggregate, named: Collection[tuple[Owner, Digest]]
) -> Decision[None]:
    """Gives a fork its parent's redactions, for the bodies that the fork's events name."""
    digests = {d: parent.redactions[d] for _, d in named if d in parent.redactions}
    yield from redact(session, digests, parent.redacted_fingerprints, parent.secrets)
    yield from erase(session, {o: parent.erasures[o] for o, _ in named if o in parent.erasures})


def resent(session: SessionAggregate, recorded: Sequence[Message]) -> list[Message]:
    """Those of some new messages that are an erased one again, in a new place.

    A short message counts only if the erased one has left and a neighbour has come along with it,
    so that erasing one "yes" does not erase every later one.
    """
    numbers = [owner.split()[1] for owner in session.erasures if owner.startswith("message ")]
    erased = [session.message(int(number)) for number in numbers]
    return [
        message
        for message in recorded
        if owner_of(message) not in session.erasures
        and any(_is_resend(session, original, message) for original in erased)
    ]


def _is_resend(session: SessionAggregate, original: Message, message: Message) -> bool:
    if message.fingerprint != original.fingerprint:
        return False
    if message.tokens > COMMONPLACE_TOKENS or (message.host_id or "") == original.host_id:
        return True
    if session.is_live(original):
        return False
    for step in (-1, 1):
        pair = [original.number + step, message.number + step]
        if pair[0] >= 1 and pair[1] <= session.last_number:
            then, now = map(session.message, pair)
            if then.fingerprint == now.fingerprint:
                return True
    return False
