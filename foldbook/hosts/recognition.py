"""Recognises a file by what is in it, and gives its sessions."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats import files, jsonl
from foldbook.formats.dialects import Json
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import discovery, exports, telling
from foldbook.hosts.billion_context import json_files
from foldbook.hosts.host import Host
from foldbook.hosts.readonly import SQLITE_MAGIC, ReadOnlyDatabase
from foldbook.hosts.sources import NO_CONVERSATION, ImportLog, Source

if TYPE_CHECKING:
    from foldbook.hosts.billion_context.store import Stores


def sources_in(
    notes: ImportLog, stores: Callable[[], "Stores"], counter: TokenCounter | None, *, named: bool
) -> Iterator[Source]:
    """A file of billion-context's gives none, and is added to the `stores` instead."""
    path = notes.path
    magic = files.first_bytes(path, len(SQLITE_MAGIC))
    host, value, is_one_value = None, None, True
    if magic == SQLITE_MAGIC:
        tables = set() if path.name == "index.db" else _tables_in(path)
        host = next((host for host in discovery.HOSTS if host.owns_database(tables)), None)
        if host is None and (named or path.name == "index.db"):
            stores().add_database(path)
            return
    elif not json_files.is_framed(magic):
        host, value, is_one_value = _by_its_records(path)
    if value and exports.recognises(value):
        yield from exports.sources(notes, value)
        return
    if host is None and is_one_value and magic.strip() and magic != SQLITE_MAGIC:
        value = json_files.load(path)
        if json_files.recognises(value):
            stores().add_file(path, value)
            return
        host = next((host for host in discovery.HOSTS if host.owns_document(value)), None)
    if host:
        yield from telling.sources(notes, host, counter)
    elif named:
        raise InvalidInput(_why_not(value) if magic else "it is empty")
    else:
        notes.skip(None, NO_CONVERSATION)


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
        if host := next((host for host in discovery.HOSTS if host.owns_record(record)), None):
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
