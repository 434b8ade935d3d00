"""The session catalogue: one row a session, so that listing them replays nothing."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import from_json, to_json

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
        "metadata": "TEXT",
        "is_sub_agent": "INTEGER",
        "position": "BYTEA",
    },
    key_size=1,
    # Every turn rewrites each index of this table, so it has only this one.
    indexes=["CREATE INDEX catalogue_in_order ON catalogue (position)"],
)
# Only the last event's row would stay, so `summarise` fills it once, at the end of a command.
PROJECTION = Projection("catalogue", 4, (CATALOGUE,), project=None)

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
    project: Digest | None = None
    model: str | None = None
    context_tokens: int | None = None  # None if no provider has counted
    log_bytes: int = 0
    metadata: str | None = None  # JSON: each key, and the digest of its value
    is_sub_agent: int = 0
    position: bytes = b""

    @property
    def metadata_digests(self) -> dict[str, Digest]:
        """Empty if the column is damaged."""
        try:
            return {key: str(digest) for key, digest in from_json(self.metadata or "{}").items()}
        except (ValueError, AttributeError):
            return {}


def position(updated: int, session_id: str) -> bytes:
    """Sorts the most recently active first, and then by id, whatever the database's collation."""
    return (2**63 - updated).to_bytes(8) + session_id.encode()


def summarise(rows: Rows, session: SessionAggregate, tokens: int, head: bytes) -> None:
    """`tokens` are those of its live view."""
    profile = session.profile
    is_counted = session.last_request.is_counted
    metadata = {key: session.shown_body("metadata", d) for key, d in profile.metadata.items()}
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
        profile.project and session.shown_body("project", profile.project),
        session.last_request.model,
        context_tokens(session, tokens) if is_counted else None,
        session.log_bytes,
        to_json(metadata).decode() if metadata else None,
        int(profile.is_sub_agent),
        position(session.timing.last_active, session.id),
    )


def listings(db: Queries, session_id: str | None = None) -> list[Listing]:
    query = (CATALOGUE.select, [session_id]) if session_id else (CATALOGUE.select_all, [])
    return [Listing(*row) for row in db.rows(*query)]


def activity_by_project(db: Queries) -> list[tuple[Digest, int, int]]:
    return db.rows(
        "SELECT project, count(*), max(updated) FROM catalogue "
        f"WHERE project IS NOT NULL AND updated BETWEEN 0 AND {_YEAR_9999 - 1} GROUP BY project"
    )


def ahead_of_the_log(db: Queries) -> list[tuple[str, int]]:
    """The sessions that have lost their last events, and the version that each had reached."""
    return db.rows(
        "SELECT session, version FROM catalogue WHERE version > (SELECT "
        "coalesce(max(originator_version), 0) FROM stored_events WHERE originator_id = session)"
    )


def bare_listings(versions: Iterable[tuple[str, int]]) -> list[Listing]:
    """A row that is ahead of a session's events is how a replay knows of their loss."""
    blank = Listing("", 0, b"", 0, 0, 0, None, None, None, None, 0)
    return [
        blank._replace(session=name, version=version, position=position(0, str(name)))
        for name, version in versions
    ]


def is_readable(listing: Listing) -> bool:
    """Checks the columns' types, which SQLite does not enforce."""
    kinds = Listing.__annotations__.values()
    return all(map(isinstance, listing, kinds)) and 0 <= listing.updated < _YEAR_9999
