"""Snapshots of a session's state, so that any version is only a few events away."""

from functools import cache
from hashlib import sha256

from pydantic import TypeAdapter
from zstandard import ZstdCompressor, ZstdError, decompress

from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.state import State
from foldbook.projections.tables import Row, Rows, Table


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

_EVENT_WORK = 4  # replaying an event costs about as much as this many messages in one
_WORK_BETWEEN_SNAPSHOTS = 256


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    """Takes a snapshot whenever the work of a replay passes a multiple of the interval."""
    event, work = stamped.event, _EVENT_WORK
    if isinstance(event, events.MessagesRecorded):
        work += len(event.messages)
    if (state.version * _EVENT_WORK + state.last_number) % _snapshot_interval(state) < work:
        snapshot = stamped.hash + _schema().dump_json(state, exclude_defaults=True)
        packed = ZstdCompressor(level=1, write_checksum=True).compress(snapshot)
        rows.put(SNAPSHOTS, state.id, state.version, "snapshot", packed)


def read_snapshot(packed: bytes) -> tuple[State, bytes]:
    """The state, with the hash of its last event."""
    snapshot = decompress(packed)
    return _schema().validate_json(snapshot[32:]), snapshot[:32]


def _snapshot_interval(state: State) -> int:
    # A large state is saved less often, which keeps disk use linear in the history.
    small_entries = len(state.live) + len(state.insertions) + len(state.current_message_at)
    large_entries = len(state.blocks) + len(state.redactions) + len(state.erasures)
    size = small_entries + 4 * large_entries
    return _WORK_BETWEEN_SNAPSHOTS << (size // _WORK_BETWEEN_SNAPSHOTS).bit_length()


@cache
def _schema() -> TypeAdapter[State]:
    return TypeAdapter(State)
