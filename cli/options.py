"""Arguments and options that several commands take."""

import json
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from foldbook import InvalidInput

SessionName = Annotated[
    str, typer.Argument(metavar="SESSION", help="A session's id, or a unique prefix of it.")
]
SessionOrLatest = Annotated[
    str | None,
    typer.Argument(
        metavar="SESSION", help="An id, or a unique prefix. Default: this folder's latest session."
    ),
]
AnySession = Annotated[
    str | None, typer.Argument(metavar="SESSION", help="One session. Default: all of them.")
]
SessionNames = Annotated[
    list[str] | None, typer.Argument(metavar="SESSION", help="Ids, or unique prefixes.")
]
BlockId = Annotated[str, typer.Argument(metavar="BLOCK", help="A block, such as b1.")]
Refs = Annotated[list[str], typer.Argument(metavar="REF", help="Messages, such as m00007.")]
Reason = Annotated[str | None, typer.Option(help="Why, for the audit.")]
Fix = Annotated[bool, typer.Option("--fix", help="Do it. Without this, it is a dry run.")]

Project = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Only sessions in or below this folder.")
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME_OR_AGE", help="From then on: 2026-03-14, or 7d.")
]
Speaker = Annotated[
    str | None, typer.Option(help="Only user, assistant, tool, host, summary, system or developer.")
]

WHEN = "VERSION_OR_TIME"

_AGE_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_MAX_TEXT = 64 * 2**20


def session_and(first: str | None, second: str | None, what: str) -> tuple[str | None, str]:
    """For `[SESSION] REF` and the like, where one argument alone is the second."""
    if first is None:
        raise typer.BadParameter(f"name {what}.")
    return (None, first) if second is None else (first, second)


def when(text: str | None, *, starts_range: bool = False) -> int | datetime | None:
    """A version, or a time. A day, a minute or a second means its end, unless it starts a range."""
    if text is None:
        return None
    text = text.strip()
    if re.fullmatch(r"[vV]?[0-9]{1,18}", text):
        return int(text.lstrip("vV"))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        example = "a version such as 12, nor a time such as 2026-03-14T09:30:00"
        raise typer.BadParameter(f"{text!r} is neither {example}.") from None
    clock = re.search(r"[T ][0-9]{2}(:?[0-9]{2})?(:?[0-9]{2})?([.,])?", text, re.IGNORECASE)
    if starts_range or (clock and clock[3]):
        return moment
    return moment.replace(
        hour=moment.hour if clock else 23,
        minute=moment.minute if clock and clock[1] else 59,
        second=moment.second if clock and clock[2] else 59,
        microsecond=999_999,
    )


def moment(text: str | None, *, starts_range: bool) -> datetime | None:
    """A time, or an age, which is counted back from now."""
    if text is None:
        return None
    with suppress(typer.BadParameter, OverflowError):
        if ago := age(text):
            return datetime.now(UTC) - ago
    with suppress(typer.BadParameter):
        if isinstance(found := when(text, starts_range=starts_range), datetime):
            return found
    raise typer.BadParameter(
        f"{text!r} is neither a time such as 2026-03-14 nor an age such as 7d."
    )


def age(text: str | None) -> timedelta | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,6}) ?(h|hours?|d|days?|w|weeks?)", text.strip().lower())
    if not match:
        raise typer.BadParameter(f"{text!r} is not an age such as 12h, 90d or 4w.")
    return timedelta(**{_AGE_UNITS[match[2][0]]: int(match[1])})


def pairs(given: list[str] | None) -> dict[str, Any] | None:
    """`user=ann` is text, and `user=7` a number. `user='"7"'` is text again."""
    found = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not KEY=VALUE.")
        try:
            found[key] = json.loads(value)
        except (ValueError, RecursionError):
            found[key] = value
    return found or None


def text_from_stdin(what: str) -> str:
    data = sys.stdin.buffer.read(_MAX_TEXT + 1)
    if len(data) > _MAX_TEXT:
        raise InvalidInput(f"the {what} is larger than {_MAX_TEXT // 2**20} MiB.")
    try:
        return data.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InvalidInput(f"the {what} on standard input is not UTF-8.") from None
