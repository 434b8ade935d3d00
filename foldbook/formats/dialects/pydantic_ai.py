"""pydantic-ai's messages, in the JSON of its `ModelMessagesTypeAdapter`.

The adapter records each part of a request as a message of its own. A fold can then take a tool's
result, and leave the system prompt or the task that came in the same request.
"""

from collections.abc import Collection

from foldbook.domain.values import Trait
from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    Treatment,
    call_part,
    object_at,
    objects_in,
    text_of,
)

CALLS = ("tool-call", "builtin-tool-call")
_RETURNS = ("tool-return", "builtin-tool-return")
_MEDIA = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
# From these, the framework works out the tools, settings and instructions of later requests.
_RECORDS = (
    "capability-load-delta",
    "instruction-baseline",
    "instruction-delta",
    "model-settings-delta",
    "tool-availability-delta",
)
_TOOLS_THAT_LOAD = ("capability-load", "tool-search")


class PydanticAI(Dialect):
    name = "pydantic-ai"

    def role(self, message: Json) -> str:
        if message.get("kind") != "request":
            return "assistant" if message.get("kind") == "response" else ""
        parts = objects_in(message.get("parts"))
        kinds = [part.get("part_kind") for part in parts]
        if "system-prompt" in kinds:
            return "system"
        if "user-prompt" in kinds or "speech" in kinds:
            return "user"
        # As the user's, a demand to try again would pass for the newest task.
        return "tool" if any(map(is_result, parts)) else "host"

    def parts(self, message: Json) -> list[Part]:
        return [read for part in objects_in(message.get("parts")) for read in self._read(part)]

    def _read(self, part: Json) -> list[Part]:
        kind, content = part.get("part_kind"), part.get("content")
        call_id = part.get("tool_call_id")
        if kind in CALLS:
            is_plain = kind == "tool-call"
            return [call_part(call_id, part.get("tool_name"), part.get("args"), is_plain=is_plain)]
        if is_result(part):
            failed = kind == "retry-prompt" or part.get("outcome") in ("failed", "retried")
            return self.result_parts(call_id, content, failed)
        match kind:
            case "system-prompt" | "user-prompt" | "text" | "file":
                return self.content_parts([content] if isinstance(content, dict) else content)
            case "thinking":
                return [Part("thinking", text_of(content))]
            case "speech":
                return [Part("text", text_of(part.get("transcript")))]
            case "compaction":
                sealed = text_of(part.get("encrypted_content"))
                return [Part("text", text_of(content)), Part("opaque", sealed)]
        said = self.data_parts(part if content is None else content)
        return [Part("other", read.text) if read.kind == "text" else read for read in said]

    def treatment(self, block: Json) -> Treatment | None:
        is_media = block.get("kind") in _MEDIA and not block.keys().isdisjoint(
            ("media_type", "url", "file_id")
        )
        return "media" if is_media else None

    def block_parts(self, block: Json) -> list[Part]:
        if self.treatment(block):
            return [Part("media", f"[{block.get('media_type') or block['kind']}]")]
        if block.get("kind") in ("text-content", "structured-content") and "content" in block:
            return [Part("text", text_of(block["content"]))]
        return [] if block.get("kind") == "cache-point" else self.data_parts(block)

    def data_parts(self, value: object) -> list[Part]:
        apart: list[Part] = []

        def without_media(inner: object) -> object:
            if isinstance(inner, list):
                return list(map(without_media, inner))
            if not isinstance(inner, dict):
                return inner
            if self.treatment(inner):
                apart.extend(self.block_parts(inner))
                return apart[-1].text
            return {key: without_media(item) for key, item in inner.items()}

        return super().data_parts(without_media(value)) + apart

    def trait(self, message: Json) -> Trait:
        parts = objects_in(message.get("parts"))
        if message.get("kind") == "response" and any(map(_is_compaction, parts)):
            return "compaction"
        if parts and all(part.get("scope") == "request" for part in parts):
            return "passing" if self.role(message) == "system" else ""
        return "state" if any(map(_is_state, parts)) else ""

    def without_signed_thinking(self, message: Json) -> Json | None:
        parts = objects_in(message.get("parts"))
        if not any(map(_is_signed_by_claude, parts)):
            return None
        return message | {"parts": [p for p in parts if p.get("part_kind") != "thinking"]}

    def user_message(self, text: str) -> Json:
        return {"kind": "request", "parts": [{"content": text, "part_kind": "user-prompt"}]}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        """Labels serve a model that folds for itself, and the adapter offers no such tool."""


def is_result(part: Json) -> bool:
    kind = part.get("part_kind")
    return kind in _RETURNS or (kind == "retry-prompt" and bool(part.get("tool_name")))


def _is_compaction(part: Json) -> bool:
    return part.get("part_kind") == "compaction" and bool(
        part.get("content") or part.get("encrypted_content")
    )


def _is_state(part: Json) -> bool:
    if part.get("part_kind") == "capability":
        is_instruction = object_at(part, "rendering").get("voice") == "instruction"
        return is_instruction or "compaction_survival" in part
    return part.get("part_kind") in _RECORDS or part.get("tool_kind") in _TOOLS_THAT_LOAD


def _is_signed_by_claude(part: Json) -> bool:
    """Other providers' signatures are not bound to what precedes them, and they want them back."""
    is_signed = part.get("part_kind") == "thinking" and bool(part.get("signature"))
    return is_signed and part.get("provider_name") in ("anthropic", "bedrock")
