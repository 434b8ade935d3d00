"""The stored form of an event: its hash, the hash before it, and `[at, actor, reason, event]`."""

from functools import cache
from hashlib import sha256
from typing import Any

from eventsourcing.persistence import StoredEvent
from pydantic import TypeAdapter, ValidationError

from foldbook.domain.errors import DamagedSession, IncompatibleLedger
from foldbook.domain.events import EVENT_TYPES, Event, Stamped
from foldbook.domain.ids import Version

Stored = StoredEvent

HASH_SIZE = 32
NO_HASH = bytes(HASH_SIZE)


def encode(at: int, actor: str, reason: str | None, event: Event) -> bytes:
    return _schema(event.topic).serializer.to_json(
        (at, actor, reason, event), exclude_defaults=True
    )


def seal(session_id: str, version: int, topic: str, previous: bytes, payload: bytes) -> StoredEvent:
    chained = previous + payload
    return StoredEvent(
        session_id, version, topic, _hash(session_id, version, topic, chained) + chained
    )


def hash_of(stored: StoredEvent) -> bytes:
    return stored.state[:HASH_SIZE]


def previous_of(stored: StoredEvent) -> bytes:
    return stored.state[HASH_SIZE : 2 * HASH_SIZE]


def payload_of(stored: StoredEvent) -> bytes:
    return stored.state[2 * HASH_SIZE :]


def time_of(stored: StoredEvent) -> int:
    """The first item of the payload, without the cost of decoding the event."""
    return int(payload_of(stored)[1:].partition(b",")[0])


def check(stored: StoredEvent) -> None:
    session_id, version, state = str(stored.originator_id), stored.originator_version, stored.state
    if not isinstance(state, bytes) or state[:HASH_SIZE] != _hash(
        session_id, version, stored.topic, state[HASH_SIZE:]
    ):
        raise DamagedSession(session_id, version, "the event was altered or moved")


def decode(stored: StoredEvent) -> Stamped:
    """Reads an event that has passed `check`."""
    version = Version(stored.originator_version)
    try:
        at, actor, reason, event = _schema(stored.topic).validator.validate_json(payload_of(stored))
    except (KeyError, ValidationError):
        # Its hash is right, so it is as it was written.
        raise IncompatibleLedger(
            f"session {stored.originator_id} has an event that this release cannot read: "
            f"{stored.topic}, at version {version}. Upgrade Foldbook to open it."
        ) from None
    return Stamped(version, at, actor, reason, event, hash_of(stored), len(stored.state))


def strings_in(state: bytes) -> list[str]:
    """Includes every body's digest that an event has, even if it is damaged or of a newer kind."""
    return state.decode("latin-1").split('"')


def _hash(session_id: str, version: int, topic: str, chained: bytes) -> bytes:
    return sha256(f"{session_id}\0{version}\0{topic}\0".encode() + chained).digest()


@cache
def _schema(topic: str) -> TypeAdapter[Any]:
    event_type: Any = EVENT_TYPES[topic]
    return TypeAdapter(tuple[int, str, str | None, event_type])
