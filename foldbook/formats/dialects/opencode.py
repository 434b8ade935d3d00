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
        """The model gets all of a reply, and only then the results of its calls."""
        blocks = message.get("parts")
        parts = self.content_parts(blocks)
        for block in objects_in(blocks):
            if block.get("type") == "tool":
                parts += self._result_parts(block)
        return parts

    def block_parts(self, block: Json) -> list[Part]:
        match block.get("type"):
            case "reasoning":
                return [Part("thinking", text_of(block.get("text")))]
            case "tool":
                arguments = object_at(block, "state").get("input")
                return [call_part(block.get("callID"), block.get("tool"), arguments)]
        return super().block_parts(block)

    def _result_parts(self, block: Json) -> list[Part]:
        state = object_at(block, "state")
        output = [state.get("output", state.get("error")), *objects_in(state.get("attachments"))]
        return self.result_parts(block.get("callID"), output, state.get("status") != "completed")

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"type": "text", "text": text}]}

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        message["parts"] = [{"type": "text", "text": label}, *objects_in(message.get("parts"))]
