"""From the framework's messages to the ledger's, and back."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    StatePart,
    ThinkingPart,
)
from pydantic_core import PydanticSerializationError, to_jsonable_python

from foldbook.adapter import copied

Json = dict[str, Any]

DIALECT = "pydantic-ai"
_FROM_URL_SAFE = str.maketrans("-_", "+/")


class _Origin(NamedTuple):
    message: int  # its position in the framework's history
    part: int  # 0 for a response, which is recorded whole


class History:
    """The framework's history as the ledger records it. Only what has changed is converted."""

    def __init__(self) -> None:
        self.recorded: list[Json] = []
        self._summaries: list[int] = []  # the positions of the framework's own
        self._states: dict[int, tuple[str, str]] = {}  # each `StatePart`'s kind and key
        self._origins: list[_Origin] = []  # of each in `recorded`
        self._positions: dict[bytes, list[int]] = {}  # in `recorded`, by `_signature`
        self._signatures: list[bytes] = []
        self._messages: list[ModelMessage] = []
        self._fields: list[Json] = []  # a copy of every part, to notice an edit
        self._sizes: list[int] = []  # how many parts each message has

    @property
    def summary_at(self) -> int | None:
        return self._summaries[-1] if self._summaries else None

    def update(self, messages: Sequence[ModelMessage]) -> None:
        known = messages[: len(self._sizes)]
        # Flat lists, since one for each message would keep the garbage collector busy.
        sizes = [len(message.parts) for message in known]
        if sizes != self._sizes or _fields_of(known) != self._fields:
            self._forget_from(self._first_edit(known))
        for position in range(len(self._sizes), len(messages)):
            message = messages[position]
            self._add(position, message)
            self._sizes.append(len(message.parts))
            self._fields += copied(_fields_of([message]))  # a tool may go on changing them
        self._messages = list(messages)

    def restate(self, view: list[Json]) -> bool:
        """Puts back, after the newest summary, any folded state still in effect. False if none."""
        latest = {name: position for position, name in self._states.items()}
        if not latest:
            return False
        shown = {part.get("record_id") for message in view for part in message["parts"]}
        statements = [self.recorded[position] for position in sorted(latest.values())]
        if folded := [m for m in statements if m["parts"][0]["record_id"] not in shown]:
            ours = (n for n, m in enumerate(view, 1) if _signature(m) not in self._positions)
            after = max(ours, default=0)
            view[after:after] = folded
        return bool(folded)

    def objects_for(self, view: list[Json]) -> list[ModelMessage]:
        """The view as the framework's own messages: the very ones, where they are unchanged."""
        if view == self.recorded:
            return self._messages
        # From the end, each is looked for before the one that follows it, as some are equal.
        found: list[tuple[int | None, ModelMessage]] = []
        before = len(self.recorded)
        for shown in reversed(view):
            equals = reversed(self._positions.get(_signature(shown), []))
            position = next((n for n in equals if n < before), None)
            if position is None:  # a summary, or a redacted message
                found.append((None, _loaded(shown)))
            else:
                found.append((self._origins[position].message, self._original(position, shown)))
                if position not in self._states:  # which `restate` may have moved
                    before = position
        messages = self._joined(reversed(found))
        if not self._messages[-1].parts:  # the framework asks again with an empty request
            messages.append(self._messages[-1])
        return messages

    def _add(self, position: int, message: ModelMessage) -> None:
        parts = _dumped(message)
        pieces = [[part] for part in parts] if isinstance(message, ModelRequest) else [parts]
        for part, held in enumerate(pieces):
            piece = {"kind": message.kind, "parts": held}
            if message.kind == "request" and held[0]["part_kind"] == "compaction":
                self._summaries.append(len(self.recorded))
            if message.parts and isinstance(state := message.parts[part], StatePart):
                self._states[len(self.recorded)] = (state.kind, state.key)
            self._signatures.append(_signature(piece))
            self._positions.setdefault(self._signatures[-1], []).append(len(self.recorded))
            self._origins.append(_Origin(position, part))
            self.recorded.append(piece)

    def _first_edit(self, messages: Sequence[ModelMessage]) -> int:
        start = 0
        for position, (message, size) in enumerate(zip(messages, self._sizes, strict=False)):
            if _fields_of([message]) != self._fields[start : start + size]:
                return position
            start += size
        return len(messages)

    def _forget_from(self, position: int) -> None:
        del self._sizes[position:]
        del self._fields[sum(self._sizes) :]
        while self._origins and self._origins[-1].message >= position:
            signature = self._signatures.pop()
            self._positions[signature].pop()
            if not self._positions[signature]:
                del self._positions[signature]
            self._origins.pop()
            self.recorded.pop()
            self._states.pop(len(self.recorded), None)
        self._summaries = [n for n in self._summaries if n < len(self.recorded)]

    def _original(self, position: int, shown: Json) -> ModelMessage:
        origin = self._origins[position]
        message = self._messages[origin.message]
        if isinstance(message, ModelRequest):
            part = message.parts[origin.part]
            return message if len(message.parts) == 1 else replace(message, parts=[part])
        if shown == self.recorded[position]:
            return message
        parts = [part for part in message.parts if not isinstance(part, ThinkingPart)]
        if len(parts) == len(shown["parts"]):  # its thinking is stale
            return replace(message, parts=parts)
        return replace(message, parts=_loaded(shown).parts)  # type: ignore[arg-type]

    def _joined(self, found: Iterator[tuple[int | None, ModelMessage]]) -> list[ModelMessage]:
        """Puts the parts of each request together again."""
        messages: list[ModelMessage] = []
        previous = None
        for origin, message in found:
            if origin is not None and origin == previous and isinstance(message, ModelRequest):
                parts: list[Any] = [*messages.pop().parts, *message.parts]
                messages.append(replace(message, parts=parts))
            else:
                messages.append(message)
            previous = origin
        return messages


def _fields_of(messages: Sequence[ModelMessage]) -> list[Json]:
    return [vars(part) for message in messages for part in message.parts]


def _dumped(message: ModelMessage) -> list[Json]:
    """Its parts, less their times and unset fields, which change with no edit."""
    raw: str | bytes
    try:
        raw = ModelMessagesTypeAdapter.dump_json([message], fallback=repr)
    except PydanticSerializationError:  # half an emoji, which `json` can write
        as_data = partial(to_jsonable_python, bytes_mode="base64", fallback=repr)
        raw = json.dumps(ModelMessagesTypeAdapter.dump_python([message]), default=as_data)
    parts = json.loads(raw, object_hook=_with_usual_base64, parse_constant=str)[0]["parts"]
    return [
        {
            name: value
            for name, value in part.items()
            if name != "timestamp" and (value is not None or name == "content")
        }
        for part in parts
    ]


def _with_usual_base64(value: Json) -> Json:
    """pydantic reads both alphabets, and a browser that shows the picture only this one."""
    if value.get("kind") == "binary" and "media_type" in value and type(value.get("data")) is str:
        value["data"] = value["data"].translate(_FROM_URL_SAFE)
    return value


def _loaded(message: Json) -> ModelMessage:
    return ModelMessagesTypeAdapter.validate_python([message])[0]


def _signature(message: Json) -> bytes:
    """The same with and without thinking, so that a reply is found when that has gone stale."""
    parts = [part for part in message["parts"] if part.get("part_kind") != "thinking"]
    try:
        spelled = orjson.dumps([message["kind"], parts])
    except orjson.JSONEncodeError:  # half an emoji, or a number of over 64 bits
        spelled = json.dumps([message["kind"], parts]).encode()
    return sha256(spelled).digest()
