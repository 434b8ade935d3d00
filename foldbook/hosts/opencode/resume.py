"""Writes a document for `opencode import`. Only opencode itself writes to its database."""

import os
import secrets
import shlex
import string
from itertools import count

from foldbook.app.queries.resumption import Conversation, Turn
from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.host import ORIGIN_FIELD
from foldbook.hosts.new_session import NO_RESULT, NewFile, Prepared, Resumer, Setting, milliseconds
from foldbook.hosts.opencode import forms

_AGENT = "build"
_UNKNOWN = "unknown"
_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}


def _prepare(conversation: Conversation) -> Prepared:
    """A summary becomes an ordinary reply, as opencode would hide all before one of its own."""
    turns = []
    for turn in conversation.turns:
        role, stored = turn.message.get("role"), objects_in(turn.message.get("parts"))
        if turn.is_injected and [part.get("text") for part in stored] == [forms.STORED_QUESTION]:
            continue
        if turn.is_summary and role == "assistant":
            question = {"role": "user", "parts": [{"type": "text", "text": forms.QUESTION}]}
            turns.append(Turn(question, is_injected=True))
        # The ledger does not have the signatures, without which reasoning cannot be sent.
        if parts := [_answered(part) for part in stored if part.get("type") != "reasoning"]:
            turns.append(turn._replace(message={"role": role, "parts": parts}))
    return Prepared(turns)


def _answered(part: Json) -> Json:
    if part.get("type") != "tool":
        return part
    state = object_at(part, "state")
    if state.get("status") != "completed":
        outcome = {"status": "error", "error": text_of(state.get("error")) or NO_RESULT}
    elif state.get("output") == forms.STORED_CLEARED:
        outcome = {"status": "completed", "output": forms.CLEARED}
    else:
        outcome = {"status": "completed", "output": text_of(state.get("output"))}
        if files := [f for f in objects_in(state.get("attachments")) if f.get("type") == "file"]:
            return part | {"state": outcome | _input(state) | {"attachments": files}}
    return part | {"state": outcome | _input(state)}


def _input(state: Json) -> Json:
    return {"input": object_at(state, "input")}


def _lay_out(turns: list[Turn], setting: Setting) -> NewFile:
    now = milliseconds(setting.now)
    session_id = _new_id("ses", ~(now << 12))  # these sort newest first
    model = {"providerID": setting.provider or _UNKNOWN, "modelID": setting.model or _UNKNOWN}
    times = list(map(milliseconds, setting.times(len(turns))))
    messages: list[Json] = []
    prompt_id = None
    for turn, time in zip(turns, times, strict=True):
        role, message_id = turn.message["role"], _new_id("msg", time << 12)
        info: Json = {"id": message_id, "sessionID": session_id, "role": role, "agent": _AGENT}
        if role == "user":
            prompt_id = message_id
            info |= {"time": {"created": time}, "model": model}
        else:
            info |= model | _reply_fields(turn, time, setting.project) | {"parentID": prompt_id}
        owners = {"sessionID": session_id, "messageID": message_id}
        messages.append({"info": info, "parts": _parts(turn, time, owners)})
    # The session's own `parentID` would make it a sub-agent's, so a prompt carries the link.
    said = (part for m in messages if m["info"]["role"] == "user" for part in m["parts"])
    first_text: Json = next((part for part in said if part["type"] == "text"), {})
    first_text["metadata"] = {ORIGIN_FIELD: setting.origin}
    session = {
        "id": session_id,
        "slug": session_id,
        "title": f"Resumed from {setting.origin}",
        "directory": setting.project,
        "version": "0.0.0",
        "time": {"created": times[0], "updated": now},
    }
    data = setting.folder("XDG_DATA_HOME", ".local/share")
    path = data.path / "foldbook" / "resumed" / f"{session_id}.json"
    program = data.assignment + _database(setting) + "opencode"
    command = f"{program} import {shlex.quote(str(path))} && {program} --session {session_id}"
    warnings = []
    if _UNKNOWN in model.values():
        warnings.append("Its model is not known. Choose one in opencode before the first prompt.")
    return NewFile(session_id, path, [{"info": session, "messages": messages}], command, warnings)


def _database(setting: Setting) -> str:
    named = None if setting.home else os.environ.get("OPENCODE_DB")
    return f"OPENCODE_DB={shlex.quote(named)} " if named else ""


def _reply_fields(turn: Turn, time: int, project: str) -> Json:
    has_calls = any(part["type"] == "tool" for part in turn.message["parts"])
    return {
        "time": {"created": time, "completed": time},
        "mode": _AGENT,
        "path": {"cwd": project, "root": project},
        "cost": 0,
        "tokens": _NO_TOKENS,
        "finish": "tool-calls" if has_calls else "stop",
    }


def _parts(turn: Turn, time: int, owners: Json) -> list[Json]:
    """Every id must be new. With one that it has seen, the import drops the part in silence."""
    ticks = count(time << 12)

    def own(part: Json) -> Json:
        return part | owners | {"id": _new_id("prt", next(ticks))}

    parts = list(map(own, turn.message["parts"]))
    for part in parts:
        if state := part.get("state"):
            timed = {"title": "", "metadata": {}, "time": {"start": time, "end": time}}
            files = list(map(own, state.get("attachments", ())))
            part["state"] = state | timed | ({"attachments": files} if files else {})
        elif part["type"] == "text" and turn.is_injected and turn.message["role"] == "user":
            part["synthetic"] = True
    return parts


def _new_id(prefix: str, ticks: int) -> str:
    """As opencode makes them. It orders by id, and a millisecond has 4,096 ticks."""
    random = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(14))
    return f"{prefix}_{ticks % 2**48:012x}{random}"


RESUMER = Resumer(_prepare, _lay_out)
