"""Takes in the files that have news, and commits each of their sessions whole or not at all."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from foldbook.app.arguments import checked_id
from foldbook.app.progress import Progress, tracked
from foldbook.app.results import ImportedSession, ImportReport
from foldbook.domain.errors import DamagedSession
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import billion_context, drafting, exports, recognition, workers
from foldbook.hosts.sources import ImportLog, Source
from foldbook.hosts.stamps import Stamps
from foldbook.store import draft
from foldbook.store.errors import ConnectionLost
from foldbook.store.repository import Repository
from foldbook.store.unit_of_work import UnitOfWork

if TYPE_CHECKING:
    from foldbook.hosts.billion_context.store import Stores


# One commit for several small files saves most of their cost, and holds up other writers little.
_BYTES_PER_COMMIT = 2 * 2**20
_FILES_PER_COMMIT = 32


class _File(NamedTuple):
    path: Path
    is_named: bool
    ready: drafting.DraftedFile | None


class Intake:
    def __init__(
        self,
        repository: Repository,
        progress: Progress,
        counter: TokenCounter | None,
        stamps: Stamps,
        report: ImportReport,
    ) -> None:
        self.failed: set[Path] = set()
        self._repository = repository
        self._storage = repository.storage
        self._progress = progress
        self._counter = counter
        self._stamps = stamps
        self._report = report
        self._stores: Stores | None = None  # billion-context's, once a file of one is found

    def take(self, files: dict[Path, bool]) -> None:
        """Is given whether each file was named."""
        # A worker cannot call the caller's function, and a database may hold gigabytes.
        sizes = {} if self._counter else {p: _size(p) for p in files if ".jsonl" in p.name}
        clock, actor = self._repository.clock, self._repository.actor
        with closing(workers.on_all_cores(self._storage, sizes, clock, actor)) as drafted:
            group: list[_File] = []
            for path, named in tracked(self._progress, "Importing", list(files.items())):
                group.append(_File(path, named, next(drafted) if path in sizes else None))
                if not group[-1].ready or _is_full(group, sizes):
                    self._take_group(group)
                    group = []
            self._take_group(group)
        if self._stores:
            self._take_stores(self._stores)

    def _take_group(self, group: list[_File]) -> None:
        committed = self._commit_together(group)
        for file in group:
            self._take_file(file, is_committed=file.path in committed)

    def _commit_together(self, group: list[_File]) -> set[Path]:
        """The files that are now in. It stops at the first that needs a closer look."""
        drafts: dict[Path, draft.Draft] = {}
        for path, _, ready in group:
            if not ready or len(ready.drafts) > 1:
                break
            drafts[path] = ready.drafts[0][0]
        if sum(prepared.has_news for prepared in drafts.values()) < 2:
            return set()
        committed = set()
        try:
            with self._storage.writing(*(prepared.session_id for prepared in drafts.values())):
                for path, prepared in drafts.items():
                    if not self._commit_unless_removed(prepared):
                        break
                    committed.add(path)
        except ConnectionLost:
            return set()
        return committed

    def _commit_unless_removed(self, prepared: draft.Draft) -> bool:
        with suppress(DamagedSession):
            is_removed = self._storage.imports.is_removed(prepared.session_id)
            return not is_removed and draft.commit(self._storage, prepared)
        return False

    def _take_file(self, file: _File, *, is_committed: bool) -> None:
        path, named, ready = file
        notes, outcome = ImportLog(self._report, path, self._progress), _Outcome(self._report)
        if ready and is_committed:
            self._report.sessions += [imported for _, imported in ready.drafts]
            notes.adopt(ready.notes)
        elif ready and self._commit_all(ready):
            notes.adopt(ready.notes)
        else:
            sources = recognition.sources_in(notes, self._open_stores, self._counter, named=named)
            self._import_all(sources, notes)
        session_ids, source = outcome.sessions()
        is_in_a_store = self._stores is not None and path in self._stores.paths
        if outcome.has_failed():
            self.failed.add(path)
        elif not (source == exports.SOURCE or notes.awaits_a_file or is_in_a_store):
            self._stamps.note(path, session_ids, source)  # reading it again would add nothing

    def _open_stores(self) -> "Stores":
        from foldbook.hosts.billion_context.store import Stores  # slow to load, as parsers are

        self._stores = self._stores or Stores(self._report, self._counter)
        return self._stores

    def _take_stores(self, stores: "Stores") -> None:
        """Their sessions can have several copies, so all must be seen before one is chosen."""
        outcome = _Outcome(self._report)
        for notes, sources in stores.sources(self._progress):
            self._import_all(sources, notes)
        if outcome.has_failed():
            self.failed |= stores.paths
            return
        given = defaultdict(list)
        for session in self._report.sessions:
            given[session.path].append(session.id)
        for path in stores.paths:
            self._stamps.note(path, given[str(path)], billion_context.SOURCE)

    def _commit_all(self, ready: drafting.DraftedFile) -> bool:
        """False if the file must be read again, as when an earlier one had the same session."""
        if any(self._storage.imports.is_removed(imported.id) for _, imported in ready.drafts):
            return False
        for prepared, imported in ready.drafts:
            if not self._commit(prepared):
                return False
            self._report.sessions.append(imported)
        return True

    def _import_all(self, sources: Iterator[Source], notes: ImportLog) -> None:
        with notes.catching():
            for source in sources:
                with notes.catching(source.session_id):
                    self._import_unless_removed(source, notes)

    def _import_unless_removed(self, source: Source, notes: ImportLog) -> None:
        guarded = source._replace(tell=partial(_unless_removed, source))
        try:
            notes.report.sessions.append(self._import(guarded, notes.path))
        except _Removed:
            if not self._stamps.restore:
                self._stamps.leave_out(notes.path, source.session_id)
                return
            with self._storage.writing(source.session_id):
                self._storage.imports.forget_removed([source.session_id])
            notes.report.sessions.append(self._import(source, notes.path))

    def _import(self, source: Source, path: Path) -> ImportedSession:
        """Tries without a lock. If anything gets in the way, it is done again with one."""
        repository = self._repository
        if drafting.can_be_drafted(source):
            with suppress(DamagedSession, ConnectionLost):
                prepared, imported = drafting.drafted(
                    self._storage, source, path, repository.clock(), repository.actor
                )
                if self._commit(prepared):
                    return imported
        session_id, act = checked_id(source.session_id), partial(drafting.tell, source, path)
        return drafting.starting_again(lambda: repository.command(session_id, act, may_start=True))

    def _commit(self, prepared: draft.Draft) -> bool:
        with suppress(DamagedSession, ConnectionLost):
            return draft.commit(self._storage, prepared)
        return False


class _Removed(Exception):  # no error: the session is just left out
    pass


def _unless_removed(source: Source, work: UnitOfWork) -> str | None:
    """It is asked in each attempt, so that a removal during an import holds too."""
    if not work.session.version and work.opened.storage.imports.is_removed(source.session_id):
        raise _Removed
    return source.tell(work)


class _Outcome:
    """What a report gains from now on."""

    def __init__(self, report: ImportReport) -> None:
        self._report = report
        self._sessions = len(report.sessions)
        self._errors = len(report.errors)

    def has_failed(self) -> bool:
        return len(self._report.errors) > self._errors

    def sessions(self) -> tuple[list[str], str]:
        """Their ids, and their source."""
        new = self._report.sessions[self._sessions :]
        return [session.id for session in new], new[0].source if new else ""


def _is_full(group: list[_File], sizes: dict[Path, int]) -> bool:
    size = sum(sizes[file.path] for file in group)
    return size >= _BYTES_PER_COMMIT or len(group) >= _FILES_PER_COMMIT


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
