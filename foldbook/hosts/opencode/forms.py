"""The forms of one message: as the ledger stores it, and as opencode sends it."""

from collections.abc import Callable, Collection

from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.hosts.opencode.records import Message

# Ledgers already hold these two, so opencode's own words for them appear in requests only.
STORED_QUESTION = "[a request for a summary]"
STORED_CLEARED = "[tool result cleared]"

QUESTION = "What did we do so far?"
CLEARED = "[Old tool result content cleared]"
_INTERRUPTED = "[Tool execution was interrupted]"
_RUN_BY_USER = "The following tool was executed by the user"

_PART_FIELDS = ("type", "text", "synthetic", "mime", "filename", "url", "callID", "tool")
_STATE_FIELDS = ("status", "input", "output", "error", "attachments")
_INLINED_FILES = ("text/plain", "application/x-directory")  # their content arrives as text parts


def is_content(part: Json) -> bool:
    """Whether the model gets this part more or less as it is."""
    if part.get("type") == "file":
        return part.get("mime") not in _INLINED_FILES
    return part.get("type") in ("text", "reasoning", "tool") and not part.get("ignored")


def is_left_out(message: Message) -> bool:
    """A failed reply is never sent again, unless it was stopped by hand and had said something."""
    error = message.info.error
    if object_at(error).get("name") == "MessageAbortedError":
        return all(part["type"] == "reasoning" for part in filter(is_content, message.parts))
    return bool(error)


def stored(
    message: Message,
    pruned: Collection[int] = (),
    full_output: Callable[[Json], str | None] = lambda _: None,
) -> Json:
    """`pruned` has the positions of the parts whose output has been cleared."""
    if message.part_of_type("compaction"):
        return {"role": "user", "parts": [_text(STORED_QUESTION)]}
    parts = [
        _essentials(part, STORED_CLEARED if position in pruned else None, full_output(part))
        for position, part in enumerate(message.parts)
        if is_content(part)
    ]
    # A command that starts a sub-agent has nothing but its prompt to show.
    commands = [
        _text(part.get("prompt")) for part in message.parts if part.get("type") == "subtask"
    ]
    return {"role": message.info.role, "parts": parts or commands}


def injected_parts(form: Json) -> bool | list[int]:
    """True if opencode or a plugin wrote all of it, or else the positions of their parts."""
    written = [part["type"] == "text" and bool(part.get("synthetic")) for part in form["parts"]]
    if all(written):
        return True
    return [position for position, is_injected in enumerate(written) if is_injected]


def ignored_text(message: Message) -> Json:
    """What was shown to the person alone."""
    parts = [_essentials(part) for part in message.parts if part.get("type") == "text"]
    return {"role": message.info.role, "parts": parts}


def sent(message: Message, pruned: Collection[int], *, to_same_model: bool) -> Json:
    is_signed = any(
        part.get("type") == "reasoning" and "signature" in object_at(part, "metadata", "anthropic")
        for part in message.parts
    )
    parts = []
    for position, part in enumerate(message.parts):
        match part.get("type"):
            case "compaction":
                parts.append(_text(QUESTION))
            case "subtask":
                parts.append(_text(_RUN_BY_USER))
            case _ if not is_content(part):
                pass
            case "reasoning" if not to_same_model:
                parts += [_text(part["text"])] if text_of(part.get("text")).strip() else []
            case "text" if is_signed and part.get("text") == "":
                parts.append(_text(" "))  # it keeps signed thinking apart, and may not be empty
            case "tool":
                parts.append(_answered(part, is_pruned=position in pruned))
            case _:
                parts.append(_essentials(part))
    return {"role": message.info.role, "parts": parts}


def _answered(call: Json, *, is_pruned: bool) -> Json:
    """A provider wants a result for every call, even for one that never finished."""
    part = _essentials(call, CLEARED if is_pruned else None)
    state, metadata = object_at(part, "state"), object_at(call, "state", "metadata")
    was_stopped = state.get("status") == "error" and metadata.get("interrupted") is True
    if state.get("status") in ("pending", "running"):
        state.update(status="error", error=_INTERRUPTED)
    elif was_stopped and isinstance(metadata.get("output"), str):
        state.pop("error", None)
        state.update(status="completed", output=metadata["output"])
    return part


def _essentials(part: Json, cleared: str | None = None, output: str | None = None) -> Json:
    """A part without the ids, times and display copies that the model never gets."""
    essentials = {key: part[key] for key in _PART_FIELDS if key in part}
    if state := object_at(part, "state"):
        kept = essentials["state"] = {key: state[key] for key in _STATE_FIELDS if key in state}
        if cleared:
            kept.pop("attachments", None)
        if replacement := cleared or output:
            kept["output"] = replacement
    return essentials


def _text(text: object) -> Json:
    return {"type": "text", "text": text}
