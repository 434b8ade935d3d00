"""Saves where an import stopped, and takes the story up there if nothing else has changed.

A bookmark has a mark shortly before the end of the file, where the story then stood, and what the
ledger has been told beyond it. All of that is numbers, ids and digests, stored as JSON.
"""

import json
import os
import sys
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from foldbook import hosts
from foldbook.domain import events
from foldbook.domain.ids import Digest, Place, Version
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import SentBody
from foldbook.formats.body import digest_of
from foldbook.hosts.following import Following
from foldbook.hosts.marks import Checkpoint, Position, Start, block_named
from foldbook.hosts.operations import Json
from foldbook.hosts.past import Names, Past
from foldbook.hosts.sources import ImportLog
from foldbook.hosts.token_sum import TokenSum
from foldbook.hosts.told import Told
from foldbook.store.unit_of_work import UnitOfWork

_COMPARED_AT_START, _COMPARED_BEFORE_MARK = 2**20, 16 * 2**10  # bytes
_FIRST_ITEMS, _LAST_ITEMS = 256, 32  # of a request. The next one rarely parts from it elsewhere.
_CHECKSUM_BYTES = 32
# What a person can do to a session without changing how an import goes on
_HARMLESS = (
    events.MessagesPinned,
    events.MessagesUnpinned,
    events.BlockCommitted,
    events.ThinkingChecked,
)


class _File(NamedTuple):
    end: int  # how far it was read
    digest: Digest
    offsets: list[tuple[int, int]]  # of the marked line and the recalled ones


class _Ledger(NamedTuple):
    """`Told`, without what the story had named before the mark."""

    at: int
    live: Runs
    compaction: str | None
    last_place: Place
    messages: list[tuple[str | None, Place, Version, int]]  # key, place, version and tokens
    request_keys: list[str | None]
    last_request_version: int
    first_items: list[Any]
    forgotten_items: int
    last_items: list[Any]


def at_mark(
    work: UnitOfWork, file: ImportLog, point: Checkpoint, start: Start, requests: set[str | None]
) -> bytes:
    """`requests` has the keys of those that came before the mark."""
    session, mark = work.session, point.mark
    offsets = [(line, file.offsets[line]) for line in (mark.line, *mark.recalled)]
    try:
        digest = _digest(file.path, offsets[0][1], file.end)
        read = _File(file.end, digest, offsets)
    except OSError:
        return b""
    fields = {
        "release": _release(),
        "version": session.version,
        "head": work.opened.head.hex(),
        "file": read,
        "mark": mark,
        "position": point.position,
        "ledger": _beyond(point.position, start.told, requests),
    }
    data = json.dumps(fields).encode() + b"\n" + start.past.names.packed(point.names)
    return sha256(data).digest() + data


def save(work: UnitOfWork, file: ImportLog, following: Following, mark: bytes) -> None:
    """`mark` is from `at_mark` or `of_stamp`, or is empty."""
    work.bookmark = (file.name, following.encode() + b"\n" + mark)


def load(work: UnitOfWork, file: ImportLog) -> Start | None:
    """None if the story must be told from its start."""
    stored = work.opened.storage.imports.bookmark(work.session.id, file.name)
    if not isinstance(stored, bytes):
        return None
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if sha256(data).digest() != checksum:
        return None
    text, _, names = data.partition(b"\n")
    try:
        return _taken_up(work, file, json.loads(text), Names(names))
    except (OSError, ValueError, TypeError, LookupError):
        return None


def has_stamp(work: UnitOfWork, file: ImportLog, stamp: str) -> bool:
    """Whether neither the source's session nor the ledger's has changed since it was saved."""
    stored = work.opened.storage.imports.bookmark(work.session.id, file.name)
    return stored == of_stamp(work, stamp)


