"""opencode's own messages, which an import stores as they are."""

from collections.abc import Collection, Mapping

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
