"""The live view: snapshots of the working set, from which any version is a few events away,
and the state of every block."""

from collections.abc import Collection
from functools import cache
from hashlib import sha256

from pydantic import TypeAdapter
from zstandard import ZstdCompressor, ZstdError, decompress

from foldbook.domain import events
from foldbook.domain.blocks.orphans import is_suspect
from foldbook.domain.events import Stamped
from foldbook.domain.state import State
from foldbook.domain.values import BlockState
from foldbook.projections.tables import Projection, Queries, Row, Rows, Table


class _Snapshots(Table):
    small_rows = False

    def meaning(self, row: Row) -> Row:
        # Another release of zstd may pack the same state into other bytes.
        try:
            return *row[:-1], sha256(decompress(row[-1])).digest()
        except (ZstdError, TypeError, MemoryError):
            return row


# The columns are those of eventsourcing's aggregate recorder, which reads them back.
SNAPSHOTS = _Snapshots(
    "snapshots",
    {"originator_id": "TEXT", "originator_version": "BIGINT", "topic": "TEXT", "state": "BYTEA"},
    key_size=2,
)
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
BLOCK_STATES = Table(
    "block_states", {"session": "TEXT", "block": "TEXT", "state": "TEXT"}, key_size=2
)
PROJECTION = Projection("live-view", 2, (SNAPSHOTS, BLOCKS, BLOCK_STATES))

_EVENT_WORK = 4  # replaying an event costs about as much as this many messages in one
_WORK_BETWEEN_SNAPSHOTS = 256


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event, work = stamped.event, _EVENT_WORK
    changed: list[tuple[str, BlockState]] = []
    match event:
        case events.MessagesRecorded():
            work += len(event.messages)
        case events.BlockCommitted(block=block):
            fingerprint = block.summary.fingerprint if block.summary else None
            rows.put(BLOCKS, state.id, block.id, state.version, fingerprint, int(is_suspect(block)))
            changed = [(block.id, "active"), *((child, "distilled") for child in block.children)]
        case events.BlockDeactivated():
            changed = [(event.block_id, event.cause), *((b.id, "active") for b in event.returns)]
        case events.BlockReactivated():
            changed = [(event.block.id, "active"), *((b, "distilled") for b in event.absorbs)]
    for block_id, block_state in changed:
        rows.put(BLOCK_STATES, state.id, block_id, block_state)
    if (state.version * _EVENT_WORK + state.last_number) % _snapshot_interval(state) < work:
        snapshot = stamped.hash + _schema().dump_json(state, exclude_defaults=True)
        packed = ZstdCompressor(level=1, write_checksum=True).compress(snapshot)
        rows.put(SNAPSHOTS, state.id, state.version, "snapshot", packed)


def read_snapshot(packed: bytes) -> tuple[State, bytes]:
    """The state, with the hash of its last event."""
    snapshot = decompress(packed)
    return _schema().validate_json(snapshot[32:]), snapshot[:32]


def block_versions(
    db: Queries, session_id: str, states: Collection[BlockState] = (), block_id: str | None = None
) -> list[tuple[int, BlockState]]:
    """The version that committed each matching block, and its state."""
    sql = "SELECT version, state FROM blocks JOIN block_states USING (session, block)"
    sql += " WHERE session = ?" + (" AND block = ?" if block_id else "")
    sql += f" AND state IN ({', '.join('?' * len(states))})" if states else ""
    return sorted(db.rows(sql, [session_id, *([block_id] if block_id else []), *states]))


def authors_of(db: Queries, fingerprint: str) -> list[str]:
    """The sessions that have written this summary."""
    sql = "SELECT session FROM blocks WHERE fingerprint = ? AND suspect = 0"
    return sorted(session_id for (session_id,) in db.rows(sql, [fingerprint]))


def _snapshot_interval(state: State) -> int:
    # A large working set is saved less often, which keeps disk use linear in the history.
    size = (
        len(state.live)
        + len(state.insertions)
        + len(state.current_message_at)
        + 4 * len(state.blocks)
    )
    size += 4 * (len(state.redactions) + len(state.erasures))
    return _WORK_BETWEEN_SNAPSHOTS << (size // _WORK_BETWEEN_SNAPSHOTS).bit_length()


@cache
def _schema() -> TypeAdapter[State]:
    return TypeAdapter(State)
