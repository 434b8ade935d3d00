"""The session catalogue: one row a session, so that listing them replays nothing."""

from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.values import Digest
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
    },
    key_size=1,
)
PROJECTION = Projection("catalogue", 2, (CATALOGUE,))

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


def project(rows: Rows, session: SessionAggregate, head: bytes) -> None:
    """Runs once after a series of events, since only the last one's row would stay."""
    profile = session.profile
    rows.put(
        CATALOGUE,
        session.id,
        session.version,
        head,
        session.timing.last_active,
        session.live_count,
        session.tokens,
        profile.dialect,
        profile.title and session.shown_body("title", profile.title),
        profile.source,
        profile.parent,
        int(profile.complete),
    )


def listings(db: Queries, session_id: str | None = None) -> list[Listing]:
    query = (CATALOGUE.select, [session_id]) if session_id else (CATALOGUE.select_all, [])
    return [Listing(*row) for row in db.rows(*query)]


def is_readable(listing: Listing) -> bool:
    """SQLite lets a column hold anything."""
    kinds = Listing.__annotations__.values()
    return all(map(isinstance, listing, kinds)) and 0 <= listing.updated < _YEAR_9999
