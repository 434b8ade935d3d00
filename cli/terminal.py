"""All output goes through here, where conversation text loses any power over a terminal."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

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
    paged: bool = True


def show(output: Output, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(output.data, indent=2, default=_jsonable))
    else:
        _write(output.lines, paged=output.paged)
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


def _write(lines: Iterable[Line], *, paged: bool) -> None:
    is_terminal = sys.stdout.isatty()
    colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    texts = (_rendered(line, colour=colour) for line in lines)
    if paged and is_terminal and sys.stdin.isatty():
        height = shutil.get_terminal_size().lines
        screenful = list(islice(texts, height))
        if sum(text.count("\n") for text in screenful) >= height and _page(screenful, texts):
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


def _rendered(line: Line, *, colour: bool) -> str:
    pieces = []
    for span in line if isinstance(line, list) else [line]:
        if isinstance(span, str):
            pieces.append(safe(span))
        elif colour and span.style:
            pieces.append(f"\x1b[{_STYLES[span.style]}m{safe(span.text)}\x1b[0m")
        else:
            pieces.append(safe(span.text))
    return "".join(pieces).rstrip(" ") + "\n"


def _jsonable(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Entry):
        fields = ("ref", "role", "tokens", "text", "tool_calls")
        return {field: getattr(value, field) for field in fields}
    if isinstance(value, Iterator):
        return list(value)
    if is_dataclass(value):
        return vars(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
