"""Knows an agent's earlier use of the recall tools, in the transcripts that it has left.

A call has the very words that are searched for. An answer copies text that may have been taken
back since, or that came from another project. So neither is ever recalled, and nor are the prompts
that the hook has handed back.
"""

import re

from foldbook.app.model_tools import quoting
from foldbook.domain.values import Message
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.dialects.base import Part
from foldbook.store.open_session import OpenSession

REMINDER_OPENING = "Foldbook: the conversation was just compacted."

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


def _is_ours(part: Part, message: Json) -> bool:
    if part.kind == "result":
        return quoting.has_an_answer(part.text)
    if part.kind == "text":
        return message.get("role") != "assistant" and REMINDER_OPENING in part.text
    if part.kind != "call":
        return False
    if part.tool == "exec":
        return bool(_IN_A_SCRIPT.search(part.text))
    names = (part.tool, f"{message.get('namespace')}.{part.tool}")
    return any(map(_TOOL.fullmatch, names))
