"""billion-context's own messages, which an import stores as they are."""

from collections.abc import Collection

from foldbook.domain.values import Kind
from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    call_part,
    text_of,
)


class BillionContext(Dialect):
    name = "billion-context"

    def parts(self, message: Json) -> list[Part]:
        text, call_id = text_of(message.get("text")), message.get("toolCallId")
        media = [Part("media", "")] if message.get("imageBase64") else []
        match message.get("contentType"):
            case "tool-call":
                return [call_part(call_id, message.get("toolName"), text)]
            case "tool-result":
                return self.result_parts(call_id, text) + media
            case "reasoning":
                return [Part("thinking", text)]
        return [Part("text", text), *media]

    def reply_kind(self, message: Json, parts: list[Part]) -> Kind:
        return "reasoning" if parts[0].kind == "thinking" else "piece"

    def user_message(self, text: str) -> Json:
        return {"role": "user", "contentType": "text", "text": text}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        if message.get("contentType") not in ("tool-call", "reasoning"):
            message["text"] = f"{label} {text_of(message.get('text'))}"
