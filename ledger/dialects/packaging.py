"""What a host may change about a message without editing it: labels, cache hints, wrapping."""

import json
import re
from binascii import b2a_base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256

from foldbook.dialects.base import TEXT_TYPES, Json, objects_in

_LABEL = re.compile(r"\[ref:m([0-9]{1,15})\] ?")
_LABELS = re.compile(r"(?:\[ref:\w+\] ?)+")
_CONTENT_FIELDS = ("content", "output")
_HINTS = ("cache_control", "prompt_cache_breakpoint")
_ENVELOPE = ("id", "status")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def label_for(ref: str) -> str:
    return f"[ref:{ref}]"


def fingerprint(message: Json) -> str:
    """Equal for two messages that say the same. It is stored, so it must never change."""
    fields = _bare(message)
    for key in _ENVELOPE:
        fields.pop(key, None)
    if fields.get("type") == "message":
        del fields["type"]
    # Text is hashed as it is, since writing it as JSON again would cost more than all the rest.
    pieces = []
    for key, value in sorted(fields.items()):
        kind, text = ("s", value) if isinstance(value, str) else ("j", _canonical(value))
        pieces.append(f"{key}\0{kind}{len(text)}\0{text}")
    digest = sha256("".join(pieces).encode("utf-8", "surrogatepass")).digest()
    return b2a_base64(digest[:9], newline=False).decode()


def strip_label(holder: Json, is_ours: Callable[[int], bool]) -> bool:
    """Removes a label whose ref `is_ours`, and says whether there was one."""

    def without_label(text: object) -> str | None:
        match = _LABEL.match(text) if isinstance(text, str) else None
        return match.string[match.end() :] if match and is_ours(int(match[1])) else None

    for field in _CONTENT_FIELDS:
        if (rest := without_label(holder.get(field))) is not None:
            holder[field] = rest or (None if holder.get("tool_calls") else "")
            return True
        for block in objects_in(holder.get(field)):
            if (rest := without_label(block.get("text"))) is not None:
                block["text"] = rest
                if not rest:
                    holder[field].remove(block)
                return True
            if strip_label(block, is_ours):
                return True
    return False


def drop_old_hints(messages: list[Json], keep: int) -> None:
    """Hosts move cache markers forward each turn, and the API refuses a request with over four."""
    marked = [holder for message in messages for holder in _hinted(message)]
    for holder in marked[: max(0, len(marked) - keep)]:
        del holder["cache_control"]


def _hinted(holder: Json) -> Iterator[Json]:
    for block in objects_in(holder.get("content")):
        yield from _hinted(block)
    if holder.get("cache_control"):
        yield holder


def _bare(holder: Json) -> Json:
    fields = {}
    for key, value in holder.items():
        if key in _CONTENT_FIELDS:
            value = _bare_content(value)
        elif key == "arguments" and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                value = [json.loads(value)]
        elif key == "tool_calls" and isinstance(value, list):
            value = [_bare(call) if isinstance(call, dict) else call for call in value]
        elif key == "function" and isinstance(value, dict):
            value = _bare(value)
        elif key in _HINTS:
            continue
        if value or type(value) in (int, float):
            fields[key] = value
    return fields


def _bare_content(content: object) -> object:
    if isinstance(content, str):
        match = _LABELS.match(content)
        return content[match.end() :] if match else content
    if not isinstance(content, list):
        return content
    blocks = []
    for block in content:
        if isinstance(block, dict):
            block = _bare(block)
            if block.get("type") in TEXT_TYPES:
                del block["type"]
                text = _bare_content(block.pop("text", ""))
                block = block | {"text": text} if block else text
        if block:
            blocks.append(block)
    return blocks[0] if len(blocks) == 1 and isinstance(blocks[0], str) else blocks
