"""Takes a secret, or all content, out of a message while keeping its shape."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from foldbook.formats.dialects.base import Dialect, Json, object_at, objects_in
from foldbook.formats.dialects.gemini import MEDIA_FIELDS, Gemini
from foldbook.formats.dialects.langchain import LangChain
from foldbook.formats.dialects.pydantic_ai import CALLS, PydanticAI, is_result
from foldbook.formats.escapes import Span, readings

MARK = "[redacted]"

Finder = Callable[[str], Iterable[Span]]  # where a text has the secret

_ENCODED_FIELDS = frozenset(
    {"signature", "encrypted_content", "data", "file_data", "imageBase64", "base64"}
)
_LONGEST_COINCIDENCE = 12  # a shorter secret can turn up in base64 by chance
_SHAPE_FIELDS = frozenset({"role", "type", "contentType", "status"})
_PAIRING_FIELDS = frozenset(
    {"id", "call_id", "callID", "name", "tool", "toolCallId", "toolName"}
    | {"tool_call_id", "tool_use_id", "approval_request_id", "cache_control"}
)
_CONTAINERS = ("content", "output", "parts", "summary", "tool_calls", "function", "custom", "state")
_SIGNS_OF_STRUCTURE = ("role", "type", "status", "arguments", "input")
_CONTENT_FIELDS = frozenset(
    {"content", "text", "parts", "input", "output", "arguments", "function", "tool_calls"}
    | {"summary", "thinking", "signature", "state", "source"}
)
# Gemini's parts have no `type`. A field's name says what they are, so these names are shape.
_GEMINI_TOOL_FIELDS = ("functionCall", "functionResponse")
_GEMINI_HOLDERS = frozenset({*_GEMINI_TOOL_FIELDS, *MEDIA_FIELDS, "parts"})
_GEMINI_FIELDS = _GEMINI_HOLDERS | frozenset(
    {"text", "thought", "thoughtSignature", "args", "response", "data", "mimeType", "fileUri"}
)
# pydantic-ai's parts have no `type` either. The names of their fields are the framework's.
_PYDANTIC_AI_SHAPE = ("part_kind", "tool_call_id", "tool_name", "tool_kind", "outcome", "scope")


def without(body: Any, find: Finder) -> Any:
    """A body with MARK for the secret, in all but its role, its kinds and its own ids."""
    if isinstance(body, list):
        return [without(inner, find) for inner in body]
    if _is_pydantic_ais(body):
        return body | {"parts": [_pydantic_ai_without(part, find) for part in body["parts"]]}
    if not isinstance(body, dict) or body.keys().isdisjoint(_SIGNS_OF_STRUCTURE):
        return _data_without(body, find)
    result: Json = {}
    for key, inner in body.items():
        if isinstance(inner, str) and _is_structure(body, key):
            result[key] = inner
        elif key == "parts" and _are_geminis(inner):
            result[key] = _gemini_without(inner, find)
        elif key in _CONTAINERS and (isinstance(inner, list) or key not in ("content", "output")):
            result[key] = without(inner, find)
        else:
            name = key if key in _CONTENT_FIELDS else _text_without(key, find)
            result[name] = _data_without(inner, find, encoded=key in _ENCODED_FIELDS)
    return result


def holds(value: Any, find: Finder) -> bool:
    """Whether the secret is anywhere in a value, its ids included."""
    return bool(_data_without(value, find) != value)


def holds_in_an_id(value: Any, find: Finder) -> bool:
    """Whether a body that `without` has cleaned still has the secret, in an id or a tool's name."""
    if isinstance(value, dict):
        ids = [inner for key, inner in value.items() if key in _PAIRING_FIELDS]
        if "part_kind" in value:
            ids.append(value.get("tool_name"))
        return holds(ids, find) or holds_in_an_id(list(value.values()), find)
    return isinstance(value, list) and any(holds_in_an_id(inner, find) for inner in value)


def _is_structure(holder: Json, key: str) -> bool:
    if key == "name":  # a tool's name is, and a speaker's is not
        return holder.get("role") not in ("user", "assistant", "system", "developer")
    return key in _SHAPE_FIELDS or key in _PAIRING_FIELDS


def _are_geminis(parts: Any) -> bool:
    return isinstance(parts, list) and all(isinstance(p, dict) and "type" not in p for p in parts)


def _gemini_without(value: Any, find: Finder, *, is_tool: bool = False) -> Any:
    if isinstance(value, list):
        return [_gemini_without(inner, find) for inner in value]
    if not isinstance(value, dict):
        return _data_without(value, find)
    result: Json = {}
    for key, inner in value.items():
        if is_tool and key in ("id", "name") and isinstance(inner, str):
            result[key] = inner
        elif key in _GEMINI_HOLDERS:
            result[key] = _gemini_without(inner, find, is_tool=key in _GEMINI_TOOL_FIELDS)
        else:
            name = key if key in _GEMINI_FIELDS else _text_without(key, find)
            result[name] = _data_without(inner, find, encoded=key in ("data", "thoughtSignature"))
    return result


def _is_pydantic_ais(body: Any) -> bool:
    if not isinstance(body, dict) or body.keys() != {"kind", "parts"}:
        return False
    return body["kind"] in ("request", "response") and body["parts"] == objects_in(body["parts"])


