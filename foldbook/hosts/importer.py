"""One import: which files have news, and each of their sessions as one transaction."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from foldbook.app.arguments import checked_id
from foldbook.app.maintenance import erase, redact
from foldbook.app.progress import Progress, tracked
from foldbook.app.results import ImportedSession, ImportReport, Problem
from foldbook.domain.errors import DamagedSession
from foldbook.domain.ids import Digest
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import discovery, drafting, exports
from foldbook.hosts.billion_context import saved
from foldbook.hosts.billion_context.store import Stores
from foldbook.hosts.sources import ImportLog, Source
from foldbook.hosts.stamps import Stamps
from foldbook.store import draft
from foldbook.store.errors import ConnectionLost, Unwritable
from foldbook.store.repository import Repository

_SAID_ONCE = "wherever it occurs"


class Importer:
    def __init__(
        self, repository: Repository, progress: Progress, counter: TokenCounter | None
    ) -> None:
        self._repository = repository
        self._storage = repository.storage
        self._progress = progress
        self._counter = counter
        self._failed: dict[Path, Digest] = {}  # a later run tries these only once they change

    def run(self, paths: Sequence[Path], *, may_be_empty: bool = False) -> ImportReport:
        """One bad file does not stop the rest. With no path, it reads the hosts' own."""
        places = paths or [path for path in discovery.locations() if os.path.exists(path)]  # noqa: PTH110
        report = ImportReport(paths=list(map(str, places)))
        found = discovery.find_files(places, report, self._storage.owns)
        stamps = Stamps(self._storage.imports, found)
        changed = self._pass_over_unchanged(found, stamps, report)
        try:
            self._import_files(changed, stamps, report)
        finally:
            with suppress(Unwritable):  # there was nothing new, or the cause has been raised
                stamps.save()
        report.skipped.sort(key=lambda problem: (problem.path or "", problem.line or 0))
        if not (report.sessions or report.errors or may_be_empty):
            report.errors += _nothing_found(paths)
        if restored := [s.id for s in report.sessions if s.source == exports.SOURCE]:
            report.errors += redact.carry_over(self._repository, restored)
            report.errors += erase.carry_over(self._repository, restored)
        return report

    def _pass_over_unchanged(
        self, found: dict[Path, bool], stamps: Stamps, report: ImportReport
    ) -> dict[Path, bool]:
        """Gives the other files, and whether each was named."""
        known = {path: stamps.unchanged(path) for path in found}
        # billion-context has several copies of a session, which are only compared all together.
        if any(
            sessions is None and _may_be_a_copy(path, stamps) for path, sessions in known.items()
        ):
            known |= {path: None for path in found if saved.SOURCE in stamps.sources_of(path)}
        changed = {}
        for path, named in found.items():
            sessions = known[path]
            if sessions or (sessions is not None and not named):
                report.sessions += sessions
            elif self._failed.get(path) != stamps[path]:
                changed[path] = named
        return changed

    def _import_files(self, files: dict[Path, bool], stamps: Stamps, report: ImportReport) -> None:
        stores = Stores(report, self._counter)
        # A worker cannot call the caller's function, and a database may hold gigabytes.
        sizes = {} if self._counter else {p: _size(p) for p in files if ".jsonl" in p.name}
        clock, actor = self._repository.clock, self._repository.actor
        with closing(drafting.on_all_cores(self._storage, sizes, clock, actor)) as drafted:
            for path, named in tracked(self._progress, "Importing", list(files.items())):
                notes, outcome = ImportLog(report, path, self._progress), _Outcome(report)
                ready = next(drafted) if path in sizes else None
                if not (ready and self._commit_all(ready, report)):
                    sources = discovery.sources_in(notes, stores, self._counter, named=named)
                    self._import_all(sources, notes)
                if outcome.has_failed():
                    self._failed[path] = stamps[path]
                elif outcome.is_final() and path not in stores.paths:
                    stamps.note(path, *outcome.sessions())
        self._import_stores(stores, stamps, report)

    def _import_stores(self, stores: Stores, stamps: Stamps, report: ImportReport) -> None:
        """Their sessions can have several copies, so all must be seen before one is chosen."""
        outcome = _Outcome(report)
        for notes, sources in stores.sources(self._progress):
            self._import_all(sources, notes)
        given = defaultdict(list)
        for session in report.sessions:
            given[session.path].append(session.id)
        for path in stores.paths:
            if outcome.has_failed():
                self._failed[path] = stamps[path]
            else:
                stamps.note(path, given[str(path)], saved.SOURCE)

    def _commit_all(self, ready: drafting.DraftedFile, report: ImportReport) -> bool:
        """False if the file must be read again, as when an earlier one had the same session."""
        for prepared, imported in ready.drafts:
            if not self._commit(prepared):
                return False
            report.sessions.append(imported)
        for problem in ready.report.skipped:
            is_repeated = problem.message.endswith(_SAID_ONCE) and any(
                problem.message == earlier.message for earlier in report.skipped
            )
            if not is_repeated:
                report.skipped.append(problem)
        return True

    def _import_all(self, sources: Iterator[Source], notes: ImportLog) -> None:
        with notes.catching():
            for source in sources:
                with notes.catching(source.session_id):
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


class _Outcome:
    """What a report gains from now on."""

    def __init__(self, report: ImportReport) -> None:
        self._report = report
        self._sessions = len(report.sessions)
        self._errors = len(report.errors)
        self._skipped = len(report.skipped)

    def has_failed(self) -> bool:
        return len(self._report.errors) > self._errors

    def sessions(self) -> tuple[list[str], str]:
        """Their ids, and their source."""
        new = self._report.sessions[self._sessions :]
        return [session.id for session in new], new[0].source if new else ""

    def is_final(self) -> bool:
        """Whether reading the same file again would add nothing."""
        _, source = self.sessions()
        skipped = self._report.skipped[self._skipped :]
        awaits_a_file = any(problem.message.endswith("was not found") for problem in skipped)
        return source != exports.SOURCE and not awaits_a_file


def _may_be_a_copy(path: Path, stamps: Stamps) -> bool:
    sources = stamps.sources_of(path)
    return saved.SOURCE in sources or (not any(sources) and ".jsonl" not in path.name)


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _nothing_found(paths: Sequence[Path]) -> list[Problem]:
    if paths:
        return [Problem("it holds no session that Foldbook can import", path=str(p)) for p in paths]
    places = ", ".join(map(str, discovery.locations()))
    return [Problem(f"no agent has left a session in its usual place ({places})")]
