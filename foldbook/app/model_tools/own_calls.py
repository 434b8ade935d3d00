"""Knows an agent's earlier use of the recall tools, in the transcripts that it has left.

A call has the very words that are searched for. An answer copies text that may have been taken
back since, or that came from another project. So neither is ever recalled, and nor are the prompts
that the hook has handed back.
"""

import re
from typing import Any

from foldbook.app.model_tools import quoting
from foldbook.domain.values import Message
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.dialects.base import Part
from foldbook.store.open_session import OpenSession

REMINDER_OPENING = "Foldbook: the conversation was just compacted."
LEFT_OUT = "[What Foldbook recalled here is left out. Ask again if you need it.]"

# Hosts put the server's name before the tool's: `mcp__foldbook__read`, `foldbook_read`.
_TOOL = re.compile(r"(?:\w*[_.])?foldbook[_.]+(?:search|read|dropped)")
_IN_A_SCRIPT = re.compile(r"\btools\.mcp__foldbook__(?:search|read|dropped)\(")  # Codex's `exec`


def text_without_them(opened: OpenSession, message: Message) -> str | None:
    """What else a message says. None if it has no such call or answer."""
    if not message.body:
        return None
    (body,) = opened.content.bodies_of([message])
    return rest_of(body.value(), opened.content.dialect)


def rest_of(message: Json, dialect: Dialect) -> str | None:
    parts = list(dialect.parts(message))
    others = [part for part in parts if not _is_ours(part, message)]
    if len(others) == len(parts):
        return None
    readable = (part for part in others if part.kind != "opaque" and part.text)
    return "\n".join(f"{p.tool}({p.text})" if p.kind == "call" else p.text for p in readable)


def emptied(message: Json, dialect: Dialect) -> Json:
    """The message with such calls and answers left in place, as a request needs, but wordless."""
    is_ours = any(p.kind != "text" and _is_ours(p, message) for p in dialect.parts(message))
    result: Json = _emptied(message) if is_ours else message
    return result


def _emptied(value: Any) -> Any:
    if isinstance(value, str) and quoting.has_an_answer(value):
        return quoting.ahead_of_any_answer(value) + LEFT_OUT
    if isinstance(value, list):
        return list(map(_emptied, value))
    if not isinstance(value, dict):
        return value
    fields = {key: _emptied(inner) for key, inner in value.items()}
    tool = str(fields.get("name") or fields.get("tool"))
    if tool == "exec" and _IN_A_SCRIPT.search(str(fields.get("input"))):
        return fields | {"input": f"// {LEFT_OUT}"}
    return _without_arguments(fields) if _is_our_tool(tool, fields) else fields


def _without_arguments(call: Json) -> Json:
    if isinstance(state := call.get("state"), dict):  # opencode's
        return call | {"state": _without_arguments(state)}
    named = (key for key in ("input", "arguments") if key in call)
    return call | {key: "{}" if isinstance(call[key], str) else {} for key in named}


def _is_our_tool(tool: str, call: Json) -> bool:
    return any(map(_TOOL.fullmatch, (tool, f"{call.get('namespace')}.{tool}")))


def _is_ours(part: Part, message: Json) -> bool:
    if part.kind == "result":
        return quoting.has_an_answer(part.text)
    if part.kind == "text":
        return message.get("role") != "assistant" and REMINDER_OPENING in part.text
    if part.kind != "call":
        return False
    if part.tool == "exec":
        return bool(_IN_A_SCRIPT.search(part.text))
    return _is_our_tool(part.tool, message)
