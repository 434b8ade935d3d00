"""Anthropic's Messages API. docs/model-apis.md has the source of each rule."""

from collections.abc import Collection

from foldbook.domain.values import Kind, Trait
from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    Treatment,
    call_part,
    has_block,
    labelled,
    link_part,
    object_at,
    objects_in,
    text_of,
)

_THINKING = ("thinking", "redacted_thinking")
_SERVER_RESULTS = (
    "advisor_tool_result",
    "bash_code_execution_tool_result",
    "code_execution_tool_result",
    "mcp_tool_result",
    "text_editor_code_execution_tool_result",
    "tool_search_tool_result",
    "web_fetch_tool_result",
    "web_search_tool_result",
)
_ONLY_IN_RESULTS = ("tool_reference", "browser_state")
TREATMENTS: dict[str, Treatment] = {
    **dict.fromkeys(("text", *_THINKING, "search_result", "fallback", *_ONLY_IN_RESULTS), "talk"),
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), "call"),
    **dict.fromkeys(("tool_result", *_SERVER_RESULTS), "result"),
    **dict.fromkeys(("image", "document", "container_upload"), "media"),
    **dict.fromkeys(("compaction", "mcp_tool_listing", "tool_addition", "tool_removal"), "state"),
}

_OWN_BLOCKS = TREATMENTS.keys() - {"text"}
_NO_TEXT_AHEAD = (*_THINKING, "compaction", "fallback")
_TEXT_MAY_JOIN = ("text", "image", "document")  # in a tool's result


class Anthropic(Dialect):
    name = "anthropic"
    treatments = TREATMENTS

    def claims(self, message: Json) -> bool:
        return has_block(message, _OWN_BLOCKS) or "clear_at" in message

    def parts(self, message: Json) -> list[Part]:
        parts = super().parts(message)
        if has_block(message, ("fallback",)):
            # The model that gave way may have begun calls, which will never be answered.
            blocks = objects_in(message["content"])
            last = max(n for n, block in enumerate(blocks) if block.get("type") == "fallback")
            given_up = {text_of(b.get("id")) for b in blocks[:last] if b.get("type") == "tool_use"}
            return [Part("other", p.text) if p.call_id in given_up else p for p in parts]
        return parts

    def block_parts(self, block: Json) -> list[Part]:
        kind = text_of(block.get("type"))
        if self.treatment(block) == "call":
            return _call_parts(block)
        if kind.endswith("tool_result"):
            status = block.get("status")
            failed = block.get("is_error") or status == "failed"
            call_id, content = block.get("tool_use_id"), block.get("content")
            return self.result_parts(call_id, content, failed, stays_open=status == "running")
        match kind:
            case "thinking":
                return [Part("thinking", text_of(block.get("thinking")))]
            case "redacted_thinking":
                return [Part("thinking", ""), Part("opaque", text_of(block.get("data")))]
            case "compaction":
                return [Part("text", text_of(block.get("content")))]
            case "document" if object_at(block, "source").get("type") in ("text", "content"):
                source = block["source"]
                return self.content_parts(source.get("data", source.get("content")))
        return super().block_parts(block)

    def reply_kind(self, message: Json, parts: list[Part]) -> Kind:
        # The API merges neighbouring assistant messages into one turn.
        only_thinking = parts and all(part.kind in ("thinking", "opaque") for part in parts)
        return "reasoning" if only_thinking else "piece"

    def trait(self, message: Json) -> Trait:
        if message.get("clear_at") == "next_user_message":
            return "passing"
        trait: Trait = ""
        for block in objects_in(message.get("content")):
            if block.get("type") == "compaction":
                if block.get("content"):  # without, it has failed and does nothing
                    return "compaction"
            elif self.treatment(block) == "state":
                trait = "state"
            elif block.get("status") == "running":
                trait = trait or "running"
        return trait

    def without_signed_thinking(self, message: Json) -> Json | None:
        if not has_block(message, _THINKING) or not any(map(_is_signed, message["content"])):
            return None
        # Neighbouring thinking blocks must go together, so unsigned ones go along.
        return message | {"content": [b for b in message["content"] if _type(b) not in _THINKING]}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        content = message.get("content")
        if message.get("role") == "system":
            return  # text can change where it may stand
        if has_block(message, ("tool_result",)):
            # Text beside the results would end a turn that a server tool or a program still has.
            for block in objects_in(content):
                if _takes_text(block) and text_of(block.get("tool_use_id")) not in parsed_calls:
                    block["content"] = labelled(block.get("content"), label, {"type": "text"})
                    break
            return
        blocks = content if isinstance(content, list) else []
        position = _first_position_for_text(blocks)
        if not blocks or position < len(blocks):
            message["content"] = labelled(content, label, {"type": "text"}, position)

    def calls_by_programs(self, message: Json) -> list[str]:
        return [text_of(b.get("id")) for b in objects_in(message.get("content")) if _program_of(b)]

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def tool_results(self, results: list[Part]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text}
            | ({"is_error": True} if result.failed else {})
            for result in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


def _call_parts(block: Json) -> list[Part]:
    program = _program_of(block)
    is_plain = block["type"] == "tool_use" and not program and not block.get("toolset_name")
    call = call_part(block.get("id"), block.get("name"), block.get("input"), is_plain=is_plain)
    return [link_part(program, stays_open=True), call] if program else [call]


def _program_of(block: Json) -> object:
    """The id of the code execution that made this call, if the model did not make it itself."""
    return object_at(block, "caller").get("tool_id") if "id" in block else None


def _type(block: object) -> object:
    return block.get("type") if isinstance(block, dict) else None


def _is_signed(block: object) -> bool:
    signed = _type(block) == "thinking" and bool(object_at(block).get("signature"))
    return signed or _type(block) == "redacted_thinking"


def _takes_text(block: Json) -> bool:
    inner = objects_in(block.get("content"))
    return _type(block) == "tool_result" and all(_type(b) in _TEXT_MAY_JOIN for b in inner)


def _first_position_for_text(blocks: list[object]) -> int:
    """After all thinking, which is bound to what precedes it, and not ahead of a server result."""
    fixed = [n for n, block in enumerate(blocks, 1) if _type(block) in _NO_TEXT_AHEAD]
    position = max(fixed, default=0)
    while position < len(blocks) and _type(blocks[position]) in _SERVER_RESULTS:
        position += 1
    return position
