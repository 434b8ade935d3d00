"""Values that are not a message as a request has it: whole responses, and other APIs' shapes."""

from typing import Any

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects.base import Json, objects_in

_CONVERSE_KEYS = frozenset(
    {"text", "toolUse", "toolResult", "reasoningContent", "image", "document", "video"}
    | {"cachePoint", "guardContent"}
)
_AI_SDK_TYPES = ("tool-call", "tool-result")


def message_in(value: Json) -> Json:
    """The message of a whole response, without the usage and the ids that a request refuses."""
    if value.get("type") == "message" and ("usage" in value or "stop_reason" in value):
        return {"role": value.get("role"), "content": value.get("content")}
    if "role" in value:
        return value
    choice: Any = next(iter(objects_in(value.get("choices"))), value)
    if (choice is not value or "finish_reason" in choice) and isinstance(
        choice.get("message"), dict
    ):
        return dict(choice["message"])
    if value.get("object") == "response":
        raise InvalidInput("it is a whole Response, which is several items. Pass its `output`")
    return value


def refuse_other_apis(message: Json) -> None:
    """Their calls and results would go unseen, so a fold could part them."""
    content = message.get("content")
    if content is None and "parts" in message:
        raise _unsupported("Gemini's or the Vercel AI SDK's shape, with `parts`")
    for block in objects_in(content):
        if "type" not in block and len(block) == 1 and not _CONVERSE_KEYS.isdisjoint(block):
            raise _unsupported("the shape of Bedrock's Converse API")
        if block.get("type") in _AI_SDK_TYPES:
            raise _unsupported("the Vercel AI SDK's shape")


def _unsupported(shape: str) -> InvalidInput:
    return InvalidInput(f"it has {shape}. Convert it to OpenAI's or Anthropic's")
