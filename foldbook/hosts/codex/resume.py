"""Writes a rollout for `codex resume`, in the plain form that has no ordinals."""

import re
from collections.abc import Iterator
from uuid import uuid4

from foldbook.app.queries.resumption import Conversation, Turn
from foldbook.formats.dialects.base import Json, Part
from foldbook.formats.scrubbing import MARK
from foldbook.hosts.codex.authors import DIALECT, is_from_model
from foldbook.hosts.codex.records import Item
from foldbook.hosts.codex.repairs import ABORTED
from foldbook.hosts.host import ORIGIN_FIELD, is_uuid, texts_in
from foldbook.hosts.new_session import NewFile, Prepared, Resumer, Setting, iso, whole_exchanges

# Codex sends its instructions and its surroundings afresh to a thread that has no record of them.
_SETTINGS = ("additional_tools", "configuration_update")
_PUT_BACK_LABEL = re.compile(
    r"(model|model_switch|permissions|tools|multi_agent|environments|agents_md)\."
)
_PUT_BACK_TEXT = re.compile(
    r"\s*(# AGENTS\.md instructions"
    r"|<(\w+[_ ]instructions|environment_context|collaboration_mode|model_switch)>)"
)
_USUAL_PROVIDER = "openai"
_NAMES = ("phase", "namespace")
_LABELS = "internal_chat_message_metadata_passthrough"


def _prepare(conversation: Conversation) -> Prepared:
    turns, put_back = [], {}
    for turn in _without_leftovers(conversation):
        if kind := _kind_put_back(turn):
            put_back[kind] = turn.message
        else:
            turns.append(turn._replace(message=_readable(turn)))
    whole = list(whole_exchanges(turns, DIALECT, _aborted))
    return Prepared(list(_with_sound_reasoning(whole)), list(put_back.values()))


def _text(turn: Turn) -> str:
    return "\n".join(texts_in(turn.message.get("content")))


def _without_leftovers(conversation: Conversation) -> Iterator[Turn]:
    """A compaction leaves the reply that became its summary."""
    summaries = conversation.summary_replies
    for turn in conversation.turns:
        if turn.message.get("role") != "assistant" or _text(turn).strip() not in summaries:
            yield turn


def _kind_put_back(turn: Turn) -> str | None:
    item = Item.model_validate(turn.message)
    if item.type in _SETTINGS:
        return item.type
    if not turn.is_injected or turn.is_summary:
        return None
    found = [
        *filter(_PUT_BACK_LABEL.match, item.labels or ()),
        *(m[1] for m in map(_PUT_BACK_TEXT.match, texts_in(turn.message.get("content"))) if m),
    ]
    return found[0] if found else None


def _readable(turn: Turn) -> Json:
    """Codex skips an item whose content is a bare string, or whose phase has been erased."""
    message = {k: v for k, v in turn.message.items() if k not in _NAMES or v != MARK}
    if isinstance(text := message.get("content"), str) and "role" in message:
        kind = "output_text" if message["role"] == "assistant" else "input_text"
        message = message | {"type": "message", "content": [{"type": kind, "text": text}]}
    if turn.is_summary and message.get("role") == "user" and _LABELS not in message:
        return message | {_LABELS: {"content_item_kinds": ["compaction.summary"]}}
    return message


def _aborted(item: Json, call: Part) -> Json | None:
    answer = None if item.get("execution") == "server" else ABORTED.get(item.get("type"))
    return answer and answer | {"call_id": call.call_id}


def _with_sound_reasoning(turns: list[Turn]) -> Iterator[Turn]:
    """Leaves out what is encrypted and has been redacted, and reasoning that leads to nothing.

    The API ties a reply's items to its reasoning by their ids, so those go with it.
    """
    items = [Item.model_validate(turn.message) for turn in turns]
    has_lost_reasoning = False
    for turn, item, following in zip(turns, items, [*items[1:], Item()], strict=False):
        is_spoiled = turn.is_redacted and "encrypted_content" in turn.message
        has_lost_reasoning = has_lost_reasoning and is_from_model(item)
        if is_spoiled or (item.type == "reasoning" and not is_from_model(following)):
            has_lost_reasoning = True
        elif has_lost_reasoning:
            yield turn._replace(message={k: v for k, v in turn.message.items() if k != "id"})
        else:
            yield turn


def _lay_out(turns: list[Turn], setting: Setting) -> NewFile:
    thread_id = str(uuid4())
    started, *times = setting.times(len(turns) + 1)
    header = {
        "id": thread_id,
        "timestamp": iso(started),
        "cwd": setting.project,
        "originator": "foldbook",
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": setting.provider or _USUAL_PROVIDER,  # without, only `exec` resumes it
        # Codex refuses a header in which its own field is anything but a UUID.
        "forked_from_id" if is_uuid(setting.origin) else ORIGIN_FIELD: setting.origin,
    }
    records = [{"timestamp": iso(started), "type": "session_meta", "payload": header}]
    for turn, time in zip(turns, times, strict=True):
        for kind, payload in (("response_item", turn.message), ("event_msg", _displayed(turn))):
            if payload:
                records.append({"timestamp": iso(time), "type": kind, "payload": payload})
    store, local = setting.folder("CODEX_HOME", ".codex"), setting.now.astimezone()
    name = f"{local:%Y/%m/%d}/rollout-{local:%Y-%m-%dT%H-%M-%S}-{thread_id}.jsonl"
    command = f"{store.assignment}codex resume {thread_id}"
    return NewFile(thread_id, store.path / "sessions" / name, records, command)


def _displayed(turn: Turn) -> Json:
    """Codex draws the screen, and its list of threads, from events alone."""
    kind = {"user": "user_message", "assistant": "agent_message"}.get(str(turn.message.get("role")))
    return {"type": kind, "message": _text(turn)} if kind and not turn.is_injected else {}


RESUMER = Resumer(_prepare, _lay_out)
