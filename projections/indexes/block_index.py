"""Every block of a session: the version that committed it, and whether it is active."""

from collections.abc import Collection

from foldbook.domain import events
from foldbook.domain.blocks.orphans import is_suspect
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Version
from foldbook.domain.state import State
from foldbook.domain.values import InactiveCause
from foldbook.projections.tables import Queries, Rows, Table

BLOCKS = Table(
    "blocks",
    {
        "session": "TEXT",
        "block": "TEXT",
        "version": "BIGINT",
        "fingerprint": "TEXT",
        "suspect": "INTEGER",
    },
    key_size=2,
    indexes=["CREATE INDEX blocks_by_summary ON blocks (fingerprint)"],
)
# `cause` says why a block is inactive, and is NULL while it is active.
BLOCK_STATES = Table(
    "block_states", {"session": "TEXT", "block": "TEXT", "cause": "TEXT"}, key_size=2
)

_JOINED = "blocks JOIN block_states USING (session, block) WHERE session = ?"

Found = tuple[Version, InactiveCause | None]


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event = stamped.event
    causes: dict[str, InactiveCause | None]
    if isinstance(event, events.BlockCommitted):
        block = event.block
        fingerprint = block.summary.fingerprint if block.summary else None
        rows.put(BLOCKS, state.id, block.id, state.version, fingerprint, int(is_suspect(block)))
        causes = {block.id: None, **dict.fromkeys(block.children, "distilled")}
    elif isinstance(event, events.BlockDeactivated):
        causes = {event.block_id: event.cause, **dict.fromkeys(b.id for b in event.returns)}
    elif isinstance(event, events.BlockReactivated):
        causes = {event.block.id: None, **dict.fromkeys(event.absorbs, "distilled")}
    else:
        return
    for block_id, cause in causes.items():
        rows.put(BLOCK_STATES, state.id, block_id, cause)


def one(db: Queries, session_id: str, block_id: str) -> Found | None:
    found = db.rows(f"SELECT version, cause FROM {_JOINED} AND block = ?", [session_id, block_id])
    return found[0] if found else None


def several(db: Queries, session_id: str, causes: Collection[InactiveCause]) -> list[Found]:
    """All blocks, or those that are inactive for one of `causes`, oldest first."""
    condition = f" AND cause IN ({', '.join('?' * len(causes))})" if causes else ""
    sql = f"SELECT version, cause FROM {_JOINED}{condition} ORDER BY version"
    return db.rows(sql, [session_id, *causes])


def count(db: Queries, session_id: str) -> int:
    return int(db.rows(f"SELECT count(*) FROM {_JOINED}", [session_id])[0][0])


def authors_of(db: Queries, fingerprint: str) -> list[str]:
    """The sessions that have written this summary."""
    sql = "SELECT session FROM blocks WHERE fingerprint = ? AND suspect = 0"
    return sorted(session_id for (session_id,) in db.rows(sql, [fingerprint]))
