"""Lists sessions from the catalogue, replaying nothing."""

from collections import Counter
from contextlib import suppress

from foldbook import dialects
from foldbook.arguments import to_datetime
from foldbook.dialects.reading import title_in
from foldbook.domain.errors import AmbiguousSession, InvalidInput, UnknownSession
from foldbook.projections import catalogue
from foldbook.results import SessionInfo
from foldbook.store import bodies, integrity, log
from foldbook.store.database import CorruptPage, Database


def sessions(db: Database) -> list[SessionInfo]:
    """Most recently active first."""
    with db.reading():
        rows = catalogue.listings(db)
        listings = list(filter(catalogue.is_readable, rows))
        spoken = {row.title: row.dialect for row in listings if row.title}
        titles = {
            body.digest: title_in(body, _known(spoken[body.digest]))
            for body in bodies.read(db, list(spoken))
        }
        disk, damaged = disk_use(db), integrity.quarantined(db)
    # A session that could not be replayed has no row of its own, and must not vanish.
    damaged |= {str(row.session) for row in set(rows).difference(listings)}
    unlisted = damaged - {row.session for row in listings}
    listings += [catalogue.Listing(s, 0, b"", 0, 0, 0, None, None, None, None, 0) for s in unlisted]
    return [
        SessionInfo(
            id=row.session,
            version=row.version,
            messages=row.messages,
            tokens=row.tokens,
            title=titles.get(row.title or ""),
            dialect=row.dialect,
            source=row.source,
            parent=row.parent,
            complete=bool(row.complete),
            updated=to_datetime(row.updated),
            head=row.head.hex(),
            disk_bytes=disk[row.session],
            damaged=row.session in damaged,
        )
        for row in sorted(listings, key=lambda row: (-row.updated, row.session))
    ]


def _known(dialect: str | None) -> dialects.Dialect:
    try:
        return dialects.named(dialect)
    except InvalidInput:  # a newer release's, which must not stop the list
        return dialects.PLAIN


def disk_use(db: Database) -> Counter[str]:
    """Bytes of events, snapshots and bodies. A shared body counts where it was first stored."""
    totals: Counter[str] = Counter()
    for owner, column, table in (
        ("originator_id", "state", "stored_events"),
        ("originator_id", "state", "snapshots"),
        ("session", "data", "packs"),
    ):
        sql = f"SELECT {owner}, coalesce(sum(length({column})), 0) FROM {table} GROUP BY 1"
        with suppress(CorruptPage):  # the list of sessions is what a rescue starts from
            totals.update(dict(db.rows(sql)))
    return totals


def exists(db: Database, session_id: str) -> bool:
    with db.reading():
        return bool(
            catalogue.listings(db, session_id) or db.events.select_events(session_id, limit=1)
        )


def resolve(db: Database, name: str) -> str:
    """The session with this id, or else the only one whose id begins with it."""
    if exists(db, name):
        return name
    matches = [session_id for session_id in log.session_ids(db) if session_id.startswith(name)]
    if len(matches) != 1:
        raise AmbiguousSession(name, matches) if matches else UnknownSession(name)
    return matches[0]
