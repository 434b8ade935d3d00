"""The ref map's index: from any ref, released or not, to its message and its last retirement."""

from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.positions import runs
from foldbook.domain.state import State
from foldbook.domain.values import Retirement
from foldbook.projections.tables import Projection, Queries, Rows, Table

# Most refs equal their message's number, and need no row. Signposts are enough to find those.
SIGNPOSTS = Table(
    "signposts", {"session": "TEXT", "number": "BIGINT", "version": "BIGINT"}, key_size=2
)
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
PROJECTION = Projection("ref-map", 1, (SIGNPOSTS, RENUMBERED, RETIREMENTS, REPLACEMENTS))

_MESSAGES_BETWEEN_SIGNPOSTS = 16


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event = stamped.event
    if isinstance(event, events.MessagesRecorded):
        if state.last_number % _MESSAGES_BETWEEN_SIGNPOSTS < len(event.messages):
            rows.put(SIGNPOSTS, state.id, event.messages[0].number, state.version)
        for message in event.messages:
            if message.ref != message.number:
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
    return low if type(low) is int else 1, high - 1 if type(high) is int else None


def renumbered(db: Queries, session_id: str, ref: int) -> int | None:
    sql = "SELECT number FROM renumbered_refs WHERE session = ? AND ref = ?"
    return next((number for (number,) in db.rows(sql, [session_id, ref])), None)


def replacement(db: Queries, session_id: str, place: int, fingerprint: str) -> int | None:
    """The message with these words among the last few that took over `place`."""
    sql = f"{REPLACEMENTS.select} AND place = ? ORDER BY number DESC LIMIT 16"
    return next(
        (n for _, _, n, words in db.rows(sql, [session_id, place]) if words == fingerprint), None
    )


def retirements(db: Queries, session_id: str, places: runs.Runs) -> dict[int, Retirement]:
    sql = f"{RETIREMENTS.select} AND place BETWEEN ? AND ?"
    return {
        place: Retirement(*how)
        for first, last in runs.bridged(places)
        for _, place, *how in db.rows(sql, [session_id, first, last])
        if runs.contains(places, place)
    }
