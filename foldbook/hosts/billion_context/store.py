"""Chooses, among the copies of each session in files and databases, the one that bili would."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from foldbook.app.progress import Progress, tracked
from foldbook.app.results import ImportReport, Problem
from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects import Json
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts.billion_context import SOURCE, database, json_files
from foldbook.hosts.billion_context.importer import tell
from foldbook.hosts.host import moment
from foldbook.hosts.sources import ImportLog, Source
from foldbook.store.unit_of_work import UnitOfWork

_EGRESS = "session {} is in egress mode, whose history Foldbook cannot read"


class Stores:
    def __init__(self, report: ImportReport, counter: TokenCounter | None) -> None:
        self._report = report
        self._counter = counter
        self.paths: set[Path] = set()  # all that it has been given
        self._databases: list[Path] = []
        self._files: dict[str, tuple[tuple[bool, bool, int], Path]] = {}

    def add_database(self, path: Path) -> None:
        self.paths.add(path)
        self._databases.append(path)

    def add_file(self, path: Path, value: Json) -> None:
        session_id, rank = json_files.rank(path, value)
        self.paths.add(path)
        twins = [(rank, path), *filter(None, [self._files.get(session_id)])]
        self._files[session_id] = max(twins)
        for _, loser in sorted(twins)[:-1]:
            ImportLog(self._report, loser).skip(
                None, f"a better copy of session {session_id} exists"
            )

    def sources(self, progress: Progress) -> Iterator[tuple[ImportLog, Iterator[Source]]]:
        for path in self._databases:
            notes = ImportLog(self._report, path)
            yield notes, self._in_database(notes, progress)
        for session_id, (_, path) in tracked(progress, "Importing", list(self._files.items())):
            source = Source(session_id, SOURCE, partial(_tell_file, path, self._counter))
            yield ImportLog(self._report, path), iter([source])

    def _in_database(self, notes: ImportLog, progress: Progress) -> Iterator[Source]:
        with database.snapshot(notes.path) as index:
            for session_id, row in tracked(progress, "Importing", list(index.sessions.items())):
                if row.get("status") == "archived":
                    cause = f"session {session_id} is archived, and only its name is left here"
                    self._report.skipped.append(Problem(cause, session_id, path=str(notes.path)))
                elif not index.has_history:
                    notes.error(_EGRESS.format(session_id), session_id)
                else:
                    # A newer file comes on top, since only the database has the retired rows.
                    file = self._files.get(session_id)
                    if file and file[0][-1] <= (moment(row.get("updated_at")) or 0):
                        del self._files[session_id]
                    tell_it = partial(_tell_row, index, session_id, self._counter)
                    yield Source(session_id, SOURCE, tell_it)


def _tell_row(
    index: database.Index, session_id: str, counter: TokenCounter | None, work: UnitOfWork
) -> str | None:
    return tell(work, index.session(session_id), counter)


def _tell_file(path: Path, counter: TokenCounter | None, work: UnitOfWork) -> str | None:
    # Read again, so that only one session is in memory at a time.
    value = json_files.load(path)
    if not json_files.recognises(value):
        raise InvalidInput("it changed while it was read")
    return tell(work, json_files.session(value), counter)
