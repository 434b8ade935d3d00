"""OpenAI's Responses API, in which reasoning, calls and results are items of their own."""

from foldbook.domain.values import Kind
from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    call_part,
    has_block,
    labelled,
    objects_in,
    text_of,
)

_OWN_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_OWN_ITEMS = ("reasoning", "compaction", "compaction_trigger", "item_reference", "program")
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")


class OpenAIResponses(Dialect):
    name = "openai-responses"
    media_types = ("input_image", "input_file", "input_audio", "computer_screenshot")

    def claims(self, message: Json) -> bool:
        if "role" in message:
            return has_block(message, _OWN_BLOCKS)
        kind = text_of(message.get("type"))
        return kind in _OWN_ITEMS or kind.endswith(("_call", "_output")) or kind.startswith("mcp_")

    def role(self, message: Json) -> str:
        if "role" in message or message.get("type", "message") == "message":
            return super().role(message)
        return "tool" if _is_result(message) else "assistant"

    def parts(self, message: Json) -> list[Part]:
        if "role" in message:
            return super().parts(message)
        kind = text_of(message.get("type"))
        if _is_result(message):
            # A local shell's output names its call in `id`.
            call_id = message.get("call_id") or message.get("approval_request_id")
            output = message.get("output")
            content = [output] if isinstance(output, dict) else output
            return self.result_parts(
                call_id or message.get("id"), content, message.get("status") == "failed"
            )
        if kind in ("reasoning", "compaction"):
            blocks = objects_in(message.get("summary")) + objects_in(message.get("content"))
            text = "\n".join(text_of(block.get("text")) for block in blocks)
            readable = (
                Part("reasoning", text) if kind == "reasoning" else Part("text", "[encrypted]")
            )
            return [readable, Part("opaque", text_of(message.get("encrypted_content")))]
        if kind == "image_generation_call":
            return [Part("media", "[image]")]
        call_id = message.get("id" if kind == "mcp_approval_request" else "call_id")
        if call_id:
            arguments = next((message[key] for key in _ARGUMENT_FIELDS if key in message), None)
            return [call_part(call_id, message.get("name", kind), arguments)]
        return [Part("text", text_of(message))]

    def reply_kind(self, parts: list[Part]) -> Kind:
        return "reasoning" if parts and parts[0].kind == "reasoning" else "piece"

    def add_label(self, message: Json, label: str) -> None:
        if message.get("type") in ("function_call_output", "custom_tool_call_output"):
            message["output"] = labelled(message.get("output"), label, {"type": "input_text"})
        elif message.get("role") == "assistant" and not has_block(message, ("input_text",)):
            block = {"type": "output_text", "annotations": []}
            message["content"] = labelled(message.get("content"), label, block)
        elif "role" in message:
            message["content"] = labelled(message.get("content"), label, {"type": "input_text"})

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", **function, "strict": False}

    def tool_results(self, results: list[Part]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.text}
            for result in results
        ]


def _is_result(item: Json) -> bool:
    return text_of(item.get("type")).endswith(("_output", "_approval_response"))
