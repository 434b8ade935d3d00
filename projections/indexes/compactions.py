"""Which blocks are folds or compactions, so that a list of sessions can count them."""

from foldbook.domain.events import BlockCommitted, Stamped
from foldbook.domain.state import State
from foldbook.projections.tables import Projection, Rows, Table

COMPACTIONS = Table(
    "compactions", {"session": "TEXT", "block": "TEXT", "counts": "INTEGER"}, key_size=2
)
# Why a block is inactive, if it has given its messages back. One that was superseded has not.
UNDONE = ("manual", "edited")
# For the sessions that follow it: a row for each block that `dropped` lists, unless it is undone.
OF_SESSIONS = (
    "SELECT session FROM compactions JOIN block_states USING (session, block) "
    f"WHERE counts = 1 AND coalesce(cause, '') NOT IN {('left-behind', *UNDONE)} AND session IN"
)


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    if isinstance(stamped.event, BlockCommitted):
        block = stamped.event.block  # an import may commit it again, as another kind
        rows.put(COMPACTIONS, state.id, block.id, int(block.is_compaction))


PROJECTION = Projection("compactions", 1, (COMPACTIONS,), project)
