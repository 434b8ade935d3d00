"""OpenAI's Responses API, in which reasoning, calls and results are items of their own.

docs/model-apis.md has the source of each rule.
"""

import re
from collections.abc import Collection

from foldbook.domain.values import Kind, Trait
from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    Treatment,
    call_part,
    has_block,
    labelled,
    link_part,
    object_at,
    objects_in,
    text_of,
)

# Each is answered by an item whose type has `_output` added.
_CALLS = (
    "apply_patch_call",
    "clock_call",
    "computer_call",
    "custom_tool_call",
    "function_call",
    "local_shell_call",
    "multi_agent_call",
    "program",
    "shell_call",
    "video_metadata_call",
    "video_read_call",
)
# The server has run these, and each holds its own result.
_WHOLE_CALLS = ("code_interpreter_call", "file_search_call", "mcp_call", "web_search_call")
_TEXT_BLOCKS = ("input_text", "output_text", "refusal", "summary_text", "reasoning_text")
_TALK = ("message", "agent_message", "reasoning", "item_reference", "encrypted_content")
_FOR_ONE_TURN = ("compaction_trigger", "current_time_reminder", "reasoning_deadline")
_MEDIA_BLOCKS = ("input_image", "input_file", "input_video_reference", "computer_screenshot")
_SETTINGS = ("additional_tools", "configuration_update")
TREATMENTS: dict[str, Treatment] = {
    **dict.fromkeys((*_TEXT_BLOCKS, *_TALK, *_FOR_ONE_TURN), "talk"),
    **dict.fromkeys((*_CALLS, *_WHOLE_CALLS, "tool_search_call", "mcp_approval_request"), "call"),
    **dict.fromkeys((f"{call}_output" for call in _CALLS), "result"),
    **dict.fromkeys(("tool_search_output", "mcp_approval_response"), "result"),
    **dict.fromkeys((*_MEDIA_BLOCKS, "input_audio", "image_generation_call"), "media"),
    **dict.fromkeys((*_SETTINGS, "compaction", "mcp_list_tools"), "state"),
}

_OWN_BLOCKS = ("input_text", "output_text", *_MEDIA_BLOCKS)
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation", "code")
_OUTPUT_FIELDS = ("output", "result", "tools")
_UNNAMED_SEARCH = "tool_search"  # a search that the server runs has no call id

# Codex tells how a command ended ahead of its output, or else in JSON after it.
_HEADER_STARTS = ("Command: ", "Chunk ID: ", "Wall time: ")
_ENDING = re.compile(r"^Wall time: .*\nProcess (?:exited with code (-?\d+)$|running)", re.MULTILINE)
_FAILED = re.compile(r"Exit code: -?[1-9]\d*\nWall time|Script failed\n|apply_patch verification f")
_FAILED_IN_JSON = re.compile(r'"metadata": ?\{"exit_code": ?-?[1-9][^{}]*\}\}\Z')


