"""The excluded-block filter: which blocks are swept, and by which event."""

from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.state import State
from foldbook.projections.tables import Projection, Queries, Rows, Table

# An unswept block keeps its row, with `swept` at 0, so that its source can be told.
EXCLUSIONS = Table(
    "exclusions",
    {"session": "TEXT", "block": "TEXT", "swept": "INTEGER", "version": "BIGINT"},
    key_size=2,
)
PROJECTION = Projection("excluded-blocks", 1, (EXCLUSIONS,))


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event = stamped.event
    if isinstance(event, events.OrphansExcluded):
        for finding in event.findings:
            rows.put(EXCLUSIONS, state.id, finding.block, 1, state.version)
    elif isinstance(event, events.OrphansRestored):
        for block_id in event.block_ids:
            rows.put(EXCLUSIONS, state.id, block_id, 0, state.version)


def history(db: Queries, session_id: str) -> dict[str, tuple[bool, int]]:
    """For each block that was ever swept: whether it still is, and the version that decided it."""
    rows = db.rows(EXCLUSIONS.select, [session_id])
    return {block: (bool(swept), version) for _, block, swept, version in sorted(rows)}


def sessions_with_suspects(db: Queries) -> set[str]:
    """The sessions that show a block of uncertain origin. A sweep need not open any other."""
    sql = (
        "SELECT session FROM blocks JOIN block_states USING (session, block) "
        "LEFT JOIN exclusions USING (session, block) "
        "WHERE suspect = 1 AND state = 'active' AND coalesce(swept, 0) = 0"
    )
    return {session_id for (session_id,) in db.rows(sql)}
