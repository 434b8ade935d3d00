"""The interface of a dialect, and the shape that they all share: a role and some content."""

import json
from typing import Any, Literal, NamedTuple

from foldbook.domain.values import Kind

Json = dict[str, Any]

TEXT_TYPES = ("text", "input_text", "output_text")


class Part(NamedTuple):
    """A piece of a message, in no dialect."""

    kind: Literal["text", "reasoning", "call", "result", "failure", "media", "opaque"]
    text: str
    call_id: str = ""
    tool: str = ""


class Dialect:
    name = "plain"
    media_types: tuple[str, ...] = ("input_audio",)

    def claims(self, message: Json) -> bool:
        """Whether no other wire dialect has this shape."""
        return False

    def role(self, message: Json) -> str:
        return text_of(message.get("role"))

    def parts(self, message: Json) -> list[Part]:
        return self.content_parts(message.get("content"))

    def reply_kind(self, parts: list[Part]) -> Kind:
        """How an assistant message is tied to the next one."""
        return ""

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def add_label(self, message: Json, label: str) -> None:
        """Shows `label` to the model, leaving tool arguments and reasoning as they are."""
        message["content"] = labelled(message.get("content"), label, {"type": "text"})

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        raise NotImplementedError

    def tool_results(self, results: list[Part]) -> list[Json]:
        """The messages that answer some calls."""
        raise NotImplementedError

    def content_parts(self, content: object) -> list[Part]:
        if isinstance(content, str):
            return [Part("text", content)]
        if not isinstance(content, list):
            return [] if content is None else [Part("text", text_of(content))]
        return [
            part
            for block in content
            for part in (
                self.block_parts(block)
                if isinstance(block, dict)
                else [Part("text", text_of(block))]
            )
        ]

    def block_parts(self, block: Json) -> list[Part]:
        kind = block.get("type")
        if kind in TEXT_TYPES:
            return [Part("text", text_of(block.get("text")))]
        if kind in self.media_types:
            return [Part("media", f"[{kind}]")]
        return [Part("text", text_of(block))]

    def result_parts(self, call_id: object, content: object, failed: object = False) -> list[Part]:
        inner = self.content_parts(content)
        text = "\n".join([part.text for part in inner if part.kind != "media"])
        result = Part("failure" if failed else "result", text, text_of(call_id))
        return [result, *(part for part in inner if part.kind == "media")]


def text_of(value: object) -> str:
    """A field as text, whatever a host has put there."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def object_at(value: object, *path: str) -> Json:
    """The JSON object at `path`, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def has_block(message: Json, types: tuple[str, ...]) -> bool:
    for block in content if type(content := message.get("content")) is list else ():
        if type(block) is dict and block.get("type") in types:
            return True
    return False


def call_part(call_id: object, tool: object, arguments: object) -> Part:
    return Part("call", text_of(arguments), text_of(call_id), text_of(tool))


def labelled(content: object, label: str, text_block: Json, position: int = 0) -> object:
    if isinstance(content, list):
        return [*content[:position], text_block | {"text": label}, *content[position:]]
    if isinstance(content, str) and content:
        return f"{label} {content}"
    return content or label
