"""Which event tells of each request."""

from foldbook.domain.events import RequestSent, Stamped
from foldbook.domain.ids import Version
from foldbook.domain.state import State
from foldbook.projections.tables import Projection, Queries, Rows, Table

REQUESTS = Table("requests", {"session": "TEXT", "n": "BIGINT", "version": "BIGINT"}, key_size=2)


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    if isinstance(stamped.event, RequestSent):
        rows.put(REQUESTS, state.id, stamped.event.n, stamped.version)


PROJECTION = Projection("requests", 1, (REQUESTS,), project)


def versions(db: Queries, session_id: str, upto: int) -> list[Version]:
    """Of the first `upto` requests, in order."""
    sql = "SELECT version FROM requests WHERE session = ? AND n <= ? ORDER BY n"
    return [version for (version,) in db.rows(sql, [session_id, upto])]


def version_of(db: Queries, session_id: str, n: int) -> int | None:
    sql = "SELECT version FROM requests WHERE session = ? AND n = ?"
    return next((version for (version,) in db.rows(sql, [session_id, n])), None)
