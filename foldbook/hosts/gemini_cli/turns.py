"""Gemini CLI's records, and the message that each stands for."""

import json
import re
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from foldbook.domain.values import Usage
from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.host import texts_in
from foldbook.hosts.records import Identifier, Lenient, Moment, Record

ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"  # the stock reply to a summary

_INJECTED = ("<session_context>", "<hook_context>")
_START_OF_FILES = "--- Content from referenced files ---"
_COMMAND = re.compile(r"/[a-z][\w:-]*(\s|$)")

_Count = Lenient[Annotated[int, Field(ge=0, lt=2**40)]]


class Header(Record):
    """The first record, or some of its fields in a `$set`."""

    session_id: Identifier = Field(None, alias="sessionId")
    start_time: Moment = Field(None, alias="startTime")
    last_updated: Moment = Field(None, alias="lastUpdated")
    summary: Lenient[str] = None
    messages: Lenient[list[Any]] = None


class Update(Record):
    id: Identifier = None
    content: Any = None


class Patch(Update):
    """It may be one update itself, and may list more."""

    updates: list[Update] = Field([])
    remove_ids: list[Identifier] = Field([], alias="removeIds")
    order_ids: list[Identifier] = Field([], alias="orderIds")


class Tokens(Record):
    input: _Count = None  # cached included
    cached: _Count = None
    output: _Count = None
    thoughts: _Count = None

    def usage(self) -> Usage:
        """Thoughts count as output, as they do with other providers."""
        output = (self.output or 0) + self.thoughts if self.thoughts else self.output
        return Usage(self.input or None, self.cached, output)


class MessageRecord(Record):
    id: Identifier = None
    type: str
    timestamp: Moment = None
    content: Any = None
    typed: Any = Field(None, alias="displayContent")  # where the host has added to a prompt
    thoughts: Any = None
    tool_calls: Any = Field(None, alias="toolCalls")
    model: Identifier = None
    tokens: Lenient[Tokens] = None

    @property
    def is_reply(self) -> bool:
        """Whether a model gave it. The host also writes copies and stock replies."""
        has_signs = self.model or self.tokens or isinstance(self.content, str)
        return self.type == "gemini" and bool(has_signs)

    @property
    def is_local_command(self) -> bool:
        """The interface records these as plain text, and never sends them."""
        is_text = self.type == "user" and isinstance(self.content, str)
        return is_text and bool(_COMMAND.match(self.content))


class Turn(NamedTuple):
    id: str
    line: int | None
    record: MessageRecord
    parts: list[Json]

    @classmethod
    def of(cls, turn_id: str, line: int | None, record: MessageRecord) -> "Turn":
        parts = _reply_parts(record) if record.type == "gemini" else _parts_in(record.content)
        return cls(turn_id, line, record, list(map(_with_sent_id, parts)))

    @property
    def role(self) -> str:
        return "model" if self.record.type == "gemini" else "user"

    @property
    def is_acknowledgement(self) -> bool:
        is_stock = self.role == "model" and not self.record.is_reply
        return is_stock and self.parts == [{"text": ACKNOWLEDGEMENT}]

    @property
    def is_summary(self) -> bool:
        return self.role == "user" and any("<state_snapshot>" in t for t in texts_in(self.parts))

    def message(self, parts: list[Json] | None = None) -> Json:
        return {"role": self.role, "parts": self.parts if parts is None else parts}

    def sent_parts(self) -> list[Json]:
        return [part for part in self.parts if not part.get("thought")]

    def substance(self) -> list[Json]:
        """What a copy of it also has. Only a copy has the signatures."""
        return [
            {key: value for key, value in part.items() if key != "thoughtSignature"}
            for part in self.sent_parts()
        ]

    def identity(self) -> str:
        """Equal for a message and its copy, even if the copy's results are cut short."""
        calls = self.ids_of("functionCall") + self.ids_of("functionResponse")
        return json.dumps([self.role, calls or "".join(texts_in(self.sent_parts())).strip()])

    def ids_of(self, kind: str) -> list[str]:
        held = (object_at(part, kind) for part in self.parts if kind in part)
        return [text_of(inner.get("id") or inner.get("name")) for inner in held]

    def injected(self) -> list[int]:
        """The positions of the parts that the host wrote: its context, and files named by `@`."""
        if self.role == "model":
            return [0] if self.is_acknowledgement else []
        if self.ids_of("functionResponse"):
            return []
        texts = [text_of(part.get("text")).strip() for part in self.parts]
        files = texts.index(_START_OF_FILES) if _START_OF_FILES in texts else len(texts)
        return [n for n, text in enumerate(texts) if n >= files or text.startswith(_INJECTED)]

    def typed_command(self) -> str | None:
        """The custom command that was typed, if this is the prompt that it stands for."""
        typed = "".join(texts_in(self.record.typed))
        is_expanded = _COMMAND.match(typed) and typed not in "".join(texts_in(self.parts))
        return typed if is_expanded else None

    def results(self) -> "Turn | None":
        """The answer to a reply's calls. Older versions record it nowhere but beside the calls."""
        parts = [part for call in objects_in(self.record.tool_calls) for part in _result_of(call)]
        record = MessageRecord(type="user", content=parts)
        return Turn.of(results_id(self.id), self.line, record) if parts else None


def results_id(reply_id: str) -> str:
    """The id that the host itself gives to a reply's results, when it resumes."""
    return f"{reply_id}_response"


def _parts_in(content: object) -> list[Json]:
    items = content if isinstance(content, list) else [content]
    return [item if isinstance(item, dict) else {"text": text_of(item)} for item in items if item]


def _reply_parts(record: MessageRecord) -> list[Json]:
    """A reply is first written as text, with its thoughts and calls beside it."""
    parts = _parts_in(record.content)
    if not any(part.get("thought") for part in parts):
        parts = [*map(_thought_part, objects_in(record.thoughts)), *parts]
    if not any("functionCall" in part for part in parts):
        for call in objects_in(record.tool_calls):
            parts.append({"functionCall": {key: call.get(key) for key in ("id", "name", "args")}})
    return parts


def _thought_part(thought: Json) -> Json:
    subject, text = text_of(thought.get("subject")), text_of(thought.get("description"))
    return {"text": f"**{subject}** {text}" if subject else text, "thought": True}


def _result_of(call: Json) -> list[Json]:
    result = call.get("result")
    if isinstance(result, str):
        answer = {"id": call.get("id"), "name": call.get("name"), "response": {"output": result}}
        return [{"functionResponse": answer}]
    # A call's copy can hold the answers to its neighbours too.
    own = (None, call.get("id"))
    return [p for p in _parts_in(result) if object_at(p, "functionResponse").get("id") in own]


def _with_sent_id(part: Json) -> Json:
    """The host records a call's id with `<tool>__` in front, and sends it without."""
    for kind in ("functionCall", "functionResponse"):
        inner = object_at(part, kind)
        if isinstance(call_id := inner.get("id"), str):
            return part | {kind: inner | {"id": call_id.removeprefix(f"{inner.get('name')}__")}}
    return part