def _pydantic_ai_without(part: Json, find: Finder) -> Json:
    def content_without(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(content_without, item))
        if not isinstance(item, dict) or not PydanticAI().treatment(item):
            return _data_without(item, find)
        # With a mark in it, a file could not be read back.
        found = (_data_without(v, find, encoded=k == "data") != v for k, v in item.items())
        return MARK if any(found) else item

    result: Json = {}
    for key, inner in part.items():
        if key in _PYDANTIC_AI_SHAPE:
            result[key] = inner
        elif key == "content":
            result[key] = content_without(inner)
        else:
            result[key] = _data_without(inner, find, encoded=key in _ENCODED_FIELDS)
    is_lost_file = part.get("part_kind") == "file" and result.get("content") == MARK
    return {"content": MARK, "part_kind": "text"} if is_lost_file else result


def _data_without(value: Any, find: Finder, *, encoded: bool = False) -> Any:
    """In data, such as a tool's input, no field is special: one called `id` may be the secret."""
    if isinstance(value, dict):
        is_media = value.get("type") == "base64"
        return {
            _text_without(key, find): _data_without(inner, find, encoded=is_media and key == "data")
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_data_without(inner, find) for inner in value]
    if type(value) not in (str, int, float):
        return value
    text = str(value)
    encoded = encoded or (text.startswith("data:") and ";base64," in text[:100])
    scrubbed = _text_without(text, find, shortest=_LONGEST_COINCIDENCE if encoded else 0)
    return value if scrubbed == text else scrubbed


def _text_without(text: str, find: Finder, shortest: int = 0) -> str:
    spans = sorted(
        (reading.position_in_original(start), reading.position_in_original(stop))
        for reading in readings(text)
        for start, stop in find(reading.text)
        if stop - start >= shortest
    )
    if not spans:
        return text
    pieces: list[str] = []
    done = 0
    for start, stop in spans:
        if start >= done:
            pieces += (text[done:start], MARK)
        done = max(done, stop)
    scrubbed = "".join(pieces) + text[done:]
    return _valid_again(text, scrubbed, find) if _is_json(text) else scrubbed


def _valid_again(original: str, scrubbed: str, find: Finder) -> str:
    """Arguments must stay JSON, also where the secret was a number or ran over several values."""
    if _is_json(scrubbed):
        return scrubbed
    by_value = _data_without(value := json.loads(original), find)
    spelled = json.dumps(by_value, ensure_ascii=False)
    if by_value != value and not any(any(find(r.text)) for r in readings(spelled)):
        return spelled
    return json.dumps({"redacted": scrubbed}, ensure_ascii=False)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def with_ids_of(message: Any, stand_in: Any) -> Any:
    """A stand-in for one message, fit for another that differs from it only by its id."""
    if not isinstance(message, dict) or not isinstance(stand_in, dict):
        return stand_in
    own_id = {"id": message["id"]} if "id" in message else {}
    return {key: inner for key, inner in stand_in.items() if key != "id"} | own_id


def still_redacted(grown: Any, redacted: Any) -> Any:
    """A later form of a message, with every text that was redacted in the earlier one kept so."""
    if isinstance(grown, dict) and isinstance(redacted, dict):
        return {key: still_redacted(inner, redacted.get(key)) for key, inner in grown.items()}
    if isinstance(grown, list) and isinstance(redacted, list):
        return [*map(still_redacted, grown, redacted), *grown[len(redacted) :]]
    return redacted if isinstance(redacted, str) and MARK in redacted else grown


def blanked(value: Any, dialect: Dialect) -> Any:
    """Nothing is left but the role, the kinds of its parts, and what pairs calls with results."""
    if isinstance(dialect, Gemini) and isinstance(value, dict) and "parts" in value:
        parts = [_blanked_gemini_part(part) for part in objects_in(value["parts"])]
        return {"role": value.get("role"), "parts": parts}
    if _is_pydantic_ais(value):
        text = "text" if value["kind"] == "response" else "user-prompt"
        return value | {"parts": [_blanked_pydantic_ai_part(p, text) for p in value["parts"]]}
    return _blanked(value, dialect)


def _blanked_pydantic_ai_part(part: Json, text_kind: str) -> Json:
    kind = part.get("part_kind")
    pairing = {key: part[key] for key in ("part_kind", "tool_call_id", "tool_name") if key in part}
    if kind in CALLS:
        return pairing | {"args": {}}
    if is_result(part) or kind in ("system-prompt", "thinking"):
        return pairing | {"content": MARK}
    return {"content": MARK, "part_kind": text_kind}


def _blanked_gemini_part(part: Json) -> Json:
    for kind in _GEMINI_TOOL_FIELDS:
        if tool := object_at(part, kind):
            pairing = {key: tool[key] for key in ("id", "name") if isinstance(tool.get(key), str)}
            if kind == "functionCall":
                return {kind: pairing | {"args": {}}}
            outcome = "error" if "error" in object_at(tool, "response") else "output"
            return {kind: pairing | {"response": {outcome: MARK}}}
    return {"text": MARK, "thought": True} if part.get("thought") else {"text": MARK}


def _blanked(value: Any, dialect: Dialect) -> Any:
    if isinstance(value, list):
        return [blanked(inner, dialect) for inner in value]
    if not isinstance(value, dict):
        return value and MARK
    is_a_block = "id" not in value or isinstance(dialect, LangChain)  # and not a whole item
    if dialect.treatment(value) == "media" and is_a_block:
        return {"type": dialect.text_block, "text": MARK}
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
