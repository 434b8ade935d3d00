"""Lists sessions from the catalogue, replaying nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from foldbook.app.arguments import (
    check_count,
    checked,
    checked_id,
    checked_name,
    to_datetime,
    to_microseconds,
)
from foldbook.app.metadata import Changes, value_in
from foldbook.app.queries import folders
from foldbook.app.queries.folders import Folder, UnknownProject
from foldbook.app.queries.unused_copies import is_unused_copy
from foldbook.app.results import ProjectInfo, SessionInfo
from foldbook.domain.errors import (
    AmbiguousSession,
    DamagedSession,
    InvalidInput,
    LedgerError,
    StorageError,
    UnknownSession,
)
from foldbook.domain.ids import Digest
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.text import title_in
from foldbook.projections import catalogue
from foldbook.projections.catalogue import Listing
from foldbook.projections.indexes import traits
from foldbook.projections.indexes.traits import Condition
from foldbook.store import paging
from foldbook.store.errors import SESSION_FAULTS, CorruptPage
from foldbook.store.repository import Repository
from foldbook.store.storage import Storage

Faults = dict[str, LedgerError]


def every_session(repository: Repository) -> list[SessionInfo]:
    """Most recently active first. One that cannot be opened is listed too, with the cause."""
    storage = repository.storage
    faults = _faults_of(repository, storage.sessions.in_doubt())
    with storage.reading():
        listings = list(filter(catalogue.is_readable, storage.sessions.listings()))
        for session_id in set(storage.sessions.ids()) - {row.session for row in listings}:
            listings += catalogue.bare_listings([(session_id, 0)])
            faults.setdefault(session_id, DamagedSession(session_id, None, "its listing is lost"))
        listings.sort(key=lambda row: (-row.updated, row.session))
        return _described(storage, listings, faults, storage.sessions.disk_use())


def page(
    repository: Repository,
    *,
    project: Folder | None,
    source: str | None,
    since: datetime | None,
    metadata: Changes,
    limit: int | None,
    after: SessionInfo | str | None,
) -> list[SessionInfo]:
    """Some of that list, found by indexes. Only the sessions on the page are checked."""
    check_count("limit", limit, optional=True)
    storage = repository.storage
    end = paging.END if since is None else catalogue.position(to_microseconds(since) - 1, "")
    faults: Faults = {}
    opened: set[str] = set()
    while True:
        with storage.reading():
            conditions = _conditions(storage, project, source, metadata)
            found = storage.sessions.matching(conditions, _position_of(storage, after), end)
            listings = list(islice(found, limit and min(limit, 2**31)))
            names = [row.session for row in listings if row.session not in opened]
            if not (in_doubt := storage.sessions.in_doubt_among(names)):
                return _described(storage, listings, faults, None)
        faults |= _faults_of(repository, in_doubt)  # which may move them, so look again
        opened.update(in_doubt)


def projects(storage: Storage) -> list[ProjectInfo]:
    with storage.reading():
        activity = storage.sessions.activity_by_project()
        paths = folders.paths_of(storage, [digest for digest, _, _ in activity])
    ordered = sorted((-at, paths[d], count) for d, count, at in activity if d in paths)
    return [ProjectInfo(path, count, to_datetime(-minus_at)) for minus_at, path, count in ordered]


def latest(storage: Storage, folder: Folder | None) -> str:
    """A sub-agent's session, or an unused copy, counts only in a project that has no other."""
    given = folders.checked_folder("." if folder is None else folder)
    with storage.reading():
        for digests in folders.projects_around(storage, given):
            newest = None
            for row in storage.sessions.matching([Condition(traits.PROJECT, digests)]):
                if not (row.is_sub_agent or is_unused_copy(storage, row)):
                    return row.session
                newest = newest or row.session
            if newest:
                return newest
    raise UnknownProject(folders.absolute(given))


def _conditions(
    storage: Storage, project: Folder | None, source: str | None, metadata: Changes
) -> list[Condition]:
    conditions = [
        Condition(traits.of_metadata(key), {body.digest if body else None})
        for key, body in metadata.items()
    ]
    if project is not None:
        within = folders.projects_within(storage, folders.checked_folder(project))
        conditions.append(Condition(traits.PROJECT, within))
    if source is not None:
        conditions.append(Condition(traits.SOURCE, {checked_name("a source", source)}))
    return conditions


def _position_of(storage: Storage, after: SessionInfo | str | None) -> bytes:
    if after is None:
        return paging.START
    if isinstance(after, SessionInfo):  # where it stood then, whatever has become of it since
        return catalogue.position(to_microseconds(after.updated), after.id)
    session_id = checked_id(checked("after", after, str, "a SessionInfo or an id"))
    for row in filter(catalogue.is_readable, storage.sessions.listings(session_id)):
        return row.position
    raise UnknownSession(session_id)


def _faults_of(repository: Repository, session_ids: Iterable[str]) -> Faults:
    faults: Faults = {}
    for session_id in session_ids:
        try:
            repository.query(session_id, id)  # this also brings its catalogue row up to date
        except UnknownSession:
            continue  # it has just been removed
        except (*SESSION_FAULTS, StorageError) as error:
            faults[session_id] = error
    return faults


def _described(
    storage: Storage, listings: Sequence[Listing], faults: Faults, disk: Counter[str] | None
) -> list[SessionInfo]:
    named = {d for row in listings for d in (row.title, row.project) if d}
    named.update(digest for row in listings for digest in row.metadata_digests.values())
    bodies: dict[Digest, Body] = {}
    compactions: Mapping[str, int] = {}
    with suppress(CorruptPage):  # the list is what one needs to rescue the rest
        bodies.update((body.digest, body) for body in storage.bodies.read(list(named)))
    with suppress(CorruptPage):
        compactions = storage.sessions.compactions([row.session for row in listings])
    return [
        SessionInfo(
            id=row.session,
            version=row.version,
            messages=row.messages,
            tokens=row.tokens,
            title=title_in(bodies[row.title], _known(row.dialect)) if row.title in bodies else None,
            dialect=row.dialect,
            source=row.source,
            parent=row.parent,
            project=str(bodies[row.project].value()) if row.project in bodies else None,
            model=row.model,
            context_tokens=row.context_tokens,
            compactions=compactions.get(row.session, 0),
            metadata={
                key: value_in(bodies[digest])
                for key, digest in row.metadata_digests.items()
                if digest in bodies
            },
            complete=bool(row.complete),
            updated=to_datetime(row.updated),
            head=row.head.hex(),
            disk_bytes=None if disk is None else disk[row.session],
            damaged=isinstance(faults.get(row.session), DamagedSession | CorruptPage),
            unreadable=str(faults[row.session]) if row.session in faults else None,
        )
        for row in listings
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
