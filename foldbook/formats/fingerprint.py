"""Fingerprints, which leave out what a host may change without editing a message.

That is labels, cache markers, the order of keys, empty fields, and wrapping text in a part.
"""

import json
import re
from binascii import b2a_base64
from hashlib import sha256

from foldbook.formats.dialects.base import TEXT_TYPES, Json

_LABELS = re.compile(r"(?:\[ref:[mb][0-9]+\] ?)+")
_CONTENT_FIELDS = ("content", "output")
_HINTS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_ENVELOPE = _HINTS | {"id", "wireIndex", "ledgerSeq"}  # the last two are billion-context's
_IMPLIED = {"type": "message", "status": "completed"}
_TEXT_WRAPPING = _HINTS | {"type", "text"}


def fingerprint(message: Json) -> str:
    """Equal for two messages that say the same. It is stored, so it must never change."""
    pieces: list[str] = []
    _spell_fields(message, pieces, _ENVELOPE)
    digest = sha256("".join(pieces).encode("utf-8", "surrogatepass")).digest()
    return b2a_base64(digest[:9], newline=False).decode()


def fingerprint_of(value: object) -> str:
    """The same for any body. Instructions, too, come as a string or as a list of parts."""
    return fingerprint(value if isinstance(value, dict) else {"": "body", "content": value})


# These spell a message out without its packaging. Text goes in as it is, after its length,
# because writing it as JSON a second time would cost more than all the rest.


def _spell_fields(holder: Json, pieces: list[str], ignored: frozenset[str]) -> None:
    for key, value in sorted(holder.items()):
        if key in ignored or not (value or type(value) in (int, float)):
            continue
        if key in _CONTENT_FIELDS:
            start = len(pieces)
            _spell_content(value, pieces)
            if len(pieces) > start:
                pieces.append(f"={key};")
        elif key == "arguments" and type(value) is str:
            pieces.append(f"{_canonical_arguments(value)}={key};")
        elif type(value) is str:
            if _IMPLIED.get(key) != value:
                pieces.append(f"{len(value)}:{value}={key};")
        else:
            _spell_value(value, pieces, as_data=key in ("input", "arguments"))
            pieces.append(f"={key};")


def _spell_content(content: object, pieces: list[str]) -> None:
    if type(content) is str:
        if content.startswith("[ref:") and (label := _LABELS.match(content)):
            content = content[label.end() :]
        if content:
            pieces += (f"{len(content)}:", content)
    elif type(content) is not list:
        _spell_value(content, pieces, as_data=True)
    else:
        for block in content:
            if type(block) is dict and block.get("type") in TEXT_TYPES:
                _spell_content(block.get("text") or "", pieces)
                _spell_fields(block, pieces, _TEXT_WRAPPING)
            else:
                _spell_value(block, pieces, as_data=False)


def _spell_value(value: object, pieces: list[str], *, as_data: bool) -> None:
    """Inside data, such as a tool's input, an empty field is not the same as none."""
    if type(value) is str:
        pieces += (f"{len(value)}:", value)
    elif type(value) is list:
        pieces.append("[")
        for inner in value:
            _spell_value(inner, pieces, as_data=as_data)
        pieces.append("]")
    elif type(value) is not dict:
        pieces.append(f"({value})")
    else:
        pieces.append("{")
        if as_data:
            for key, inner in sorted(value.items()):
                _spell_value(inner, pieces, as_data=True)
                pieces.append(f"={len(key)}:{key}")
        else:
            _spell_fields(value, pieces, _HINTS)
        pieces.append("}")


def _canonical_arguments(arguments: str) -> str:
    pieces: list[str] = []
    try:
        _spell_value(json.loads(arguments), pieces, as_data=True)
    except (ValueError, RecursionError):
        return f"{len(arguments)}?{arguments}"
    return "".join(pieces)
