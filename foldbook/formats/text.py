"""A message as text for people."""

import json
import re
from contextlib import suppress

from foldbook.formats.body import Body
from foldbook.formats.dialects.base import Dialect, Json

_IN_TAGS = re.compile(r"<.*>", re.DOTALL)
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_TITLE_LENGTH = 80


def plain_text(message: Json, dialect: Dialect) -> str:
    """A message as a person reads it, and as search sees it."""
    lines = []
    for kind, text, _, tool, *_ in dialect.parts(message):
        if kind == "call":
            lines.append(f"{tool}({_unescaped(text)})")
        elif kind == "thinking":
            lines.append(f"(thinking) {text}".rstrip())
        elif kind != "opaque" and text:
            lines.append(text)
    return "\n".join(lines)


def opening(text: str, length: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: 20 * length].split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def well_formed(text: str) -> str:
    """Half a character, as from an emoji that was cut in two, becomes U+FFFD. UTF-8 has none."""
    return _HALF_A_CHARACTER.sub("\ufffd", text)


def as_typed(prompt: str) -> str:
    """Claude Code wraps a slash command in tags, and so it does a `!command`."""
    if prompt.startswith("<bash-input>"):
        return "!" + prompt.removeprefix("<bash-input>").removesuffix("</bash-input>")
    if not prompt.startswith("<command-"):
        return prompt
    name, arguments = (
        prompt.partition(f"<command-{tag}>")[2].rpartition(f"</command-{tag}>")[0]
        for tag in ("name", "args")
    )
    return f"{name} {arguments}".strip() if name else prompt


def in_brief(data: str) -> str:
    """`{"command": "make test"}` reads better as `make test`."""
    with suppress(ValueError, RecursionError):
        if data.startswith("{") and isinstance(fields := json.loads(data), dict):
            return " · ".join(value for value in fields.values() if isinstance(value, str)) or data
    return data


def title_in(body: Body, dialect: Dialect) -> str:
    """A title is some text, or the message that a session is known by."""
    value = body.value()
    if type(value) is not dict:
        return str(value)
    # A host puts its own text beside a prompt: ahead of it in tags, or in the parts after it.
    texts = [part.text for part in dialect.parts(value) if part.kind == "text"]
    typed = [text for text in texts if text.strip() and not _IN_TAGS.fullmatch(text.strip())]
    return opening(typed[0] if typed else plain_text(value, dialect), _TITLE_LENGTH)


def _unescaped(arguments: str) -> str:
    if "\\u" in arguments:
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(arguments), ensure_ascii=False)
    return arguments
