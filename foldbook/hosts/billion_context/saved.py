"""A session as billion-context saved it, whichever kind of store it came from."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256

from foldbook.formats.dialects.base import Json, text_of
from foldbook.formats.text import well_formed

SUMMARY_ROW = "acp_summary_"
EXCLUSIONS = "orphanExcludedBlocks"


@dataclass
class SavedMessage:
    id: str
    body: Json
    at: int | None = None
    retired_at: int | None = None
    ref: str | None = None  # a copy that can be out of date


@dataclass
class SavedSession:
    id: str
    created: int | None
    saved: int | None
    title: str | None
    metadata: Json
    messages: list[SavedMessage]  # in reading order, rendered summaries included
    refs: dict[str, str]
    dead_refs: set[str]
    blocks: list[Json]
    kept_texts: dict[str, str] = field(default_factory=dict)
    parent: str | None = None
    fork_point: int | None = None
    folded: bool = False  # messages under a block, and the oldest ones, are left out
    complete: bool = False
    shows_gaps: bool = False  # a file is never complete, but says nothing about the database
    inherited: set[str] = field(default_factory=set)  # its ancestors' ids, up to the fork point
    stats: Json = field(default_factory=dict)
    is_early_build: bool = False  # one that saved the unfolded history in a file, such as 0.1.45


def ids_under_any_scheme(messages: list[SavedMessage]) -> set[str]:
    """The ids that these messages would have had under either of bili's two hashing schemes."""
    tools = {
        text_of(m.body.get("toolCallId")): m.body["toolName"]
        for m in messages
        if m.body.get("toolName")
    }
    return {
        "h_" + sha256(well_formed(seed).encode()).hexdigest()[:16]
        for message in messages
        for seed in _seeds(
            message.body, text_of(tools.get(text_of(message.body.get("toolCallId"))))
        )
    }


def without_copy_number(message_id: str) -> str:
    return re.sub(r"(?<=^h_[0-9a-f]{16})_\d+$", "", message_id)


def _seeds(body: Json, called_tool: str) -> Iterator[str]:
    role, kind, call, tool, text = (
        text_of(body.get(key)) for key in ("role", "contentType", "toolCallId", "toolName", "text")
    )
    is_result = kind == "tool-result"
    yield f"{role}|{kind}|{call}|{'' if is_result else tool}|{text}"
    if kind == "tool-call":
        with suppress(ValueError, RecursionError):
            arguments = json.loads(text)
            text = json.dumps(arguments, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    yield f"{role}|{kind}||{called_tool if is_result else tool}|{text}"
