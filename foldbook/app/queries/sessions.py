"""Lists sessions from the catalogue, replaying nothing."""

from collections import Counter
from contextlib import suppress

from foldbook.app.arguments import to_datetime
from foldbook.app.results import SessionInfo
from foldbook.domain.errors import (
    AmbiguousSession,
    DamagedSession,
    InvalidInput,
    LedgerError,
    StorageError,
    UnknownSession,
)
from foldbook.formats import dialects
from foldbook.formats.message import title_in
from foldbook.projections import catalogue
from foldbook.store import bodies, integrity, log
from foldbook.store.database import SESSION_FAULTS, CorruptPage, Database
from foldbook.store.repository import Repository


def sessions(repository: Repository) -> list[SessionInfo]:
    """Most recently active first. One that cannot be opened is listed too, with the cause."""
    db = repository.db
    faults: dict[str, LedgerError] = {}
    for session_id in unreadable_sessions(db):
        try:
            repository.query(session_id, id)  # this also brings its catalogue row up to date
        except UnknownSession:
            continue  # it has just been removed
        except (*SESSION_FAULTS, StorageError) as error:
            faults[session_id] = error
    with db.reading():
        listings = list(filter(catalogue.is_readable, catalogue.listings(db)))
        spoken = {row.title: row.dialect for row in listings if row.title}
        titles = {
            body.digest: title_in(body, _known(spoken[body.digest]))
            for body in bodies.read(db, list(spoken))
        }
        disk = disk_use(db)
        for session_id in set(log.session_ids(db)) - {row.session for row in listings}:
            listings.append(
                catalogue.Listing(session_id, 0, b"", 0, 0, 0, None, None, None, None, 0)
            )
            faults.setdefault(session_id, DamagedSession(session_id, None, "its listing is lost"))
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
            damaged=isinstance(faults.get(row.session), DamagedSession | CorruptPage),
            unreadable=str(faults[row.session]) if row.session in faults else None,
        )
        for row in sorted(listings, key=lambda row: (-row.updated, row.session))
    ]


def unreadable_sessions(db: Database) -> list[str]:
    """Those that may not open: the quarantined, and any whose events the catalogue has not seen."""
    with db.reading():
        listed = {row.session: row.version for row in catalogue.listings(db)}
        behind = {name for name, version in log.versions(db).items() if listed.get(name) != version}
        return sorted(behind | integrity.quarantined(db))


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
