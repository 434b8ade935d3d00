"""Which blocks are swept, and by which event."""

from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Version
from foldbook.domain.state import State
from foldbook.projections.tables import Queries, Rows, Table

# An unswept block keeps its row, with `swept` at 0, so that an import does not sweep it again.
EXCLUSIONS = Table(
    "exclusions",
    {"session": "TEXT", "block": "TEXT", "swept": "INTEGER", "version": "BIGINT"},
    key_size=2,
)


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event = stamped.event
    if isinstance(event, events.OrphansExcluded):
        for finding in event.findings:
            rows.put(EXCLUSIONS, state.id, finding.block, 1, state.version)
    elif isinstance(event, events.OrphansRestored):
        for block_id in event.block_ids:
            rows.put(EXCLUSIONS, state.id, block_id, 0, state.version)


def last_sweeps(db: Queries, session_id: str) -> dict[str, Version]:
    """For each block that was ever swept, the event that last swept or restored it."""
    rows = db.rows(EXCLUSIONS.select, [session_id])
    return {block: version for _, block, _, version in sorted(rows)}


def sessions_with_suspects(db: Queries) -> set[str]:
    """The sessions that show a block of uncertain origin. A sweep need not open any other."""
    sql = (
        "SELECT session FROM blocks JOIN block_states USING (session, block) "
        "LEFT JOIN exclusions USING (session, block) "
        "WHERE suspect = 1 AND cause IS NULL AND coalesce(swept, 0) = 0"
    )
    return {session_id for (session_id,) in db.rows(sql)}
