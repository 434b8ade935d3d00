"""One of LangChain's messages as the ledger records it, and back.

A record has all that can reach a model. A tool's artifact and a reply's statistics cannot, and stay
in the graph's state alone. So does an id, unless a model gave it: LangChain makes the others up
anew whenever a message is built, and the ledger takes another id for another message.
"""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from pydantic_core import to_jsonable_python

Record = dict[str, Any]

_CLASSES: dict[str, type[AnyMessage]] = {
    "user": HumanMessage,
    "assistant": AIMessage,
    "tool": ToolMessage,
    "system": SystemMessage,
    "function": FunctionMessage,
}
_FIELDS = ("name", "tool_call_id", "status", "additional_kwargs")
_HOW_TO_READ_CONTENT = ("model_provider", "output_version")  # in `response_metadata`
_BYTES = "data:application/x-python-bytes;base64,"


def to_record(message: BaseMessage) -> Record:
    fields = vars(message)
    record = {"role": _role(message), "content": as_json(message.content)}
    for name in _FIELDS:
        if fields.get(name):
            record[name] = as_json(fields[name])
    if message.id and is_a_summary(record):  # two in a row can have the same words
        record["id"] = message.id
    if isinstance(message, AIMessage):
        if calls := _calls_of(message):
            record["tool_calls"] = calls
        metadata = message.response_metadata
        if message.id and (metadata or message.usage_metadata):
            record["id"] = message.id
        format_ = {key: metadata[key] for key in _HOW_TO_READ_CONTENT if key in metadata}
        if format_ and isinstance(message.content, list):
            record["response_metadata"] = as_json(format_)
    return record


def is_a_summary(record: Record) -> bool:
    """Whether `SummarizationMiddleware` wrote it."""
    return bool(record.get("additional_kwargs", {}).get("lc_source") == "summarization")


def to_messages(records: Iterable[Record]) -> list[AnyMessage]:
    """LangChain's objects for what the ledger gives, such as `session.request(n).messages`."""
    return list(map(to_message, records))


def to_message(record: Record) -> AnyMessage:
    fields = _with_bytes(record)
    kind = _CLASSES.get(fields["role"], ChatMessage)
    if kind is not ChatMessage:
        del fields["role"]
    if kind is ToolMessage:
        fields.setdefault("tool_call_id", "")
        fields["status"] = "error" if fields.get("status") == "error" else "success"
    for call in fields.pop("tool_calls", ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        where = "invalid_tool_calls" if call.get("invalid") else "tool_calls"
        parsed = arguments if call.get("invalid") else json.loads(arguments)
        fields.setdefault(where, []).append({"name": name, "args": parsed, "id": call["id"]})
    return kind(**fields)


def as_json(value: Any) -> Any:
    """A copy that JSON can hold, and that is the same after a trip through a checkpoint."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): as_json(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, bytes | bytearray):
        return _BYTES + b64encode(value).decode()
    if type(value) is float:
        return value if math.isfinite(value) else str(value)
    return to_jsonable_python(
        value, bytes_mode="base64", inf_nan_mode="strings", fallback=lambda x: type(x).__name__
    )


def _with_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_bytes(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_bytes, value))
    if isinstance(value, str) and value.startswith(_BYTES):
        try:
            return b64decode(value.removeprefix(_BYTES), validate=True)
        except ValueError:  # it is text that only begins like that
            return value
    return value


def _role(message: BaseMessage) -> str:
    for role, kind in _CLASSES.items():
        if isinstance(message, kind):
            return role
    return str(getattr(message, "role", message.type))


def _calls_of(reply: AIMessage) -> list[Record]:
    """A call whose arguments could not be parsed is answered too, so it is among them."""
    calls = [
        _call(call, json.dumps(as_json(call["args"]), ensure_ascii=False))
        for call in reply.tool_calls
    ]
    return calls + [_call(c, c.get("args")) | {"invalid": True} for c in reply.invalid_tool_calls]


def _call(call: Mapping[str, Any], arguments: str | None) -> Record:
    function = {"name": call.get("name"), "arguments": arguments}
    return {"id": call.get("id"), "type": "function", "function": function}
