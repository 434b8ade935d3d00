"""Keeps what has been redacted from being stored again."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from foldbook.domain import redaction
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import Decision
from foldbook.domain.ids import Digest
from foldbook.domain.values import Erasure, Message, Secret
from foldbook.formats.body import Body
from foldbook.formats.dialects import Dialect
from foldbook.formats.fingerprint import fingerprint_of
from foldbook.formats.scrubbing import blanked, with_ids_of, without
from foldbook.formats.secrets import Watchlist
from foldbook.projections.indexes import secrets
from foldbook.store import bodies
from foldbook.store.storage import Storage

_ANY_REDACTIONS = f"SELECT EXISTS (SELECT 1 FROM secrets), EXISTS ({bodies.BANS})"


class Swap(NamedTuple):
    old: Body
    new: Body


class Screened(NamedTuple):
    swaps: list[Swap]
    secrets: set[Secret]


def screen(
    storage: Storage, arriving: Mapping[Digest, Body], fingerprints: Mapping[Digest, str]
) -> Screened:
    """The stand-ins for those of some new bodies that hold something which was redacted."""
    ((has_secrets, has_bans),) = storage.db.rows(_ANY_REDACTIONS)
    if not has_secrets and not has_bans:
        return Screened([], set())
    watchlist = Watchlist(known_secrets(storage))
    banned = _banned(storage, arriving, fingerprints) if has_bans else {}
    swaps = []
    for digest, body in arriving.items():
        value = body.value()
        clean = with_ids_of(value, banned[digest].value()) if digest in banned else value
        if (clean := without(clean, watchlist.find)) != value:
            swaps.append(Swap(body, Body.of(clean)))
    return Screened(swaps, watchlist.seen)


def fingerprint(storage: Storage) -> Digest:
    """Changes whenever `screen` might give another answer."""
    bans = sorted(storage.db.rows(bodies.BANS))
    return Body.of(repr((sorted(secrets.stored(storage.db)), bans))).digest


def known_secrets(storage: Storage) -> list[Secret]:
    return list(map(_decoded, secrets.stored(storage.db)))


def record(
    session: SessionAggregate, swaps: Iterable[Swap], found: Iterable[Secret]
) -> Decision[None]:
    digests, fingerprints = {}, {}
    for old, new in swaps:
        digests[old.digest] = new.digest
        fingerprints[fingerprint_of(old.value())] = fingerprint_of(new.value())
    return redaction.redact(session, digests, fingerprints, sorted(found, key=lambda s: s.digest))


def blank_form(message: Message, body: Body, dialect: Dialect) -> tuple[Erasure, Body]:
    """What a message becomes when its content is erased."""
    blank = Body.of(blanked(body.value(), dialect))
    erasure = Erasure(
        bodies={message.body or "": blank.digest},
        fingerprint=message.fingerprint,
        blank_fingerprint=fingerprint_of(blank.value()),
    )
    return erasure, blank


def ban_as_format_1_did(storage: Storage, session: SessionAggregate) -> None:
    """Format 1 kept no trace of a secret, so it can be known only by the bodies that held it."""
    stored = storage.bodies.read(list(set(session.redactions.values())))
    stand_ins = {fingerprint_of(body.value()): body.digest for body in stored}
    repackaged = {
        old: stand_ins[new]
        for old, new in session.redacted_fingerprints.items()
        if new in stand_ins and new != old
    }
    storage.bodies.ban(session.redactions | repackaged)


def _banned(
    storage: Storage, arriving: Mapping[Digest, Body], fingerprints: Mapping[Digest, str]
) -> dict[Digest, Body]:
    bans = storage.bodies.stand_ins([*arriving, *fingerprints.values()])
    stand_ins = storage.bodies.get(list(set(bans.values())))
    found = {d: bans.get(d) or bans.get(fingerprints.get(d, "")) for d in arriving}
    return {digest: stand_ins[new] for digest, new in found.items() if new in stand_ins}


_decoded = lru_cache(maxsize=1024)(secrets.decoded)
