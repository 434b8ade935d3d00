"""Writes a session for `pi --session`."""

import re
import shlex
from uuid import uuid4

from foldbook.app.queries.resumption import Conversation, Turn
from foldbook.formats import dialects
from foldbook.formats.dialects.base import Json, Part, has_block, objects_in, text_of
from foldbook.formats.scrubbing import MARK
from foldbook.hosts import environment
from foldbook.hosts.host import ORIGIN_FIELD
from foldbook.hosts.new_session import (
    NewFile,
    Prepared,
    Resumer,
    Setting,
    iso,
    milliseconds,
    whole_exchanges,
)
from foldbook.hosts.pi import wording

_DIALECT = dialects.named("pi")
_APIS_THAT_BIND_THINKING = ("anthropic-messages", "bedrock-converse-stream")
_MODEL_FIELDS = ("api", "provider", "model")
_NO_COUNTS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
# pi adds these up as the session's cost, and compacts by the last. The origin's would mislead it.
_NO_USAGE = _NO_COUNTS | {"totalTokens": 0, "cost": _NO_COUNTS | {"total": 0}}


def _prepare(conversation: Conversation) -> Prepared:
    turns = []
    model = next(filter(None, (_model_of(turn.message) for turn in conversation.turns)), {})
    for turn in conversation.turns:
        message = turn.message
        if message.get("role") == "assistant":
            model = _model_of(message) or model
            message = _reply(turn, model)
            if not message.get("content"):
                continue
        elif turn.is_summary and text_of(message.get("content")).startswith("<summary>"):
            message = wording.user_text(wording.COMPACTION_LEAD + text_of(message["content"]))
        turns.append(turn._replace(message=message))
    return Prepared(list(whole_exchanges(turns, _DIALECT, _no_result)))


def _model_of(message: Json) -> Json:
    """Empty for an erased reply too, which then takes its neighbour's."""
    return {key: message[key] for key in _MODEL_FIELDS if message.get(key, MARK) != MARK}


def _reply(turn: Turn, model: Json) -> Json:
    reply = turn.message | model | {"usage": _NO_USAGE}
    if reply.get("stopReason") == MARK:
        reply["stopReason"] = "toolUse" if has_block(reply, ("toolCall",)) else "stop"
    is_stale = not turn.is_unchanged and reply.get("api") in _APIS_THAT_BIND_THINKING
    if (is_stale or turn.is_redacted) and isinstance(reply.get("content"), list):
        reply["content"] = [
            {key: value for key, value in block.items() if not key.endswith("Signature")}
            for block in objects_in(reply["content"])
            if block.get("type") != "thinking"
        ]
    return reply


def _no_result(_: Json, call: Part) -> Json:
    return wording.no_result(call.call_id, call.tool)


def _lay_out(turns: list[Turn], setting: Setting) -> NewFile:
    session_id, parent = str(uuid4()), None
    started, *times = setting.times(len(turns) + 1)
    header = {"type": "session", "version": 3, "id": session_id, "timestamp": iso(started)}
    records: list[Json] = [header | {"cwd": setting.project, ORIGIN_FIELD: setting.origin}]
    for number, (turn, time) in enumerate(zip(turns, times, strict=True), 1):
        links = {"parentId": parent, "id": (parent := f"{number:08x}"), "timestamp": iso(time)}
        records.append(_entry(turn, milliseconds(time)) | links)
    agent = setting.folder("PI_CODING_AGENT_DIR", ".pi/agent")
    project = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", setting.project))
    folder = agent.path / "sessions" / f"--{project}--"
    if not setting.home:
        folder = environment.folder("PI_CODING_AGENT_SESSION_DIR", folder).absolute()
    path = folder / f"{re.sub('[:.]', '-', iso(started))}_{session_id}.jsonl"
    command = f"{agent.assignment}pi --session {shlex.quote(str(path))}"
    return NewFile(session_id, path, records, command)


def _entry(turn: Turn, time: int) -> Json:
    if turn.is_injected and turn.message.get("role") == "user":
        note = {"customType": "foldbook", "content": turn.message["content"]}
        return {"type": "custom_message", **note, "display": turn.is_summary}
    return {"type": "message", "message": {"timestamp": time} | turn.message}


RESUMER = Resumer(_prepare, _lay_out)
