"""Requests that Claude Code has recorded itself, each as a list of its messages' hashes.

A message that the rows already spell out is not written again, so those are hashed here.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from foldbook.formats.dialects.base import Json
from foldbook.hosts.claude_code.rows import ApiRequest, Blob, Shape, ShapeRecord
from foldbook.hosts.claude_code.wording import Held, blocks_of, in_reminder, user_message
from foldbook.hosts.host import SourceFile
from foldbook.hosts.past import Past, start_again
from foldbook.hosts.records import checked

RECORD_TYPES = ("api-request", "api-request-blob", "api-request-shape")
_SHAPES_RECALLED = 2
_BLOBS_RECALLED = 16


class Found(NamedTuple):
    message: Json
    held: Held | None  # the message of the conversation that it is equal to


class Listing(NamedTuple):
    """The messages of a request. None stands for one that lies before the bookmark."""

    found: list[Found | None]
    kept: int  # how many of the first are those of the last listing


class _Request(NamedTuple):
    record: ApiRequest
    base: "_Request | None"


class Recorded:
    def __init__(self, file: SourceFile, past: Past) -> None:
        self._file = file
        self._past = past
        self._requests: dict[str | None, _Request] = {}
        self._shapes: dict[str | None, Shape] = {}
        self._found: dict[str, Found] = {}  # the latest message with each hash
        self._fresh: set[str] = set()  # the hashes that have been found since the last listing
        self._unhashed: list[Held] = []
        self._last: _Request | None = None
        self._last_hashes: list[str] = []
        self._last_found: list[Found | None] = []  # empty if one was missing
        # For a bookmark: the lines of the records that were last used, by their hashes
        self._shape_lines: dict[str | None, int] = {}
        self._blob_lines: dict[str | None, int] = {}
        self._request_lines: dict[str | None, int] = {}

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    def has(self, request_id: str | None) -> bool:
        if request_id and request_id not in self._requests:
            self._past.names.check(request_id)
        return request_id in self._requests

    def take(self, line: int, record: Json) -> None:
        if record["type"] == "api-request-blob":
            if (blob := checked(Blob, record, self._file, line)) and blob.hash not in self._fresh:
                self._found[blob.hash] = Found(blob.message, None)
                self._fresh.add(blob.hash)
                _use(self._blob_lines, blob.hash, line)
        elif record["type"] == "api-request-shape":
            if shape := checked(ShapeRecord, record, self._file, line):
                self._shapes[shape.shape_hash] = shape.shape
                self._past.names.note(shape.shape_hash)
                _use(self._shape_lines, shape.shape_hash, line)
        elif request := checked(ApiRequest, record, self._file, line):
            self._take_request(line, request)

    def _take_request(self, line: int, record: ApiRequest) -> None:
        request = self._requests[record.id] = _Request(record, self._requests.get(record.base))
        self._request_lines[record.id] = line
        self._past.names.note(record.id)
        if line < self._past.line:  # the marked request
            self._last, self._last_hashes = request, [""] * self._past.sent
            self._last_found = [None] * self._past.sent

    def lines(self) -> list[int]:
        """What a parser that begins at the last listing's reply has to read again."""
        if not self._last:
            return []
        shapes = list(self._shape_lines.values())[-_SHAPES_RECALLED:]
        blobs = islice(reversed(self._blob_lines.values()), _BLOBS_RECALLED)
        return [self._request_lines[self._last.record.id], *shapes, *blobs]

    def offer(self, held: Held) -> None:
        """A message that a request may name. It is hashed only if the file has such requests."""
        self._unhashed.append(held)

    def shape(self, request_id: str | None) -> Shape | None:
        digest = self._requests[request_id].record.shape_hash if self.has(request_id) else None
        if digest in self._shapes:
            _use(self._shape_lines, digest, self._shape_lines[digest])
        else:
            self._past.names.check(digest)
        return self._shapes.get(digest)

    def listing(self, request_id: str | None) -> Listing | None:
        """None unless the file has that request, and all of its messages."""
        if not self.has(request_id):
            return None
        kept = self._follow(self._requests[request_id])
        listing = None if kept is None else self._looked_up(min(kept, len(self._last_found)))
        if listing is None and self._past:
            start_again()
        return listing

    def _follow(self, request: _Request) -> int | None:
        """Makes it the last request, and gives how many hashes it keeps of the one that was."""
        steps: list[ApiRequest] = []
        step: _Request | None = request
        while step and step is not self._last:
            steps.append(step.record)
            step = step.base if step.record.keep else None
        hashes = self._last_hashes[:] if step else []
        kept = len(hashes)
        for record in reversed(steps):
            if record.keep > len(hashes):
                return None
            hashes[record.keep :] = record.tail
            kept = min(kept, record.keep)
        self._last, self._last_hashes = request, hashes
        return kept

    def _looked_up(self, kept: int) -> Listing | None:
        self._hash_offered()
        rest = self._last_hashes[kept:]
        if not self._last_hashes or any(digest not in self._found for digest in rest):
            self._last_found = []
            return None
        for digest in filter(self._blob_lines.__contains__, rest):
            _use(self._blob_lines, digest, self._blob_lines[digest])
        self._last_found[kept:] = [self._found[digest] for digest in rest]
        return Listing(self._last_found, kept)

    def _hash_offered(self) -> None:
        for found in _candidates(self._unhashed):
            digest = _hash(found.message)
            if found.held or digest not in self._fresh:
                self._found[digest] = found
                self._fresh.add(digest)
                self._blob_lines.pop(digest, None)
        self._unhashed, self._fresh = [], set()


def _use(lines: dict[str | None, int], digest: str | None, line: int) -> None:
    """Moves it to the end."""
    lines.pop(digest, None)
    lines[digest] = line


def _candidates(offered: list[Held]) -> Iterator[Found]:
    for held in offered:
        yield Found(held.message, held)
        yield from (Found(message, None) for message in _other_forms(held))
    for is_reply, turn in groupby(offered, lambda held: held.kind == "reply"):
        if not is_reply:
            yield from (Found(message, None) for message in _merged_runs(list(turn)))


def _other_forms(held: Held) -> list[Json]:
    content = held.message["content"]
    if held.kind in ("context", "system"):
        return [user_message([block]) for block in content] if len(content) > 1 else []
    if held.kind == "talk" and isinstance(content, str):
        return [in_reminder(content), *(held.worded or ())]
    return []


def _merged_runs(turn: list[Held]) -> Iterator[Json]:
    """The ways in which the user rows between two replies may have become one message."""
    rows = tuple(held for held in turn if held.kind in ("result", "talk"))
    results = tuple(held for held in rows if held.kind == "result")
    neighbours = groupby(turn, lambda held: held.kind in ("result", "talk"))
    alike = groupby(rows, lambda held: held.kind)
    runs = {rows, results, *(tuple(run) for is_row, run in neighbours if is_row)}
    for run in runs.union(tuple(run) for _, run in alike):
        if len(run) > 1:
            yield user_message([b for held in run for b in blocks_of(held.message["content"])])


def _hash(message: Json) -> str:
    blocks = [
        {k: v for k, v in block.items() if k != "cache_control"}
        if isinstance(block, dict)
        else block
        for block in blocks_of(message["content"])
    ]
    plain = {"role": message["role"], "content": blocks}
    text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    # JavaScript writes a lone surrogate as an escape.
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()
