"""What a host's module provides, and what it is given to read."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from foldbook.formats.dialects.base import Json, objects_in
from foldbook.formats.message import name

if TYPE_CHECKING:
    from foldbook.hosts.story import Story

_LATEST = 253_370_764_800_000  # the year 9999, in milliseconds
_NUMBERS = (int, float)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# The field in which a file that `resume` wrote names the session that it was made from.
ORIGIN_FIELD = "foldbookResumedFrom"


class SourceFile(Protocol):
    """A file that may be a host's. It is only ever read."""

    @property
    def path(self) -> Path: ...

    def records(self, start: int = 1) -> Iterator[tuple[int, Json]]:
        """The JSON objects that it has one to a line, with their lines. Others get a note.

        `start` is for `story.past.line`.
        """

    def records_at(self, lines: Iterable[int]) -> Iterator[tuple[int, Json]]:
        """The records that `story.past.recalled` lists."""

    def last_records(self) -> list[Json]:
        """Those that can be had quickly from its end, which may be none."""

    def document(self) -> Any:
        """All of it as one JSON value."""

    def beside(self, path: Path) -> "SourceFile":
        """Another file of the same store."""

    def skip(self, line: int | None, cause: str) -> None:
        """Notes that something in it was left out."""

    def missing(self, cause: str) -> None:
        """Notes that a file which it needs is not there. Until it is, each import tries again."""

    def missing_output(self) -> None:
        """Notes that saved output is not there. That is no fault, since hosts delete it in time."""

    def unknown(self, line: int | None, what: str) -> None:
        """Notes a kind of record that is not understood, once for a whole import."""


class Transcript(NamedTuple):
    session_id: str
    tell: Callable[["Story"], None]
    # In a file of many sessions: a digest of all that it is told from. It is passed over until
    # that changes.
    stamp: str | None = None


Parser = Callable[[SourceFile], Iterator[Transcript]]


def parser_in(module: str) -> Parser:
    """That module's `transcripts`. It is slow to load, so that waits for a file of its own."""
    return lambda file: import_module(module).transcripts(file)


def _never(_: Any) -> bool:
    return False


class Host(NamedTuple):
    name: str
    dialect: str
    transcripts: Parser
    # The folders and files that it keeps its sessions in on this machine, which need not exist.
    locations: Callable[[], list[Path]] = list
    # A file is this host's if one of these says so. Records are tried in order, however many.
    owns_record: Callable[[Json], bool] = _never
    owns_document: Callable[[Any], bool] = _never
    owns_database: Callable[[set[str]], bool] = _never  # given the names of its tables
    # Whether a file in a folder is one of the host's that holds no conversation, and needs no note.
    is_side_file: Callable[[Path], bool] = _never
    # What a file's import takes from other files that can change. It must not open the file itself.
    kept_elsewhere: Callable[[SourceFile], object] = _never
    # Something that changes whenever the tool output that was saved beside a file does
    saved_output: Callable[[Path], object] = _never


def texts_in(content: object) -> list[str]:
    """The text of a message's content, whether that is a string or a list of parts."""
    texts = [content, *(part.get("text") for part in objects_in(content))]
    return [text for text in texts if isinstance(text, str)]


def identifier(value: object) -> str | None:
    return name(value) if value and type(value) is str else None


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def moment(value: object) -> int | None:
    """An ISO time or epoch milliseconds, as microseconds. None for anything else."""
    if type(value) is str:
        try:
            parsed = datetime.fromisoformat(value)
        except ValueError:
            return None
        value = 1000 * (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, _NUMBERS) and 1 < value < _LATEST:
        return round(value * 1000)
    return None
