"""What Codex changes while sending: it cuts long outputs, and answers calls that have no output."""

from foldbook.hosts.codex.records import Item
from foldbook.hosts.operations import Handle, Json
from foldbook.hosts.story import Story

_BYTES_PER_TOKEN = 4
ABORTED: dict[str | None, Json] = {
    "function_call": {"type": "function_call_output", "output": "aborted"},
    "local_shell_call": {"type": "function_call_output", "output": "aborted"},
    "custom_tool_call": {"type": "custom_tool_call_output", "output": "aborted"},
    "tool_search_call": {
        "type": "tool_search_output",
        "status": "completed",
        "execution": "client",
        "tools": [],
    },
}


class Repairs:
    def __init__(self, story: Story) -> None:
        self._story = story
        # Both are by call id. A waiting call has the items to send if no output comes in time.
        self._waiting: dict[str, tuple[Handle, list[Json]]] = {}
        self._aborted: dict[str, Handle] = {}

    def notice(self, handle: Handle, item: Item, body: Json, token_limit: int | None) -> None:
        """Takes each item as it joins the history."""
        if item.type in ABORTED:
            if item.call_id and item.execution != "server":
                answer = ABORTED[item.type] | {"call_id": item.call_id}
                self._waiting[item.call_id] = (handle, [body, answer])
        elif item.type and item.type.endswith("_output"):
            self._waiting.pop(item.call_id or "", None)
            self._story.past.names.check(f"aborted {item.call_id}")
            if call := self._aborted.pop(item.call_id or "", None):
                self._story.send_as(call, None)
            output = body.get("output")
            if token_limit is not None and (cut := truncated(output, token_limit)) != output:
                self._story.send_as(handle, [body | {"output": cut}])

    def abort_waiting_calls(self) -> None:
        for call_id, (handle, items) in self._waiting.items():
            self._story.send_as(handle, items)
            self._aborted[call_id] = handle
            self._story.past.names.note(f"aborted {call_id}")
        self._waiting.clear()


def may_be_repaired(body: Json) -> bool:
    kind = str(body.get("type"))
    return kind in ABORTED or kind.endswith("_output")


def truncated(output: object, limit: int) -> object:
    """An output within `limit` tokens. Text blocks share the limit, and other blocks are free."""
    if isinstance(output, str):
        return _without_middle(output, limit)
    if not isinstance(output, list):
        return output
    kept, room, omitted = [], limit, 0
    for block in output:
        text = block.get("text") if isinstance(block, dict) else None
        if not isinstance(text, str):
            kept.append(block)
        elif room:
            kept.append(block | {"text": _without_middle(text, room)})
            room = max(0, room - _tokens(len(_utf8(text))))
        else:
            omitted += 1
    if omitted:
        kept.append({"type": "input_text", "text": f"[omitted {omitted} text items ...]"})
    return kept


def _without_middle(text: str, limit: int) -> str:
    data, room = _utf8(text), limit * _BYTES_PER_TOKEN
    if len(data) <= room:
        return text
    # A character that a cut splits is left out.
    head = data[: room // 2].decode(errors="ignore")
    tail = data[len(data) - room // 2 :].decode(errors="ignore")
    return f"{head}…{_tokens(len(data) - room)} tokens truncated…{tail}"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)
