"""Finds the files to import, and recognises each by what is in it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from foldbook.app.results import ImportReport
from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats import files, jsonl
from foldbook.formats.dialects import Json
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import claude_code, codex, exports, gemini_cli, opencode, pi, telling
from foldbook.hosts.billion_context import json_files, store
from foldbook.hosts.billion_context.store import Stores
from foldbook.hosts.host import Host
from foldbook.hosts.readonly import ReadOnlyDatabase
from foldbook.hosts.sources import ImportLog, Source

HOSTS: tuple[Host, ...] = (claude_code.HOST, codex.HOST, gemini_cli.HOST, opencode.HOST, pi.HOST)

_SUFFIXES = (".json", ".jsonl", ".jsonl.zst", ".db")
_SIDE_FILES = (".content-store.json", ".meta.json", "archive.jsonl")
_SQLITE = b"SQLite format 3"


def locations() -> list[Path]:
    """Where every known host keeps its sessions, if it has any."""
    return [*(path for host in HOSTS for path in host.locations()), *store.locations()]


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


def sources_in(
    notes: ImportLog, stores: Stores, counter: TokenCounter | None, *, named: bool
) -> Iterator[Source]:
    path = notes.path
    magic = files.first_bytes(path, len(_SQLITE))
    host, value, is_one_value = None, None, True
    if magic == _SQLITE:
        tables = set() if path.name == "index.db" else _tables_in(path)
        host = next((host for host in HOSTS if host.owns_database(tables)), None)
        if host is None and (named or path.name == "index.db"):
            stores.add_database(path)
            return
    elif not json_files.is_framed(magic):
        host, value, is_one_value = _by_its_records(path)
    if value and exports.recognises(value):
        yield from exports.sources(notes, value)
        return
    if host is None and is_one_value and magic.strip() and magic != _SQLITE:
        value = json_files.load(path)
        if json_files.recognises(value):
            stores.add_file(path, value)
            return
        host = next((host for host in HOSTS if host.owns_document(value)), None)
    if host:
        yield from telling.sources(notes, host, counter)
    elif named:
        raise InvalidInput(_why_not(value) if magic else "it is empty")
    else:
        notes.skip(None, "it holds no conversation in a format that Foldbook imports")


def _why_not(start: object) -> str:
    if isinstance(start, dict) and "archivedAt" in start:
        return "it holds billion-context's archived sessions, which Foldbook does not import"
    if isinstance(start, list) or (isinstance(start, dict) and start.keys() & {"role", "messages"}):
        return "it is no agent's transcript. A request body or a list of messages is for `record`"
    return "it is in no format that Foldbook imports"


def _by_its_records(path: Path) -> tuple[Host | None, Json | None, bool]:
    """The host that owns a record of it, its first record, and whether it has no other."""
    first, count = None, 0
    for count, record in enumerate(_records(path), 1):
        first = record if count == 1 else first
        if count == 1 and exports.recognises(record):
            break
        if host := next((host for host in HOSTS if host.owns_record(record)), None):
            return host, first, False
    return None, first, count < 2


def _records(path: Path) -> Iterator[Json]:
    """An indented document has none."""
    with files.opened(path) as stream:
        try:
            lines = ((number, line) for number, line in jsonl.lines(stream) if line.strip())
            one_to_a_line = takewhile(lambda pair: pair[1].strip() not in "{[", lines)
            for _, value in jsonl.json_values(one_to_a_line, lambda *_: None):
                if isinstance(value, dict):
                    yield value
        except LimitExceeded:
            if path.suffix != ".json":  # a document may be one line, and has a higher limit
                raise


def _tables_in(path: Path) -> set[str]:
    with closing(ReadOnlyDatabase(path)) as database:
        return database.table_names()


def _is_side_file(path: Path) -> bool:
    return any(host.is_side_file(path) for host in HOSTS)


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
                if wanted and not temporary and not _is_side_file(path) and path.is_file():
                    yield path
            except OSError as error:  # its folder can be listed, and not entered
                unreadable(error)
    cold = Path(f"{folder.resolve()}-cold")  # where billion-context moves idle sessions
    if os.path.isdir(cold):  # noqa: PTH112
        yield from _walk(cold, report)
