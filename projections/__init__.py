"""What is derived from events: the values that reads use, and the tables that make them quick.

No table holds conversation text, and every one can be rebuilt.
"""

from zlib import crc32

from foldbook.domain.events import EVENT_TYPES, Stamped
from foldbook.domain.state import State
from foldbook.projections import catalogue, exclusions, live_view, ref_map
from foldbook.projections.indexes import append_keys, compactions, requests, secrets, traits
from foldbook.projections.tables import Projection, Rows, Table

# To be listed here is all that a projection needs to be created, filled, checked and rebuilt.
PROJECTIONS: list[Projection] = [
    live_view.PROJECTION,
    ref_map.PROJECTION,
    exclusions.PROJECTION,
    requests.PROJECTION,
    append_keys.PROJECTION,
    secrets.PROJECTION,
    traits.PROJECTION,
    compactions.PROJECTION,
    catalogue.PROJECTION,
]


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    """Adds the rows for an event that `state` has just applied."""
    for projection in PROJECTIONS:
        if projection.project:
            projection.project(rows, state, stamped)


def tables() -> list[Table]:
    return [table for projection in PROJECTIONS for table in projection.tables]


def versions() -> str:
    """Differs between two releases if their projections do, or the events that they can read."""
    numbers = " ".join(f"{projection.name}:{projection.version}" for projection in PROJECTIONS)
    return f"{numbers} events:{crc32(' '.join(sorted(EVENT_TYPES)).encode()):x}"
