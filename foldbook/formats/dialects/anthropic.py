"""Anthropic's Messages API."""

from itertools import takewhile

from foldbook.domain.values import Kind
from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    call_part,
    has_block,
    labelled,
    object_at,
    objects_in,
    text_of,
)

_THINKING = ("thinking", "redacted_thinking")
_OWN_BLOCKS = (*_THINKING, "tool_use", "tool_result", "server_tool_use", "image", "document")


class Anthropic(Dialect):
    name = "anthropic"
    media_types = ("image", "document")

    def claims(self, message: Json) -> bool:
        return has_block(message, _OWN_BLOCKS)

    def block_parts(self, block: Json) -> list[Part]:
        match block.get("type"):
            case "tool_use":
                return [call_part(block.get("id"), block.get("name"), block.get("input"))]
            case "tool_result":
                call_id, failed = block.get("tool_use_id"), block.get("is_error")
                return self.result_parts(call_id, block.get("content"), failed)
            case "thinking":
                return [Part("reasoning", text_of(block.get("thinking")))]
            case "redacted_thinking":
                return [Part("reasoning", ""), Part("opaque", text_of(block.get("data")))]
            case "document" if object_at(block, "source").get("type") == "text":
                return [Part("text", text_of(block["source"].get("data")))]
        return super().block_parts(block)

    def reply_kind(self, parts: list[Part]) -> Kind:
        # The API merges neighbouring assistant messages into one turn.
        only_thinking = parts and all(part.kind in ("reasoning", "opaque") for part in parts)
        return "reasoning" if only_thinking else "piece"

    def add_label(self, message: Json, label: str) -> None:
        blocks = objects_in(message.get("content"))
        thinking = len(list(takewhile(lambda block: block.get("type") in _THINKING, blocks)))
        if blocks and thinking == len(blocks):
            return
        # Results must come first in their turn, so the label goes inside the first one.
        holder = blocks[0] if blocks and blocks[0].get("type") == "tool_result" else message
        holder["content"] = labelled(holder.get("content"), label, {"type": "text"}, thinking)

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def tool_results(self, results: list[Part]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text}
            | ({"is_error": True} if result.kind == "failure" else {})
            for result in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []
