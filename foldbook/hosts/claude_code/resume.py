"""Writes a transcript for `claude --resume`."""

import re
import struct
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from foldbook.app.queries.resumption import Conversation, Turn
from foldbook.formats import dialects
from foldbook.formats.dialects.base import Json, Part, has_block
from foldbook.hosts.claude_code import wording
from foldbook.hosts.claude_code.replies import SYNTHETIC
from foldbook.hosts.host import ORIGIN_FIELD, texts_in
from foldbook.hosts.new_session import (
    NO_RESULT,
    NewFile,
    Prepared,
    Resumer,
    Setting,
    iso,
    whole_exchanges,
)

_DIALECT = dialects.named("anthropic")
_LONGEST_FOLDER_NAME = 200
# How the reminders begin that Claude Code adds to any session which has no record of them.
_PUT_BACK = re.compile(
    r"<system-reminder>\n(# Environment\n|You are powered by |The following deferred tools "
    r"|Available agent types |The following skills are available |As you answer the user's "
    r"|Today's date is |Attribution for git commits |Codebase and user instructions "
    r"|Instruction files were re-read |# MCP Server Instructions|<total_tokens>)"
)
# What it says after a compaction, and what is untrue once the originals are back.
_AFTER_A_SUMMARY = re.compile(
    r"<system-reminder>\n(Note: [^\n]* before (this|the last) conversation was summarized"
    r"|The following skills were invoked EARLIER |The following tools were loaded earlier )"
)
_COMPACT_COMMAND = "<command-name>/compact</command-name>"


def _prepare(conversation: Conversation) -> Prepared:
    has_summary = any(turn.is_summary for turn in conversation.turns)
    turns, put_back = [], {}
    for turn in _without_compact_commands(conversation.turns):
        text = _opening(turn) if turn.is_injected else ""
        if reminder := _PUT_BACK.match(text):
            put_back[reminder[1]] = turn.message
        elif has_summary or not _AFTER_A_SUMMARY.match(text):
            # Thinking is bound to all before it, which without those reminders is never the same.
            message = wording.without_thinking(turn.message)
            if message.get("content"):
                turns.append(turn._replace(message=message))
    return Prepared(list(whole_exchanges(turns, _DIALECT, _no_result)), list(put_back.values()))


def _opening(turn: Turn) -> str:
    return next(iter(texts_in(turn.message.get("content"))), "")


def _without_compact_commands(turns: list[Turn]) -> Iterator[Turn]:
    """The command comes with a caveat before it, and its output after it."""
    texts = ["", *map(_opening, turns), ""]
    for turn, earlier, text, later in zip(turns, texts, texts[1:], texts[2:], strict=False):
        is_caveat = text.startswith("<local-command-caveat>") and later.startswith(_COMPACT_COMMAND)
        is_output = text.startswith("<local-command-std") and earlier.startswith(_COMPACT_COMMAND)
        if not (is_caveat or is_output or text.startswith(_COMPACT_COMMAND)):
            yield turn


def _no_result(reply: Json, call: Part) -> Json | None:
    if not has_block(reply, ("tool_use",)) or not call.is_plain_call:
        return None
    return _DIALECT.tool_results([Part("result", NO_RESULT, call.call_id, failed=True)])[0]


def _lay_out(turns: list[Turn], setting: Setting) -> NewFile:
    session_id, parent = str(uuid4()), None
    rows = []
    for turn, time in zip(turns, setting.times(len(turns)), strict=True):
        links = {"parentUuid": parent, "uuid": (parent := str(uuid4())), "sessionId": session_id}
        place = {"isSidechain": False, "cwd": setting.project, "timestamp": iso(time)}
        rows.append(links | place | _content(turn, setting))
    rows[0][ORIGIN_FIELD] = setting.origin
    store = setting.folder("CLAUDE_CONFIG_DIR", ".claude")
    path = store.path / "projects" / folder_name(setting.project) / f"{session_id}.jsonl"
    return NewFile(session_id, path, rows, f"{store.assignment}claude --resume {session_id}")


def _content(turn: Turn, setting: Setting) -> Json:
    if turn.message.get("role") == "assistant":
        reply = {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": setting.model if setting.model and not turn.is_injected else SYNTHETIC,
            "content": wording.blocks_of(turn.message["content"]),
            "stop_reason": "tool_use" if has_block(turn.message, ("tool_use",)) else "end_turn",
            "usage": {"input_tokens": 0, "output_tokens": 0},  # the origin has paid for it
        }
        return {"type": "assistant", "message": reply}
    row = {"type": "user", "message": wording.user_message(turn.message["content"])}
    if turn.is_summary:
        return row | {"isCompactSummary": True, "isVisibleInTranscriptOnly": True}
    return row | {"isMeta": True} if turn.is_injected else row


def folder_name(project: str) -> str:
    """As Claude Code's JavaScript makes it: by UTF-16 units, and with Java's hash if it is long."""
    path = unicodedata.normalize("NFC", str(Path(project).resolve()))
    units = [unit for (unit,) in struct.iter_unpack("<H", path.encode("utf-16-le", "replace"))]
    name = re.sub("[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_FOLDER_NAME:
        return name
    number = 0
    for unit in units:
        number = (31 * number + unit) % 2**32
    number, digits = min(number, 2**32 - number), ""
    while number or not digits:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_FOLDER_NAME]}-{digits}"


RESUMER = Resumer(_prepare, _lay_out)
