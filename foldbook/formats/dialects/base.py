"""The interface of a dialect, and the shape that they all share: a role and some content."""

import json
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from foldbook.domain.values import Kind, Trait

Json = dict[str, Any]

TEXT_TYPES = ("text", "input_text", "output_text")

# What a kind of block or item means to a fold. Talk and media can be folded, a call only together
# with its results, and state never.
Treatment = Literal["talk", "call", "result", "media", "state"]

_OPAQUE_FIELDS = ("encrypted_content", "encrypted_stdout", "encrypted_index", "signature")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Part(NamedTuple):
    """A piece of a message, in no dialect."""

    # "opaque" is for the model alone, and a "link" ties its message to a call without answering it.
    kind: Literal["text", "thinking", "call", "result", "media", "other", "opaque", "link"]
    text: str
    call_id: str = ""
    tool: str = ""
    failed: bool = False
    stays_open: bool = False  # a result or link after which more will come for its call
    is_plain_call: bool = True  # a call that the model has made itself, to a function of the host's
    is_hosts: bool = False  # text that the host has put beside the person's


class Dialect:
    name = "plain"
    treatments: Mapping[str, Treatment] = {"input_audio": "media"}  # by `type`
    text_block = "text"  # the type of a block of text in a user's message

    def claims(self, message: Json) -> bool:
        """Whether no other wire dialect has this shape."""
        return False

    def role(self, message: Json) -> str:
        return text_of(message.get("role"))

    def parts(self, message: Json) -> list[Part]:
        return self.content_parts(message.get("content"))

    def tells_of_failure(self, output: str) -> bool:
        """Whether a result with no error flag says that it failed. Only readers are told so.

        To set the flag would make each such result that is already stored look edited.
        """
        return False

    def reply_kind(self, message: Json, parts: list[Part]) -> Kind:
        """How an assistant message is tied to the next one."""
        return ""

    def trait(self, message: Json) -> Trait:
        return ""

    def without_signed_thinking(self, message: Json) -> Json | None:
        """The message less the thinking that is bound to all before it, or None if it has none."""
        return None

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        """Shows `label` to the model, if the message has room for text.

        `parsed_calls` are the ids of the calls whose results a program reads.
        """
        message["content"] = labelled(message.get("content"), label, {"type": "text"})

    def calls_by_programs(self, message: Json) -> list[str]:
        """The ids of the calls that a program has made, and whose results it will parse."""
        return []

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        raise NotImplementedError

    def tool_results(self, results: list[Part]) -> list[Json]:
        """The messages that answer some calls."""
        raise NotImplementedError

    # Helpers for `parts`

    def treatment(self, block: Json) -> Treatment | None:
        kind = block.get("type")
        return self.treatments.get(kind) if type(kind) is str else None

    def content_parts(self, content: object) -> list[Part]:
        if isinstance(content, str):
            return [Part("text", content)]
        if not isinstance(content, list):
            return [] if content is None else self.data_parts(content)
        parts: list[Part] = []
        for block in content:
            parts += self.block_parts(block) if isinstance(block, dict) else self.data_parts(block)
        return parts

    def block_parts(self, block: Json) -> list[Part]:
        kind = block.get("type")
        if kind in TEXT_TYPES:
            return [Part("text", text_of(block.get("text")))]
        if self.treatment(block) == "media":
            return [Part("media", f"[{kind}]")]
        return self.data_parts(block)

    def data_parts(self, value: object) -> list[Part]:
        """Any other JSON, as text. Media in it, at any depth, counts as media and not as base64."""
        apart: list[Part] = []

        def readable(inner: object) -> object:
            if isinstance(inner, list):
                return list(map(readable, inner))
            if isinstance(inner, str) and inner.startswith("data:") and ";base64," in inner[:200]:
                apart.append(Part("media", "[media]"))
                return "[media]"
            if not isinstance(inner, dict):
                return inner
            if self.treatment(inner) == "media":
                apart.extend(self.block_parts(inner))
                return {"type": inner["type"]}
            opaque = [key for key in _OPAQUE_FIELDS if isinstance(inner.get(key), str)]
            opaque = opaque if "type" in inner else []  # in a tool's own data, they mean nothing
            apart.extend(Part("opaque", inner[key]) for key in opaque)
            return {key: readable(item) for key, item in inner.items() if key not in opaque}

        text = text_of(readable(value))
        return [Part("text" if isinstance(value, str) else "other", text), *apart]

    def result_parts(
        self, call_id: object, content: object, failed: object = False, *, stays_open: bool = False
    ) -> list[Part]:
        if type(content) is str:
            return [Part("result", content, text_of(call_id), "", bool(failed), stays_open)]
        inner = self.content_parts(content)
        text = "\n".join([part.text for part in inner if part.kind not in ("media", "opaque")])
        result = Part("result", text, text_of(call_id), "", bool(failed), stays_open)
        return [result, *(part for part in inner if part.kind in ("media", "opaque"))]


def text_of(value: object) -> str:
    """A field as text, whatever a host has put there."""
    if isinstance(value, str):
        return value
    return "" if value is None else _as_json(value)


def object_at(value: object, *path: str) -> Json:
    """The JSON object at `path`, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def has_block(message: Json, types: Collection[str]) -> bool:
    content = message.get("content")
    if type(content) is list:
        for block in content:
            if type(block) is dict and type(kind := block.get("type")) is str and kind in types:
                return True
    return False


def call_part(call_id: object, tool: object, arguments: object, *, is_plain: bool = True) -> Part:
    return Part("call", text_of(arguments), text_of(call_id), text_of(tool), False, False, is_plain)


def link_part(call_id: object, *, stays_open: bool) -> Part:
    return Part("link", "", text_of(call_id), stays_open=stays_open)


def labelled(content: object, label: str, text_block: Json, position: int = 0) -> object:
    if isinstance(content, list):
        return [*content[:position], text_block | {"text": label}, *content[position:]]
    if isinstance(content, str) and content:
        return f"{label} {content}"
    return content or label
