"""One import: which files there are, and which of them have news."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from foldbook.app.maintenance import erase, redact
from foldbook.app.progress import Progress
from foldbook.app.results import ImportReport, Problem
from foldbook.domain.ids import Digest
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import billion_context, discovery, exports
from foldbook.hosts.stamps import Stamps
from foldbook.store.errors import Unwritable
from foldbook.store.repository import Repository


class Importer:
    def __init__(
        self, repository: Repository, progress: Progress, counter: TokenCounter | None
    ) -> None:
        self._repository = repository
        self._storage = repository.storage
        self._progress = progress
        self._counter = counter
        self._failed: dict[Path, Digest] = {}  # a later run tries these only once they change

    def run(
        self, paths: Sequence[Path], *, restore: bool = True, may_be_empty: bool = False
    ) -> ImportReport:
        """One bad file does not stop the rest. With no path, it reads the hosts' own.

        Removed sessions come back only from paths that are given, and only with `restore`.
        """
        places = paths or [path for path in discovery.locations() if os.path.exists(path)]  # noqa: PTH110
        report = ImportReport(paths=list(map(str, places)))
        found = discovery.find_files(places, report, self._storage.owns)
        stamps = Stamps(self._storage.imports, found, restore=restore and bool(paths))
        if changed := self._pass_over_unchanged(found, stamps, report):
            self._import_files(changed, stamps, report)
        report.skipped.sort(key=lambda problem: (problem.path or "", problem.line or 0))
        if removed := stamps.left_out():
            report.skipped.insert(0, _left_out(removed))
        if not (report.sessions or report.errors or removed or may_be_empty):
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
            known |= {
                path: None for path in found if billion_context.SOURCE in stamps.sources_of(path)
            }
        changed = {}
        for path, named in found.items():
            sessions = known[path]
            if sessions or (sessions is not None and (not named or stamps.has_left_out(path))):
                report.sessions += sessions
            elif self._failed.get(path) != stamps[path]:
                changed[path] = named
        return changed

    def _import_files(self, files: dict[Path, bool], stamps: Stamps, report: ImportReport) -> None:
        from foldbook.hosts.intake import Intake  # slow to load, and most imports find no news

        intake = Intake(self._repository, self._progress, self._counter, stamps, report)
        try:
            intake.take(files)
        finally:
            self._failed |= {path: stamps[path] for path in intake.failed}
            with suppress(Unwritable):  # there was nothing new, or the cause has been raised
                stamps.save()


def _may_be_a_copy(path: Path, stamps: Stamps) -> bool:
    sources = stamps.sources_of(path)
    return billion_context.SOURCE in sources or (not any(sources) and ".jsonl" not in path.name)


def _left_out(count: int) -> Problem:
    sessions, them = ("session", "it") if count == 1 else ("sessions", "them")
    return Problem(
        f"{count:,} {sessions} that you removed. Give `import` the path to bring {them} back"
    )


def _nothing_found(paths: Sequence[Path]) -> list[Problem]:
    if paths:
        return [Problem("it holds no session that Foldbook can import", path=str(p)) for p in paths]
    places = ", ".join(map(str, discovery.locations()))
    return [Problem(f"no agent has left a session in its usual place ({places})")]
