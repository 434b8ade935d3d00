"""Takes a secret, or all content, out of a message while keeping its shape."""

import json
from typing import Any

from foldbook.dialects import Dialect, Json
from foldbook.store.redactions import MARK

_SHAPE_FIELDS = frozenset({"role", "type", "contentType", "status"})
_PAIRING_FIELDS = frozenset(
    {"id", "call_id", "callID", "name", "tool", "toolCallId", "toolName"}
    | {"tool_call_id", "tool_use_id", "approval_request_id", "cache_control"}
)
_CONTAINERS = ("content", "output", "parts", "summary", "tool_calls", "function", "custom", "state")
_CONTENT_FIELDS = frozenset(
    {"content", "text", "parts", "input", "output", "arguments", "function", "tool_calls"}
    | {"summary", "thinking", "signature", "state", "source"}
)


def spellings(secret: str) -> list[str]:
    """The secret with either line ending, and as tool arguments have it: as JSON in a string."""
    unix = secret.replace("\r\n", "\n")
    forms = []
    for text in (secret, unix, unix.replace("\n", "\r\n")):
        escaped = json.dumps(text)[1:-1]
        forms += [json.dumps(escaped)[1:-1]]  # JSON text, as a value in those arguments
        forms += [
            escaped,
            escaped.replace("/", "\\/"),
            json.dumps(text, ensure_ascii=False)[1:-1],
            text,
        ]
    return list(dict.fromkeys(forms))


def without(value: Any, forms: list[str]) -> Any:
    if isinstance(value, dict):
        return {
            (key if _is_field(key) else without(key, forms)): (
                inner if key in _SHAPE_FIELDS and inner in forms else without(inner, forms)
            )
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [without(inner, forms) for inner in value]
    if type(value) not in (str, int, float):
        return value
    text = scrubbed = str(value)
    for form in forms:
        scrubbed = scrubbed.replace(form, MARK)
    return value if scrubbed == text else scrubbed


def blanked(value: Any, dialect: Dialect) -> Any:
    """Nothing is left but the role, the kinds of its parts, and what pairs calls with results."""
    if isinstance(value, list):
        return [blanked(inner, dialect) for inner in value]
    if not isinstance(value, dict):
        return value and MARK
    if value.get("type") in dialect.media_types:
        is_input = dialect.name == "openai-responses"
        return {"type": "input_text" if is_input else "text", "text": MARK}
    result: Json = {}
    for key, inner in value.items():
        if key in _SHAPE_FIELDS | _PAIRING_FIELDS:
            result[key] = inner
        elif key in ("arguments", "input"):
            result[key] = {} if isinstance(inner, dict) else "{}"
        elif key in _CONTAINERS and (isinstance(inner, list) or key not in ("content", "output")):
            result[key] = blanked(inner, dialect)
        elif key in _CONTENT_FIELDS or isinstance(inner, str):
            result[key] = inner and MARK
        elif not inner or inner is True:
            result[key] = inner
    return result


def _is_field(key: str) -> bool:
    return key in _SHAPE_FIELDS or key in _PAIRING_FIELDS or key in _CONTENT_FIELDS