def of_stamp(work: UnitOfWork, stamp: str) -> bytes:
    """A session of a database has no mark. All that is saved is what it was told from."""
    return sha256(f"{_release()} {stamp} ".encode() + work.opened.head).digest()


def _taken_up(work: UnitOfWork, file: ImportLog, fields: Json, names: Names) -> Start | None:
    if fields["release"] != _release():
        return None
    read = _File(*fields["file"])
    if not _has_only_grown(file.path, read):
        return None
    if not _is_as_it_was_left(work, fields["version"], bytes.fromhex(fields["head"])):
        return None
    at = Position(*fields["position"])
    at = at._replace(live=_runs(at.live), seen=_runs(at.seen), shown=_runs(at.shown))
    line, memo, recalled = fields["mark"]
    told = _told(work, _Ledger(*fields["ledger"]), at)
    file.offsets.update(read.offsets)
    return Start(told, Past(line, memo, recalled, at.sent, names), at)


def _beyond(position: Position, told: Told, requests: set[str | None]) -> _Ledger:
    unseen = set(runs.numbers(runs.difference(runs.span(1, told.last_place), position.seen)))
    first = told.items[:_FIRST_ITEMS]
    last = told.items[max(_FIRST_ITEMS, position.sent - _LAST_ITEMS) :]
    return _Ledger(
        told.at,
        told.live,
        told.compaction.id if told.compaction else None,
        told.last_place,
        [
            (key, place, told.versions[place], told.tokens.tokens[place])
            for key, place in told.places.items()
            if place in unseen
        ],
        list(told.request_keys - requests),
        told.last_request_version,
        first,
        len(told.items) - len(first) - len(last),
        last,
    )


def _told(work: UnitOfWork, ledger: _Ledger, position: Position) -> Told:
    session, messages = work.session, ledger.messages
    request = work.opened.storage.log.event_at(session.id, ledger.last_request_version).event
    tokens = [(place, tokens) for _, place, _, tokens in messages]
    first, last = (
        [SentBody(*item) if isinstance(item, list) else item for item in items]
        for items in (ledger.first_items, ledger.last_items)
    )
    return Told(
        at=ledger.at,
        live=_runs(ledger.live),
        compaction=block_named(session, ledger.compaction),
        places={key: place for key, place, *_ in messages},
        versions={place: version for _, place, version, _ in messages},
        last_place=ledger.last_place,
        tokens=TokenSum(tokens, position.shown, position.tokens),
        request_keys=set(ledger.request_keys),
        last_request=request if isinstance(request, events.RequestSent) else None,
        last_request_version=ledger.last_request_version,
        items=first + [None] * ledger.forgotten_items + last,
    )


def _is_as_it_was_left(work: UnitOfWork, version: int, head: bytes) -> bool:
    if work.opened.head == head:
        return True
    storage, session_id = work.opened.storage, work.session.id
    with storage.reading():
        return storage.log.has_event(session_id, version, head) and all(
            stamped.actor != work.actor and isinstance(stamped.event, _HARMLESS)
            for stamped in storage.log.events(session_id, version)
        )


def _has_only_grown(path: Path, read: _File) -> bool:
    if path.stat().st_size <= read.end:  # it is read because it has changed, so it was edited
        return False
    return _digest(path, read.offsets[0][1], read.end) == read.digest


def _digest(path: Path, mark: int, end: int) -> Digest:
    """Of the file's start, and all from shortly before the mark. An editor makes a new inode."""
    with path.open("rb") as file:
        start = crc32(file.read(min(_COMPARED_AT_START, end)))
        position = file.seek(max(0, mark - _COMPARED_BEFORE_MARK))
        inode = os.fstat(file.fileno()).st_ino
        return digest_of(b"%d %d %b" % (inode, start, file.read(end - position)))


def _release() -> str:
    return f"{hosts.PARSER_VERSION} {sys.byteorder}"


def _runs(pairs: Runs) -> Runs:
    return tuple((first, last) for first, last in pairs)
