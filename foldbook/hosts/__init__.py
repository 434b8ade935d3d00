"""Imports what other tools have stored. Sources are only ever read."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from foldbook.app.arguments import checked_id
from foldbook.app.progress import Progress, tracked
from foldbook.app.results import ImportedSession, ImportReport
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import discovery
from foldbook.hosts.billion_context import store
from foldbook.hosts.sources import ImportLog, Source
from foldbook.store.repository import Repository
from foldbook.store.unit_of_work import UnitOfWork


def import_paths(
    repository: Repository, paths: Sequence[Path], progress: Progress, counter: TokenCounter | None
) -> ImportReport:
    """Each session is one transaction, and one bad file does not stop the rest."""
    report = ImportReport()
    stores = store.Stores(report, counter)
    found = discovery.find_files(paths, report, repository.storage.owns)
    for path, named in tracked(progress, "Importing", list(found.items())):
        notes = ImportLog(report, path, progress)
        _import_all(repository, discovery.sources_in(notes, stores, counter, named=named), notes)
    # Their sessions can have several copies, so all must be seen before one is chosen.
    for notes, sources in stores.sources(progress):
        _import_all(repository, sources, notes)
    report.skipped.sort(key=lambda problem: (problem.path or "", problem.line or 0))
    if not (report.sessions or report.errors):
        for path in paths:
            ImportLog(report, path).error("it holds no session that Foldbook can import")
    return report


def _import_all(repository: Repository, sources: Iterator[Source], notes: ImportLog) -> None:
    with notes.catching():
        for source in sources:
            with notes.catching(source.session_id):
                imported = repository.command(
                    checked_id(source.session_id), partial(_tell, source, notes), may_start=True
                )
                notes.report.sessions.append(imported)


def _tell(source: Source, notes: ImportLog, work: UnitOfWork) -> ImportedSession:
    note = source.tell(work)
    work.finish()
    return ImportedSession(source.session_id, work.new_events, source.name, str(notes.path), note)
