"""Leads from any ref, released or not, to its message and to how that was last retired."""

from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Number, Place, Ref
from foldbook.domain.positions import runs
from foldbook.domain.state import State
from foldbook.domain.values import Retirement
from foldbook.projections.tables import Queries, Rows, Table

# The version that recorded every 16th message. Any message is in an event near one of these.
SIGNPOSTS = Table(
    "signposts", {"session": "TEXT", "number": "BIGINT", "version": "BIGINT"}, key_size=2
)
# Most refs equal their message's number, and need no row here.
RENUMBERED = Table(
    "renumbered_refs", {"session": "TEXT", "ref": "BIGINT", "number": "BIGINT"}, key_size=2
)
RETIREMENTS = Table(
    "retirements",
    {
        "session": "TEXT",
        "place": "BIGINT",
        "followed": "BIGINT",
        "cause": "TEXT",
        "version": "BIGINT",
    },
    key_size=2,
)
REPLACEMENTS = Table(
    "replacements",
    {"session": "TEXT", "place": "BIGINT", "number": "BIGINT", "fingerprint": "TEXT"},
    key_size=3,
)
TABLES = (SIGNPOSTS, RENUMBERED, RETIREMENTS, REPLACEMENTS)

_MESSAGES_BETWEEN_SIGNPOSTS = 16


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event = stamped.event
    if isinstance(event, events.MessagesRecorded):
        if state.last_number % _MESSAGES_BETWEEN_SIGNPOSTS < len(event.messages):
            rows.put(SIGNPOSTS, state.id, event.messages[0].number, state.version)
        for message in event.messages:
            if int(message.ref) != message.number:
                rows.put(RENUMBERED, state.id, message.ref, message.number)
            if message.replaces:
                rows.put(REPLACEMENTS, state.id, message.place, message.number, message.fingerprint)
    elif isinstance(event, events.MessagesRetired):
        for place in runs.numbers(event.places):
            followed = event.followed.get(place, place - 1)
            rows.put(RETIREMENTS, state.id, place, followed, event.cause, state.version)


def versions_around(db: Queries, session_id: str, first: int, last: int) -> tuple[int, int | None]:
    """Two versions between which the messages numbered `first` to `last` were recorded."""
    nearest = "SELECT version FROM signposts WHERE session = ? AND number {} LIMIT 1"
    below = nearest.format("<= ? ORDER BY number DESC")
    above = nearest.format("> ? ORDER BY number")
    ((low, high),) = db.rows(f"SELECT ({below}), ({above})", [session_id, first, session_id, last])
    # Without a signpost the search only takes longer, from the log's start or to its end.
    return low if type(low) is int else 1, high - 1 if type(high) is int else None


def renumbered(db: Queries, session_id: str, ref: Ref) -> Number | None:
    sql = "SELECT number FROM renumbered_refs WHERE session = ? AND ref = ?"
    return next((number for (number,) in db.rows(sql, [session_id, ref])), None)


def replacements(db: Queries, session_id: str, place: Place) -> list[tuple[Number, str]]:
    """The last few messages that replaced another at `place`, newest first, with fingerprints."""
    sql = "SELECT number, fingerprint FROM replacements WHERE session = ? AND place = ?"
    return db.rows(f"{sql} ORDER BY number DESC LIMIT 16", [session_id, place])


def retirements(db: Queries, session_id: str, places: runs.Runs) -> dict[Place, Retirement]:
    sql = f"{RETIREMENTS.select} AND place BETWEEN ? AND ?"
    return {
        place: Retirement(*how)
        for first, last in runs.bridged(places)
        for _, place, *how in db.rows(sql, [session_id, first, last])
        if runs.contains(places, place)
    }
