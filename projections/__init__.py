"""Tables derived from events. They hold no conversation text, and can always be rebuilt."""

from zlib import crc32

from foldbook.domain.events import EVENT_TYPES, Stamped
from foldbook.domain.state import State
from foldbook.projections import catalogue
from foldbook.projections.indexes import message_index, secrets, snapshots, sweeps
from foldbook.projections.tables import Projection, Rows

PROJECTIONS: list[Projection] = [
    snapshots.PROJECTION,
    message_index.PROJECTION,
    sweeps.PROJECTION,
    secrets.PROJECTION,
    catalogue.PROJECTION,
]


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    """Adds the rows for an event that `state` has just applied, on append and on rebuild alike."""
    snapshots.project(rows, state, stamped)
    message_index.project(rows, state, stamped)
    sweeps.project(rows, state, stamped)
    secrets.project(rows, state, stamped)


def versions() -> str:
    """Differs between two releases if their projections do, or the events that they can read."""
    numbers = " ".join(f"{projection.name}:{projection.version}" for projection in PROJECTIONS)
    return f"{numbers} events:{crc32(' '.join(sorted(EVENT_TYPES)).encode()):x}"
