"""Finds the files to import, and recognises each by what is in it."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

from foldbook.app.results import ImportReport
from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats import files, jsonl
from foldbook.formats.dialects import Json
from foldbook.hosts import claude_code, codex, exports, opencode, pi
from foldbook.hosts.billion_context import json_files
from foldbook.hosts.billion_context.store import Stores
from foldbook.hosts.sources import ImportLog, Source

_SUFFIXES = (".json", ".jsonl", ".jsonl.zst", "index.db")
_SIDE_FILES = (".content-store.json", ".meta.json", "archive.jsonl")
_LINE_FORMATS = (exports, codex, pi, claude_code)
_LINES_TO_SNIFF = 200
_SQLITE = b"SQLite format 3"


def find_files(
    paths: Sequence[Path], report: ImportReport, is_ledger: Callable[[Path], bool]
) -> dict[Path, bool]:
    """Each file once, and whether it was named rather than found in a folder."""
    found: dict[Path, bool] = {}
    for path in paths:
        notes = ImportLog(report, path)
        if os.path.isdir(path):  # noqa: PTH112  # unlike Path's, this never raises
            found |= {file: False for file in _walk(path, report) if file not in found}
        elif not os.path.isfile(path):  # noqa: PTH113
            pipe = os.path.exists(path)  # noqa: PTH110
            notes.error(
                "it is a pipe, and an import reads twice"
                if pipe
                else "there is no such file or folder"
            )
        elif is_ledger(path):
            notes.error("it is the ledger itself")
        else:
            found[path] = True
    # Codex keeps both forms for a moment while it compresses a rollout.
    return {
        path: named
        for path, named in found.items()
        if not is_ledger(path) and (path.suffix != ".zst" or path.with_suffix("") not in found)
    }


def sources_in(notes: ImportLog, stores: Stores, *, named: bool) -> Iterator[Source]:
    path = notes.path
    magic = files.first_bytes(path, len(_SQLITE))
    if magic == _SQLITE:
        stores.add_database(path)
        return
    head = [] if json_files.is_framed(magic) else _first_records(path)
    for line_format in _LINE_FORMATS:
        if head and line_format.recognises(head):
            yield from line_format.sources(notes, head)
            return
    value = json_files.load(path) if magic.strip() and len(head) < 2 else None
    if json_files.recognises(value):
        stores.add_file(path, value)
    elif opencode.recognises(value):
        yield opencode.source(notes, value)
    elif named:
        raise InvalidInput(_why_not(head[0] if head else value) if magic else "it is empty")
    else:
        notes.skip(None, "it holds no conversation in a format that Foldbook imports")


def _why_not(start: object) -> str:
    if isinstance(start, dict) and "archivedAt" in start:
        return "it holds billion-context's archived sessions, which Foldbook does not import"
    if isinstance(start, list) or (isinstance(start, dict) and start.keys() & {"role", "messages"}):
        return "it is no agent's transcript. A request body or a list of messages is for `record`"
    return "it is in no format that Foldbook imports"


def _first_records(path: Path) -> list[Json]:
    """Enough records to recognise a transcript by. An indented document has none."""
    head: list[Json] = []
    with files.opened(path) as stream:
        try:
            lines = ((number, line) for number, line in jsonl.lines(stream) if line.strip())
            sample = takewhile(lambda pair: pair[1].strip() not in "{[", lines)
            for _, value in jsonl.json_values(islice(sample, _LINES_TO_SNIFF), lambda *_: None):
                head += [value] if isinstance(value, dict) else []
                if head and any(line_format.recognises(head) for line_format in _LINE_FORMATS):
                    break
        except LimitExceeded:
            if path.suffix != ".json":  # a document may be one line, and has a higher limit
                raise
    return head


def _walk(folder: Path, report: ImportReport) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        ImportLog(report, Path(error.filename)).error(f"it cannot be read ({error.strerror})")

    for directory, folders, names in os.walk(folder, onerror=unreadable):
        folders.sort()
        for name in sorted(names):
            path = Path(directory, name)
            temporary = name.startswith((".tmp-", "._")) or ".tmp-enc-" in name
            wanted = name.lower().endswith(_SUFFIXES) and not name.endswith(_SIDE_FILES)
            try:
                if wanted and not temporary and path.is_file():
                    yield path
            except OSError as error:  # its folder can be listed, and not entered
                unreadable(error)
    cold = Path(f"{folder.resolve()}-cold")  # where billion-context moves idle sessions
    if os.path.isdir(cold):  # noqa: PTH112
        yield from _walk(cold, report)
