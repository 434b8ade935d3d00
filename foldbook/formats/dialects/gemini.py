"""Gemini's messages, as Gemini CLI keeps them."""

from collections.abc import Collection

from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    call_part,
    object_at,
    objects_in,
    text_of,
)

MEDIA_FIELDS = ("inlineData", "fileData")


class Gemini(Dialect):
    """A message is a role and its `parts`. A part has no type: its one main field tells."""

    name = "gemini"

    def role(self, message: Json) -> str:
        role = super().role(message)
        return "assistant" if role == "model" else role

    def parts(self, message: Json) -> list[Part]:
        return self.content_parts(message.get("parts", message.get("content")))

    def block_parts(self, block: Json) -> list[Part]:
        if call := object_at(block, "functionCall"):
            return [call_part(_call_id(call), call.get("name"), call.get("args"))]
        if answer := object_at(block, "functionResponse"):
            return self._result_parts(answer)
        if "text" in block:
            return [Part("thinking" if block.get("thought") else "text", text_of(block["text"]))]
        for field in MEDIA_FIELDS:
            if field in block:
                return [Part("media", f"[{field}]")]
        return super().block_parts(block)

    def _result_parts(self, answer: Json) -> list[Part]:
        """A response is any object. Most have just an `output`, or just an `error`."""
        response = object_at(answer, "response")
        is_plain = response.keys() in ({"output"}, {"error"})
        value = next(iter(response.values())) if is_plain else answer.get("response")
        content = [{"text": text_of(value)}, *objects_in(answer.get("parts"))]
        return self.result_parts(_call_id(answer), content, "error" in response)

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        if "parts" not in message:
            super().add_label(message, label, parsed_calls)
            return
        parts = objects_in(message["parts"])
        has_results = any("functionResponse" in part for part in parts)  # those must come first
        message["parts"] = [*parts, {"text": label}] if has_results else [{"text": label}, *parts]


def _call_id(call_or_answer: Json) -> object:
    """Without ids, Gemini pairs a result with its call by the tool's name."""
    return call_or_answer.get("id") or call_or_answer.get("name")
