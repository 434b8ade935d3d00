"""Lists sessions from the catalogue, replaying nothing."""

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
from foldbook.formats.text import title_in
from foldbook.projections import catalogue
from foldbook.store.errors import SESSION_FAULTS, CorruptPage
from foldbook.store.repository import Repository
from foldbook.store.storage import Storage


def sessions(repository: Repository) -> list[SessionInfo]:
    """Most recently active first. One that cannot be opened is listed too, with the cause."""
    storage = repository.storage
    faults: dict[str, LedgerError] = {}
    for session_id in storage.sessions.in_doubt():
        try:
            repository.query(session_id, id)  # this also brings its catalogue row up to date
        except UnknownSession:
            continue  # it has just been removed
        except (*SESSION_FAULTS, StorageError) as error:
            faults[session_id] = error
    with storage.reading():
        listings = list(filter(catalogue.is_readable, storage.sessions.listings()))
        spoken = {row.title: row.dialect for row in listings if row.title}
        titles = {}
        with suppress(CorruptPage):  # the list is what one needs to rescue the rest
            for body in storage.bodies.read(list(spoken)):
                titles[body.digest] = title_in(body, _known(spoken[body.digest]))
        disk = storage.sessions.disk_use()
        for session_id in set(storage.sessions.ids()) - {row.session for row in listings}:
            listings += catalogue.bare_listings([(session_id, 0)])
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
            project=row.project,
            model=row.model,
            context_tokens=row.context_tokens,
            complete=bool(row.complete),
            updated=to_datetime(row.updated),
            head=row.head.hex(),
            disk_bytes=disk[row.session],
            damaged=isinstance(faults.get(row.session), DamagedSession | CorruptPage),
            unreadable=str(faults[row.session]) if row.session in faults else None,
        )
        for row in sorted(listings, key=lambda row: (-row.updated, row.session))
    ]


def _known(dialect: str | None) -> dialects.Dialect:
    try:
        return dialects.named(dialect)
    except InvalidInput:  # a newer release's, which must not stop the list
        return dialects.PLAIN


def resolve(storage: Storage, name: str) -> str:
    """The session with this id, or else the only one whose id begins with it."""
    if storage.sessions.exists(name):
        return name
    matches = [session_id for session_id in storage.sessions.ids() if session_id.startswith(name)]
    if len(matches) != 1:
        raise AmbiguousSession(name, matches) if matches else UnknownSession(name)
    return matches[0]
