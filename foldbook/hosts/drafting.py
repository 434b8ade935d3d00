"""Turns sources into drafts. None of it holds a lock or writes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

from foldbook.app.arguments import checked_id
from foldbook.app.results import ImportedSession, ImportReport
from foldbook.domain.errors import LedgerError, Refused
from foldbook.hosts import discovery, recognition
from foldbook.hosts.sources import ImportLog, Notes, Source
from foldbook.store import draft
from foldbook.store.draft import Draft
from foldbook.store.errors import StartAgain
from foldbook.store.storage import Storage
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")


class DraftedFile(NamedTuple):
    drafts: list[tuple[Draft, ImportedSession]]
    notes: Notes


def can_be_drafted(source: Source) -> bool:
    """Exports and billion-context's sessions are checked against the whole ledger, under a lock."""
    return any(source.name == host.name for host in discovery.HOSTS)


def tell(source: Source, path: Path, work: UnitOfWork) -> ImportedSession:
    note = source.tell(work)
    work.finish()
    return ImportedSession(source.session_id, work.new_events, source.name, str(path), note)


def drafted(
    storage: Storage, source: Source, path: Path, now: int, actor: str
) -> tuple[Draft, ImportedSession]:
    session_id, act = checked_id(source.session_id), partial(tell, source, path)
    return starting_again(lambda: draft.prepare(storage, session_id, now, actor, act))


def starting_again(attempt: Callable[[], T]) -> T:
    """A source that cannot go on from where it stopped is told from its start the second time."""
    try:
        return attempt()
    except StartAgain:
        return attempt()


def draft_file(storage: Storage, path: Path, now: int, actor: str) -> DraftedFile | None:
    """None for anything but a sound transcript. That is read again in its turn, and reported on."""
    log = ImportLog(ImportReport(), path)
    drafts = []
    try:
        for source in recognition.sources_in(log, _no_stores, None, named=False):
            if not can_be_drafted(source):
                return None
            drafts.append(drafted(storage, source, path, now, actor))
    except LedgerError:
        return None
    return DraftedFile(drafts, log.notes()) if drafts else None


def _no_stores() -> NoReturn:
    raise Refused("a store's files are only read together")
