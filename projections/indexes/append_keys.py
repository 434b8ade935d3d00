"""Which messages each keyed append recorded."""

from foldbook.domain.events import MessagesRecorded, Stamped
from foldbook.domain.ids import Digest
from foldbook.domain.state import State
from foldbook.projections.tables import Projection, Queries, Rows, Table

APPEND_KEYS = Table(
    "append_keys",
    {"session": "TEXT", "digest": "TEXT", "number": "BIGINT", "messages": "BIGINT"},
    key_size=2,
)


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    event = stamped.event
    if isinstance(event, MessagesRecorded) and event.key:
        rows.put(
            APPEND_KEYS, state.id, event.key.digest, event.messages[0].number, event.key.messages
        )


PROJECTION = Projection("append-keys", 1, (APPEND_KEYS,), project)


def numbers(db: Queries, session_id: str, key: Digest) -> range:
    sql = "SELECT number, messages FROM append_keys WHERE session = ? AND digest = ?"
    return next((range(n, n + count) for n, count in db.rows(sql, [session_id, key])), range(0))
