"""pi's own messages, which an import stores as they are."""

from collections.abc import Mapping

from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    Treatment,
    call_part,
    object_at,
    text_of,
)


class Pi(Dialect):
    name = "pi"
    treatments: Mapping[str, Treatment] = {"image": "media"}

    def role(self, message: Json) -> str:
        role = super().role(message)
        if role in ("", "assistant", "system"):
            return role
        return "tool" if role == "toolResult" else "user"

    def parts(self, message: Json) -> list[Part]:
        match message.get("role"):
            case "toolResult":
                call_id, failed = message.get("toolCallId"), message.get("isError")
                return self.result_parts(call_id, message.get("content"), failed)
            case "system" if sections := object_at(message, "sections"):
                texts = [text_of(text) for text in sections.values() if text]
                return self.content_parts(message.get("content") or None) + [
                    Part("text", text) for text in texts
                ]
            case "bashExecution":
                command, output = text_of(message.get("command")), text_of(message.get("output"))
                return [Part("text", f"$ {command}"), Part("text", output, is_hosts=True)]
        return self.content_parts(message.get("content", message.get("summary", message)))

    def block_parts(self, block: Json) -> list[Part]:
        match block.get("type"):
            case "toolCall":
                return [call_part(block.get("id"), block.get("name"), block.get("arguments"))]
            case "thinking":
                return [Part("thinking", text_of(block.get("thinking")))]
        return super().block_parts(block)