class OpenAIResponses(Dialect):
    name = "openai-responses"
    treatments = TREATMENTS
    text_block = "input_text"

    def claims(self, message: Json) -> bool:
        kind = _type(message)
        if kind == "message":
            return has_block(message, _OWN_BLOCKS)
        is_item = kind in TREATMENTS or kind.endswith(("_call", "_output"))
        return is_item and ("role" not in message or kind in _SETTINGS)

    def role(self, message: Json) -> str:
        kind = _type(message)
        if kind in _SETTINGS:
            return "developer"
        if "role" in message or kind == "message":
            return super().role(message)
        if kind in ("agent_message", *_FOR_ONE_TURN):
            return "user"  # it comes to this model from outside
        return "tool" if _is_result(kind) else "assistant"

    def parts(self, message: Json) -> list[Part]:
        kind = _type(message)
        if kind in ("message", "agent_message") or ("role" in message and kind not in _SETTINGS):
            return super().parts(message)
        parts = self._result_parts(message) if _is_result(kind) else self._item_parts(message)
        if program := _program_of(message):
            parts.append(link_part(program, stays_open=True))
        if kind == "mcp_call" and (approval := message.get("approval_request_id")):
            parts.append(link_part(approval, stays_open=False))
        return parts

    def block_parts(self, block: Json) -> list[Part]:
        match block.get("type"):
            case "refusal":
                return [Part("text", text_of(block.get("refusal")))]
            case "encrypted_content":
                return [Part("opaque", text_of(block.get("encrypted_content")))]
        return super().block_parts(block)

    def _item_parts(self, item: Json) -> list[Part]:
        kind = _type(item)
        if kind in ("reasoning", "compaction"):
            blocks = objects_in(item.get("summary")) + objects_in(item.get("content"))
            text = "\n".join(text_of(block.get("text")) for block in blocks)
            readable = (
                Part("thinking", text) if kind == "reasoning" else Part("other", "[encrypted]")
            )
            return [readable, Part("opaque", text_of(item.get("encrypted_content")))]
        if kind == "image_generation_call":
            return [Part("media", "[image]")]
        call_id = item.get("id" if kind == "mcp_approval_request" else "call_id")
        if kind == "tool_search_call":
            call_id = call_id or _UNNAMED_SEARCH
        if not call_id:
            return self.data_parts(item)
        arguments = next((item[key] for key in _ARGUMENT_FIELDS if key in item), None)
        is_plain = kind == "function_call" and not item.get("namespace") and not _program_of(item)
        return [call_part(call_id, item.get("name", kind), arguments, is_plain=is_plain)]

    def _result_parts(self, item: Json) -> list[Part]:
        call_id = item.get("call_id") or item.get("approval_request_id")
        if not call_id:  # a local shell's output names its call in `id`
            call_id = _UNNAMED_SEARCH if item["type"] == "tool_search_output" else item.get("id")
        output = next((item[key] for key in _OUTPUT_FIELDS if key in item), None)
        content = [output] if isinstance(output, dict) else output
        status = item.get("status")
        # After an approval, the call itself is still to come.
        stays_open = item.get("approve") is True or status == "in_progress"
        return self.result_parts(call_id, content, status == "failed", stays_open=stays_open)

    def tells_of_failure(self, output: str) -> bool:
        if output.startswith(_HEADER_STARTS):
            ending = _ENDING.search(output)
            return ending is not None and ending[1] not in (None, "0")
        if output.startswith('{"output":'):
            return bool(_FAILED_IN_JSON.search(output[-200:]))
        return bool(_FAILED.match(output))

    def reply_kind(self, message: Json, parts: list[Part]) -> Kind:
        kind = _type(message)
        if kind == "item_reference":
            return "reference"
        return "reasoning" if kind == "reasoning" else "piece"

    def trait(self, message: Json) -> Trait:
        if message.get("type") == "compaction":
            return "compaction"
        if self.treatment(message) == "state":
            return "state"
        return "running" if message.get("async") is True else ""

    def add_label(self, message: Json, label: str, parsed_calls: Collection[str]) -> None:
        kind = _type(message)
        if kind in ("function_call_output", "custom_tool_call_output"):
            if not _program_of(message) and text_of(message.get("call_id")) not in parsed_calls:
                message["output"] = labelled(message.get("output"), label, {"type": "input_text"})
        elif kind != "message":
            return
        elif message.get("role") == "assistant" and not has_block(message, ("input_text",)):
            block = {"type": "output_text", "annotations": []}
            message["content"] = labelled(message.get("content"), label, block)
        else:
            message["content"] = labelled(message.get("content"), label, {"type": "input_text"})

    def calls_by_programs(self, message: Json) -> list[str]:
        return [text_of(message.get("call_id"))] if _program_of(message) else []

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", **function, "strict": False}

    def tool_results(self, results: list[Part]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.text}
            for result in results
        ]


def _type(item: Json) -> str:
    """A message and a reference may both leave their type out."""
    if kind := item.get("type"):
        return text_of(kind)
    return "item_reference" if "id" in item and item.keys() <= {"id", "type"} else "message"


def _is_result(kind: str) -> bool:
    return kind.endswith(("_output", "_approval_response"))


def _program_of(item: Json) -> object:
    return object_at(item, "caller").get("caller_id")
