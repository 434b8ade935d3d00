"""Who wrote a message, and how Claude Code words it in a request."""

import marshal
import re
from dataclasses import dataclass
from typing import Literal

from foldbook.formats import dialects
from foldbook.formats.compression import compressed, decompressed
from foldbook.formats.dialects.base import Json, has_block, objects_in
from foldbook.hosts.claude_code.rows import Row
from foldbook.hosts.host import identifier, texts_in
from foldbook.hosts.operations import Handle

CLEARED = "[tool result cleared]"  # the file does not have the host's own words

_OPEN, _CLOSE = "<system-reminder>\n", "\n</system-reminder>"
_NOTIFICATION = "[SYSTEM NOTIFICATION - NOT USER INPUT]"
_MEDIA_REMOVED = {"type": "text", "text": "(media removed — rejected by API)"}
_TOOL_LOADED = "Tool loaded."
_THINKING = ("thinking", "redacted_thinking")
_COMMANDS = ("<command-", "<bash-input>")
_HOST_TEXT = ("<local-command-", "<bash-std", "<task-notification", "[Request interrupted")
_REJECTED = "The user doesn't want to proceed with this tool use."
_WITH_ERRORS_BY_THE_HOST = (
    *("Edit", "MultiEdit", "NotebookEdit", "Write", "Read"),
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
)
_HOST_ELEMENT = re.compile(r"\s*<(system-reminder|ide_\w+)>")

# "context" and "system" are attachments, which are sent as the user's and as the system's.
Kind = Literal["reply", "result", "context", "talk", "system"]


@dataclass(slots=True, eq=False)
class Held:
    """A message as the host holds it."""

    kind: Kind
    stored: Json | bytes  # its message, which is packed once it is old
    worded: list[Json] | None = None  # what is sent in its stead
    injected: bool | tuple[int, ...] = False
    is_prompt: bool = False
    model: str | None = None  # of a reply
    handle: Handle | None = None  # once it has been said. A summary never has one.

    @property
    def message(self) -> Json:
        if not isinstance(self.stored, bytes):
            return self.stored
        message: Json = marshal.loads(decompressed(self.stored))
        return message

    def pack(self) -> None:
        """Only a rewind or a rewrite looks far back, and a transcript can have gigabytes."""
        if not isinstance(self.stored, bytes):
            self.stored = compressed(marshal.dumps(self.stored))

    def as_sent(self) -> list[Json]:
        return [self.message] if self.worded is None else self.worded


def user_message(content: object) -> Json:
    return {"role": "user", "content": content}


def blocks_of(content: object) -> list[object]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def answered_calls(content: object) -> list[str | None]:
    results = (block for block in objects_in(content) if block.get("type") == "tool_result")
    return [identifier(block.get("tool_use_id")) for block in results]


def talk(content: object, row: Row | None = None) -> Held:
    """A message on the user's side, which a person may or may not have typed."""
    held = Held("talk", user_message(content), _worded(content, row) if row else None)
    texts = texts_in(content)
    typed = [text for text in texts if not is_host_text(text)]
    is_only_text = isinstance(content, str) or len(objects_in(content)) == len(texts)
    if (row and row.is_meta) or (texts and is_only_text and not typed):
        held.injected = True
    elif len(typed) < len(texts):
        parts = enumerate(dialects.named("anthropic").parts(held.message))
        held.injected = tuple(n for n, p in parts if p.kind == "text" and is_host_text(p.text))
    is_command = any(text.startswith(_COMMANDS) for text in typed[:1])
    held.is_prompt = held.injected is not True and not is_command and bool(typed or not texts)
    return held


def is_rejection(row: Row, tool: str | None) -> bool:
    """Whether the host wrote a row's result for a person who refused the call.

    The words alone prove nothing, since a tool can fail with any.
    """
    first = next(iter(objects_in(row.message.content if row.message else None)), {})
    text = "".join(texts_in(first.get("content"))) if first.get("is_error") else ""
    if not text.startswith(_REJECTED):
        return False
    if row.permission_decision and row.permission_decision.source in ("config", "hook"):
        return False
    if row.tool_denial_kind:
        return row.tool_denial_kind == "user-rejected"
    # Older rows do not say. Only lately does a failed command's output follow its exit code.
    is_recent = not (row.version or "0.").startswith(("0.", "1.", "2.0."))
    return tool in _WITH_ERRORS_BY_THE_HOST or (tool == "Bash" and is_recent)


def is_host_text(text: str) -> bool:
    if element := _HOST_ELEMENT.match(text):
        _, closed, rest = text.partition(f"</{element[1]}>")
        return bool(closed) and not rest.strip()
    return text.startswith(_HOST_TEXT)


def _worded(content: object, row: Row) -> list[Json] | None:
    if row.rendered:  # a prompt that was typed in mid-turn
        return [user_message(_unwrapped(piece.content)) for piece in row.rendered]
    if not isinstance(content, str):
        return None
    if row.origin and row.origin.kind == "task-notification":
        return [in_reminder(content, _NOTIFICATION)]
    return [in_reminder(content, row.hook_text_lead)] if row.own_note or row.hook_text else None


def in_reminder(text: str, lead: str | None = None) -> Json:
    return user_message(f"{_OPEN}{lead}\n{text}{_CLOSE}" if lead else f"{_OPEN}{text}{_CLOSE}")


def _unwrapped(content: object) -> object:
    if isinstance(content, str) and content.startswith(_OPEN) and content.endswith(_CLOSE):
        return content.removeprefix(_OPEN).removesuffix(_CLOSE)
    return content


def attached(row: Row) -> Held:
    """An attachment, in the words that its row has stored."""
    pieces = [piece.content for piece in row.rendered or ()]
    message = user_message([block for piece in pieces for block in blocks_of(piece)])
    if row.rendered_role != "system":
        return Held("context", message, injected=True)
    worded = [{"role": "system", "content": _unwrapped(piece)} for piece in pieces]
    return Held("system", message, worded, injected=True)


def without_thinking(reply: Json) -> Json:
    if not has_block(reply, _THINKING):
        return reply
    return reply | {"content": [b for b in reply["content"] if _type(b) not in _THINKING]}


def with_result(message: Json, call: str | None, content: object) -> Json:
    blocks = message["content"]
    changed = [b | {"content": content} if answered_calls([b]) == [call] else b for b in blocks]
    return message | {"content": changed}


def without_media(message: Json, call: str | None) -> Json:
    """A message of results, after the API has refused an image or a document in one."""
    for block in objects_in(message["content"]):
        if answered_calls([block]) == [call] and has_block(block, ("image", "document")):
            inner = block["content"]
            left = [_MEDIA_REMOVED if _type(b) in ("image", "document") else b for b in inner]
            return with_result(message, call, left)
    return message


def after_results(results: list[Held]) -> list[Json]:
    blocks = (block for held in results for block in objects_in(held.message["content"]))
    loads_a_tool = any(has_block(block, ("tool_reference",)) for block in blocks)
    return [user_message(_TOOL_LOADED)] if loads_a_tool else []


def _type(block: object) -> object:
    return block.get("type") if isinstance(block, dict) else None
