"""What all importers share: a session waiting to be told, and where to report on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from foldbook.app.commands.foreign_summaries import hide_summary_copies
from foldbook.app.progress import Progress, no_progress
from foldbook.app.results import ImportReport, Problem
from foldbook.domain import imports
from foldbook.domain.errors import DamagedSession, LedgerError, StorageError
from foldbook.domain.events import Stamped
from foldbook.domain.positions.runs import Runs
from foldbook.domain.state import State
from foldbook.domain.values import RetireCause
from foldbook.formats import files, jsonl
from foldbook.formats.dialects.base import Json, objects_in
from foldbook.formats.message import name
from foldbook.store.unit_of_work import UnitOfWork

_LINES_BETWEEN_REPORTS = 4096
_LATEST = 253_370_764_800_000  # the year 9999, in milliseconds


class Source(NamedTuple):
    session_id: str
    name: str
    tell: Callable[[UnitOfWork], str | None]  # may give a note for the report


class ImportLog:
    """Reports on one file."""

    def __init__(self, report: ImportReport, path: Path, progress: Progress = no_progress) -> None:
        self._progress = progress
        self.report = report
        self.path = path
        self._seen: set[tuple[int | None, str]] = set()

    def skip(self, line: int | None, cause: str) -> None:
        if (line, cause) not in self._seen:  # a file can be read more than once
            self._seen.add((line, cause))
            self.report.skipped.append(Problem(cause, path=str(self.path), line=line))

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

    def records(self) -> Iterator[tuple[int, Json]]:
        with files.opened(self.path) as stream:
            for line, value in jsonl.json_lines(stream, self.skip):
                if not line % _LINES_BETWEEN_REPORTS:
                    done = stream.tell()  # of a packed file, more than its size
                    self._progress("Reading", done, max(done, self.path.stat().st_size))
                if isinstance(value, dict):
                    yield line, value
                else:
                    self.skip(line, "it is not a JSON object")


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


def texts_in(content: object) -> list[str]:
    """The text of a message's content, whether that is a string or a list of parts."""
    texts = [content, *(part.get("text") for part in objects_in(content))]
    return [text for text in texts if isinstance(text, str)]


def identifier(value: object) -> str | None:
    return name(value) if value and type(value) is str else None


def moment(value: object) -> int | None:
    """An ISO time or epoch milliseconds, as microseconds. None for anything else."""
    if type(value) is str:
        try:
            parsed = datetime.fromisoformat(value)
        except ValueError:
            return None
        value = 1000 * (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, int | float) and 1 < value < _LATEST:
        return round(value * 1000)
    return None
