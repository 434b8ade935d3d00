"""LangChain's messages, as `foldbook.langchain` records them.

Roles and calls are spelled as in Chat Completions. Content is as LangChain holds it, so its blocks
are LangChain's standard ones or any provider's own.
"""

from collections.abc import Collection

from foldbook.domain.values import Kind
from foldbook.formats.dialects.anthropic import TREATMENTS, Anthropic
from foldbook.formats.dialects.base import (
    Json,
    Part,
    call_part,
    labelled,
    object_at,
    objects_in,
    text_of,
)

_MEDIA = ("image", "image_url", "audio", "input_audio", "video", "file", "media")
_MORE_MEDIA = ("input_image", "input_file")  # of the Responses API
# A call is in `tool_calls`, and most providers repeat it in the content as one of these.
_COPIES_OF_CALLS = ("tool_use", "tool_call", "invalid_tool_call", "function_call")
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


class LangChain(Anthropic):
    name = "langchain"
    treatments = TREATMENTS | dict.fromkeys((*_MEDIA, *_MORE_MEDIA), "media")

    def parts(self, message: Json) -> list[Part]:
        if message.get("role") == "tool":
            failed = message.get("status") == "error"
            return self.result_parts(message.get("tool_call_id"), message.get("content"), failed)
        parts = self.content_parts(message.get("content") or None)
        if reasoning := object_at(message, "additional_kwargs").get("reasoning_content"):
            parts.insert(0, Part("thinking", text_of(reasoning)))
        for call in objects_in(message.get("tool_calls")):
            tool = object_at(call, "function")
            parts.append(call_part(call.get("id"), tool.get("name"), tool.get("arguments")))
        return parts

    def block_parts(self, block: Json) -> list[Part]:
        block = _unwrapped(block)
        match block.get("type"):
            case kind if kind in _COPIES_OF_CALLS:
                return []
            case "reasoning" | "reasoning_content":
                return _reasoning_parts(block)
            case "server_tool_result":  # its call is in the same message, and needs no pairing
                return self.data_parts(block)
        return super().block_parts(block)

    def reply_kind(self, message: Json, parts: list[Part]) -> Kind:
        return ""  # a reply is always one message

    def without_signed_thinking(self, message: Json) -> Json | None:
        if not any(map(_is_signed, objects_in(message.get("content")))):
            return None
        if object_at(message, "response_metadata").get("model_provider") == "google_genai":
            return None  # Gemini signs its thinking too, and wants it back
        # Neighbouring thinking blocks must go together, so unsigned ones go along.
        return message | {"content": [b for b in message["content"] if not _is_thinking(b)]}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        content = message.get("content")
        blocks = content if isinstance(content, list) else []
        after_thinking = max((n for n, b in enumerate(blocks, 1) if _is_thinking(b)), default=0)
        message["content"] = labelled(content, label, {"type": "text"}, after_thinking)


def _unwrapped(block: Json) -> Json:
    """Among standard blocks, one that only its provider has is inside a wrapper."""
    return object_at(block, "value") if block.get("type") == "non_standard" else block


def _is_thinking(block: object) -> bool:
    return _unwrapped(object_at(block)).get("type") in _THINKING


def _reasoning_parts(block: Json) -> list[Part]:
    """Of LangChain's standard block, OpenAI's or Bedrock's."""
    pieces = [object_at(block, "reasoning_content"), *objects_in(block.get("summary"))]
    texts = [block.get("reasoning"), *(piece.get("text") for piece in pieces)]
    if text := "\n".join(text_of(text) for text in texts if text):
        return [Part("thinking", text)]
    return [Part("thinking", ""), Part("opaque", _signature(block))]  # all that it has


def _signature(block: Json) -> str:
    holders = (block, object_at(block, "extras"), object_at(block, "reasoning_content"))
    return "".join(text_of(h.get("signature") or h.get("redacted_content")) for h in holders)


def _is_signed(block: Json) -> bool:
    block = _unwrapped(block)
    return block.get("type") == "redacted_thinking" or (
        _is_thinking(block) and bool(_signature(block))
    )
