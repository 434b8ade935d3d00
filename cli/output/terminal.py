"""All output goes through here, where conversation text loses any power over a terminal."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from pydantic_core import SchemaSerializer
from pydantic_core.core_schema import any_schema

from foldbook import Entry

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}


class Styled(NamedTuple):
    style: str
    text: str


Span = str | Styled
Line = str | Styled | list[Span]


@dataclass
class Output:
    """A command's result. Only the form that is wanted is consumed, so either may be lazy."""

    data: object
    lines: Iterable[Line]
    warnings: Sequence[str] = ()  # for stderr, in either form
    hint: str | None = None
    failed: bool = False
    committed: bool = False  # the ledger has changed, whatever becomes of this output
    paged: bool = True
    rows: bool = False  # a line is a row, which a terminal should cut rather than wrap


def show(output: Output, *, as_json: bool) -> None:
    if as_json:
        print(_as_json(output.data))
    else:
        _write(output)
    sys.stdout.flush()
    for warning in output.warnings:
        warn(warning)
    if output.hint and not as_json:
        warn(f"Hint: {output.hint}")


def warn(text: str) -> None:
    print(safe(text).replace("\n", "\\n"), file=sys.stderr)


def safe(text: str) -> str:
    """Control characters as visible escapes. Line feeds and tabs stay."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def columns() -> int:
    """How wide a row may be."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def _write(output: Output) -> None:
    is_terminal = sys.stdout.isatty()
    colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    room = columns() if output.rows and is_terminal else None
    texts = (_rendered(line, room, colour=colour) for line in output.lines)
    if output.paged and is_terminal and sys.stdin.isatty():
        height = shutil.get_terminal_size().lines
        screenful = list(islice(texts, height))
        wrapped = 0 if room else sum(len(text) // columns() for text in screenful)
        if wrapped + "".join(screenful).count("\n") >= height and _page(screenful, texts):
            return
        sys.stdout.writelines(screenful)
    sys.stdout.writelines(texts)


def _page(first: list[str], rest: Iterator[str]) -> bool:
    """Feeds the pager as it asks for more. False if there is none."""
    import subprocess  # few runs need it

    command = os.environ.get("PAGER", "less" if shutil.which("less") else "more")
    if not command.strip() or not shutil.which(command.split()[0]):
        return False
    environment = {"LESS": "FRX", **os.environ}
    with subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, env=environment) as pager:
        assert pager.stdin
        pager.stdin.writelines(t.encode(sys.stdout.encoding, "replace") for t in chain(first, rest))
    return True


def _rendered(line: Line, room: int | None, *, colour: bool) -> str:
    pieces = []
    for span in line if isinstance(line, list) else [line]:
        style, text = ("", safe(span)) if isinstance(span, str) else (span.style, safe(span.text))
        if room is not None:
            text = _cut(text, room)
            room -= width(text)
        pieces.append(f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour and style else text)
    return "".join(pieces).rstrip(" ") + "\n"


def _cut(text: str, room: int) -> str:
    if width(text) <= room or not text.strip():
        return text[:room]
    text = text[:room]
    while text and width(text) >= room:
        text = text[:-1]
    return f"{text}…" if room else ""


def _as_json(data: object) -> str:
    plain = SchemaSerializer(any_schema()).to_python(data, fallback=_entry_fields)
    # pydantic's own JSON would refuse half an emoji, which a conversation may hold.
    return json.dumps(plain, indent=2, default=_time_or_series)


def _entry_fields(entry: Entry) -> dict[str, object]:
    names = ("ref", "role", "speaker", "tokens", "text", "preview", "tool_calls")
    fields = {name: getattr(entry, name) for name in names}
    return fields | {"parts": list(map(vars, entry.parts))}


def _time_or_series(value: datetime | Iterator[object]) -> object:
    return value.isoformat() if isinstance(value, datetime) else list(value)
