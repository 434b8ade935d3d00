"""Requests that Claude Code has recorded itself, each as a list of its messages' hashes.

A message that the rows already spell out is not written again, so those are hashed here.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from foldbook.formats.dialects.base import Json
from foldbook.hosts.claude_code.rows import ApiRequest, Blob, Shape, ShapeRecord
from foldbook.hosts.claude_code.wording import Held, blocks_of, in_reminder, user_message
from foldbook.hosts.host import SourceFile
from foldbook.hosts.records import checked

RECORD_TYPES = ("api-request", "api-request-blob", "api-request-shape")


class Found(NamedTuple):
    message: Json
    held: Held | None  # the message of the conversation that it is equal to


class _Request(NamedTuple):
    record: ApiRequest
    base: "_Request | None"


class Recorded:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self._requests: dict[str | None, _Request] = {}
        self._shapes: dict[str | None, Shape] = {}
        self._found: dict[str, Found] = {}
        self._unhashed: list[Held] = []
        self._last: tuple[_Request | None, list[str]] = (None, [])

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    def take(self, line: int, record: Json) -> None:
        if record["type"] == "api-request-blob":
            if blob := checked(Blob, record, self._file, line):
                self._found.setdefault(blob.hash, Found(blob.message, None))
        elif record["type"] == "api-request-shape":
            if shape := checked(ShapeRecord, record, self._file, line):
                self._shapes[shape.shape_hash] = shape.shape
        elif request := checked(ApiRequest, record, self._file, line):
            self._requests[request.id] = _Request(request, self._requests.get(request.base))

    def offer(self, held: Held) -> None:
        """A message that a request may name. It is hashed only if the file has such requests."""
        self._unhashed.append(held)

    def shape(self, request_id: str | None) -> Shape | None:
        request = self._requests.get(request_id)
        return self._shapes.get(request.record.shape_hash) if request else None

    def messages(self, request_id: str | None) -> list[Found] | None:
        """None unless the file has that request, and all of its messages."""
        request = self._requests.get(request_id)
        hashes = self._hashes(request) if request else None
        if hashes is None:
            return None
        self._last = request, hashes
        for found in _candidates(self._unhashed):
            digest = _hash(found.message)
            if found.held or digest not in self._found:
                self._found[digest] = found
        self._unhashed = []
        try:
            return [self._found[digest] for digest in hashes]
        except KeyError:
            return None

    def _hashes(self, request: _Request) -> list[str] | None:
        steps: list[ApiRequest] = []
        step: _Request | None = request
        while step and step is not self._last[0]:
            steps.append(step.record)
            step = step.base if step.record.keep else None
        hashes = list(self._last[1]) if step else []
        for record in reversed(steps):
            if record.keep > len(hashes):
                return None
            hashes[record.keep :] = record.tail
        return hashes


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
