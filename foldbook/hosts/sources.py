"""What all importers share: a session waiting to be told, and where to report on it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from foldbook.app.commands.foreign_summaries import hide_summary_copies
from foldbook.app.progress import Progress, no_progress
from foldbook.app.results import ImportReport, Problem
from foldbook.domain import imports
from foldbook.domain.errors import DamagedSession, LedgerError, StorageError
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Digest
from foldbook.domain.positions.runs import Runs
from foldbook.domain.state import State
from foldbook.domain.values import RetireCause
from foldbook.formats import files, jsonl
from foldbook.formats.body import digest_of
from foldbook.formats.dialects.base import Json
from foldbook.hosts.past import start_again
from foldbook.store.unit_of_work import UnitOfWork

IS_UNKNOWN = "is unknown, and was passed over wherever it occurs"
NO_CONVERSATION = "it holds no conversation in a format that Foldbook imports"

_LINES_BETWEEN_REPORTS = 4096
_END_BYTES = 64 * 2**10


class Source(NamedTuple):
    session_id: str
    name: str
    tell: Callable[[UnitOfWork], str | None]  # may give a note for the report


class Notes(NamedTuple):
    skipped: list[Problem]
    unknowns: set[str]
    awaits_a_file: bool


class ImportLog:
    """Reads one file for a parser, and reports on it."""

    def __init__(self, report: ImportReport, path: Path, progress: Progress = no_progress) -> None:
        self._progress = progress
        self.report = report
        self.path = path
        self.offsets: dict[int, int] = {}  # of the lines at which reading could begin
        self.end = 0  # the file's size, once it has been read to its end
        self.awaits_a_file = False
        self.lacks_saved_output = False
        self.unknowns: set[str] = set()  # the notes that an import has only once
        self._seen: set[tuple[int | None, str]] = set()

    @cached_property
    def name(self) -> Digest:
        """What the ledger knows the file by, whichever link leads to it."""
        return digest_of(os.fsencode(os.path.realpath(self.path)))

    def skip(self, line: int | None, cause: str) -> None:
        if (line, cause) not in self._seen:  # a file can be read more than once
            self._seen.add((line, cause))
            self.report.skipped.append(Problem(cause, path=str(self.path), line=line))

    def unknown(self, line: int | None, what: str) -> None:
        cause = f"{what:.120} {IS_UNKNOWN}"
        if cause not in self.unknowns:
            self.unknowns.add(cause)
            self._note_once(Problem(cause, path=str(self.path), line=line))

    def _note_once(self, problem: Problem) -> None:
        if all(earlier.message != problem.message for earlier in self.report.skipped):
            self.report.skipped.append(problem)

    def missing(self, cause: str) -> None:
        self.awaits_a_file = True
        self.skip(None, cause)

    def missing_output(self) -> None:
        self.lacks_saved_output = True

    def notes(self) -> Notes:
        return Notes(self.report.skipped, self.unknowns, self.awaits_a_file)

    def adopt(self, notes: Notes) -> None:
        """Takes what another log of this file has noted, in a report of its own."""
        self.awaits_a_file = notes.awaits_a_file
        for problem in notes.skipped:
            if problem.message in notes.unknowns:
                self._note_once(problem)
            else:
                self.report.skipped.append(problem)

    def beside(self, path: Path) -> "ImportLog":
        other = ImportLog(self.report, path)
        other.unknowns = self.unknowns
        return other

    def document(self) -> Any:
        with files.opened(self.path, files.MAX_DOCUMENT_BYTES) as stream:
            return jsonl.document(files.read_whole(stream))

    def error(self, cause: str, session_id: str | None = None) -> None:
        self.report.errors.append(Problem(cause.rstrip("."), session_id, path=str(self.path)))

    @contextmanager
    def catching(self, session_id: str | None = None) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise  # no other file would fare better
        except DamagedSession as error:
            self.error(f"in this ledger, {error} Remove it before importing it again", session_id)
        except LedgerError as error:
            self.error(str(error), session_id)

    def records(self, start: int = 1) -> Iterator[tuple[int, Json]]:
        with files.opened(self.path) as stream:
            for line, value in self._values(stream, start):
                if not line % _LINES_BETWEEN_REPORTS:
                    done = stream.tell()  # of a packed file, more than its size
                    self._progress("Reading", done, max(done, self.path.stat().st_size))
                if isinstance(value, dict):
                    yield line, value
                else:
                    self.skip(line, "it is not a JSON object")

    def records_at(self, lines: Iterable[int]) -> Iterator[tuple[int, Json]]:
        with files.opened(self.path) as stream:
            for line in lines:
                found, record = next(self._values(stream, line), (None, None))
                if found != line or not isinstance(record, dict):
                    start_again()
                yield line, record

    def last_records(self) -> list[Json]:
        with files.opened(self.path) as stream:
            if not self._is_plain(stream):
                return []
            if stream.seek(max(0, self.path.stat().st_size - _END_BYTES)):
                stream.readline()
            values = jsonl.located_values(stream, lambda *_: None)
            return [value for *_, value in values if isinstance(value, dict)]

    def _values(self, stream: IO[bytes], start: int) -> Iterator[tuple[int, Any]]:
        if not self._is_plain(stream):
            yield from jsonl.json_lines(stream, self.skip)
            return
        stream.seek(self.offsets[start] if start > 1 else 0)
        for line, offset, value in jsonl.located_values(stream, self.skip, start):
            if offset >= 0:
                self.offsets[line] = offset
            yield line, value
        self.end = stream.tell()

    def _is_plain(self, stream: IO[bytes]) -> bool:
        """Whether it is neither packed nor in UTF-16, so that it can be read from any line."""
        return stream.seekable() and jsonl.is_utf8(files.first_bytes(self.path, 4))


def begin(work: UnitOfWork, source: str, visit: Callable[[Stamped], object] = id) -> State:
    """Signs the events that follow as the source's. Gives the session as the source last had it.

    That leaves out what people have done here since, which an import must not undo.
    `visit` gets each of the source's events.
    """
    work.actor = imports.actor_of(source)
    return imports.as_last_imported(work.session, source, visit)


def move(work: UnitOfWork, gone: Runs, back: Runs, cause: RetireCause) -> None:
    restored = work.run(imports.move(work.session, gone, back, cause))
    hide_summary_copies(work, work.session.messages_at(restored))
