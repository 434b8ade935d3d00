"""The session catalogue: one row a session, so that listing them replays nothing."""

from collections.abc import Iterable
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Digest
from foldbook.domain.requests import context_tokens
from foldbook.projections.tables import Projection, Queries, Rows, Table

CATALOGUE = Table(
    "catalogue",
    {
        "session": "TEXT",
        "version": "BIGINT",
        "head": "BYTEA",
        "updated": "BIGINT",
        "messages": "BIGINT",
        "tokens": "BIGINT",
        "dialect": "TEXT",
        "title": "TEXT",
        "source": "TEXT",
        "parent": "TEXT",
        "complete": "INTEGER",
        "project": "TEXT",
        "model": "TEXT",
        "context_tokens": "BIGINT",
        "log_bytes": "BIGINT",
    },
    key_size=1,
)
# Only the last event's row would stay, so `summarise` fills it once, at the end of a command.
PROJECTION = Projection("catalogue", 3, (CATALOGUE,), project=None)

_YEAR_9999 = 253_370_764_800_000_000


class Listing(NamedTuple):
    session: str
    version: int
    head: bytes
    updated: int
    messages: int
    tokens: int
    dialect: str | None
    title: Digest | None
    source: str | None
    parent: str | None
    complete: int
    project: str | None = None
    model: str | None = None
    context_tokens: int | None = None  # None if no provider has counted
    log_bytes: int = 0


def summarise(rows: Rows, session: SessionAggregate, tokens: int, head: bytes) -> None:
    """`tokens` are those of its live view."""
    profile = session.profile
    is_counted = session.last_request.unestimated_tokens is not None
    rows.put(
        CATALOGUE,
        session.id,
        session.version,
        head,
        session.timing.last_active,
        session.live_count,
        tokens,
        profile.dialect,
        profile.title and session.shown_body("title", profile.title),
        profile.source,
        profile.parent,
        int(profile.complete),
        profile.project,
        session.last_request.model,
        context_tokens(session, tokens) if is_counted else None,
        session.log_bytes,
    )


def listings(db: Queries, session_id: str | None = None) -> list[Listing]:
    query = (CATALOGUE.select, [session_id]) if session_id else (CATALOGUE.select_all, [])
    return [Listing(*row) for row in db.rows(*query)]


def ahead_of_the_log(db: Queries) -> list[tuple[str, int]]:
    """The sessions that have lost their last events, and the version that each had reached."""
    return db.rows(
        "SELECT session, version FROM catalogue WHERE version > (SELECT "
        "coalesce(max(originator_version), 0) FROM stored_events WHERE originator_id = session)"
    )


def bare_listings(versions: Iterable[tuple[str, int]]) -> list[Listing]:
    """A row that is ahead of a session's events is how a replay knows of their loss."""
    return [Listing(*pair, b"", 0, 0, 0, None, None, None, None, 0) for pair in versions]


def is_readable(listing: Listing) -> bool:
    """Checks the columns' types, which SQLite does not enforce."""
    kinds = Listing.__annotations__.values()
    return all(map(isinstance, listing, kinds)) and 0 <= listing.updated < _YEAR_9999
