"""A session's records, in the one shape that both an export and the database are read into."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AliasPath, Field, StrictBool

from foldbook.domain.values import Usage
from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.host import SourceFile
from foldbook.hosts.records import Identifier, Lenient, Moment, Record

_CONTENT_PARTS = ("text", "reasoning", "tool", "file", "compaction", "subtask")
_BOOKKEEPING_PARTS = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry")

Count = Lenient[Annotated[int, Field(ge=0, lt=2**40)]]
Cost = Lenient[Annotated[float, Field(ge=0, allow_inf_nan=False)]]


class Revert(Record):
    """An undo that can still be taken back. The next prompt deletes all from this point on."""

    message_id: Identifier = Field(None, alias="messageID")
    part_id: Identifier = Field(None, alias="partID")


class SessionInfo(Record):
    id: Identifier = None
    parent_id: Identifier = Field(None, alias="parentID")
    title: Lenient[str] = None
    directory: Lenient[str] = None
    created: Moment = Field(None, validation_alias=AliasPath("time", "created"))
    updated: Moment = Field(None, validation_alias=AliasPath("time", "updated"))
    revert: Lenient[Revert] = None


class Tokens(Record):
    total: Count = None
    input: Count = None  # without what was read from the cache or written to it
    output: Count = None
    reasoning: Count = None
    cache_read: Count = Field(None, validation_alias=AliasPath("cache", "read"))
    cache_write: Count = Field(None, validation_alias=AliasPath("cache", "write"))

    def usage(self, cost: float | None) -> Usage | None:
        """None for a reply that did not get as far as its figures, which are then all zero."""
        sent = (self.input or 0) + (self.cache_read or 0) + (self.cache_write or 0)
        written = self.output or 0
        if self.total != sent + written:  # older versions count reasoning within the output
            written += self.reasoning or 0
        return Usage(sent or None, self.cache_read, written, cost) if sent or written else None


class MessageInfo(Record):
    id: Identifier = None
    role: Any = None
    parent_id: Identifier = Field(None, alias="parentID")  # the prompt that a reply answers
    created: Moment = Field(None, validation_alias=AliasPath("time", "created"))
    completed: Moment = Field(None, validation_alias=AliasPath("time", "completed"))
    provider: Identifier = Field(None, alias="providerID")
    model: Identifier = Field(None, alias="modelID")
    summary: Lenient[StrictBool] = None  # on a prompt, this field holds diffs instead
    finish: Any = None
    error: Any = None
    tokens: Lenient[Tokens] = None
    cost: Cost = None

    @property
    def is_summary(self) -> bool:
        return self.role == "assistant" and bool(self.summary)

    @property
    def is_unfinished_reply(self) -> bool:
        return self.role == "assistant" and not (self.completed or self.finish or self.error)

    @property
    def usage(self) -> Usage | None:
        return self.tokens.usage(self.cost) if self.tokens else None


class Message(NamedTuple):
    id: str
    info: MessageInfo
    parts: list[Json]  # as they came, since they are stored

    def part_of_type(self, kind: str) -> Json | None:
        return next((part for part in self.parts if part.get("type") == kind), None)

    @property
    def is_from_a_model(self) -> bool:
        """opencode also writes replies itself, for the commands that a person runs through it."""
        info = self.info
        has_failed = info.error or (info.completed and not self.parts)
        was_attempted = has_failed or self.part_of_type("step-start")
        return info.role == "assistant" and bool(info.usage or was_attempted)


class Removal(NamedTuple):
    """opencode deleted a message, or one part of it."""

    time: int | None
    message_id: str
    part_id: str | None


class History(NamedTuple):
    info: SessionInfo
    records: Sequence[Message | Removal]  # in the order that they happened
    output_folder: Path | None = None  # where the store keeps tool output that was too long to send


def read_message(value: object, file: SourceFile, label: str) -> Message | None:
    """Takes `{"info": ..., "parts": [...]}`. Gives None, after a note, if that is no message."""
    info = MessageInfo.model_validate(object_at(value, "info"))
    if not info.id:
        file.skip(None, f"{label} has no info.id, as in opencode 2")
        return None
    listed = object_at(value).get("parts")
    parts = objects_in(listed)
    if listed and parts != listed:
        file.skip(None, f"{label} has parts that are not JSON objects")
    for part in parts:
        if (kind := part.get("type")) not in (*_CONTENT_PARTS, *_BOOKKEEPING_PARTS):
            file.unknown(None, f"a part's type, {text_of(kind):.60},")
    return Message(info.id, info, parts)
