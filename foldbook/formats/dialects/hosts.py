"""The message shapes of tools that keep their own, which imports store as they are."""

from collections.abc import Collection, Mapping

from foldbook.domain.values import Kind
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
            case "bashExecution":
                command, output = text_of(message.get("command")), text_of(message.get("output"))
                return [Part("text", f"$ {command}\n{output}")]
        return self.content_parts(message.get("content", message.get("summary", message)))

    def block_parts(self, block: Json) -> list[Part]:
        match block.get("type"):
            case "toolCall":
                return [call_part(block.get("id"), block.get("name"), block.get("arguments"))]
            case "thinking":
                return [Part("thinking", text_of(block.get("thinking")))]
        return super().block_parts(block)


class Opencode(Dialect):
    """A message is a role and its `parts`. One tool part holds both a call and its result."""

    name = "opencode"
    treatments: Mapping[str, Treatment] = {"file": "media"}

    def parts(self, message: Json) -> list[Part]:
        return self.content_parts(message.get("parts"))

    def block_parts(self, block: Json) -> list[Part]:
        match block.get("type"):
            case "reasoning":
                return [Part("thinking", text_of(block.get("text")))]
            case "tool":
                state, call_id = object_at(block, "state"), block.get("callID")
                output = [state.get("output", state.get("error"))]
                output += objects_in(state.get("attachments"))
                failed = state.get("status") != "completed"
                call = call_part(call_id, block.get("tool"), state.get("input"))
                return [call, *self.result_parts(call_id, output, failed)]
        return super().block_parts(block)

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"type": "text", "text": text}]}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        message["parts"] = [{"type": "text", "text": label}, *objects_in(message.get("parts"))]
