"""Checks on what callers pass in, so that a wrong value is named before anything is written."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from types import UnionType
from typing import Any, TypeVar

from foldbook.domain.errors import InvalidInput, LimitExceeded

MAX_NAME_LENGTH = 512
MAX_REASON_LENGTH = 4096

SPEAKERS = ("user", "assistant", "tool", "host", "summary", "system", "developer")

When = int | datetime
T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def checked_name(what: str, value: object, limit: int = MAX_NAME_LENGTH) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{what} must be some text, not {value!r:.40}.")
    if len(value) > limit:
        raise LimitExceeded(f"{what} is longer than the limit of {limit} characters.")
    if not value.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        raise InvalidInput(f"{what} {value!r:.60} has a NUL or a byte that is not valid text.")
    return value


def checked_id(session_id: object) -> str:
    return checked_name("a session id", session_id)


def checked_reason(reason: str | None) -> str | None:
    return None if reason in (None, "") else checked_name("a reason", reason, MAX_REASON_LENGTH)


def checked(what: str, value: T, kind: type | UnionType, wanted: str) -> T:
    """`value`, if it is of that kind. `wanted` names the kind for a person."""
    if not isinstance(value, kind):
        raise InvalidInput(f"{what} must be {wanted}, not {value!r:.40}.")
    return value


def check_count(what: str, value: object, *, optional: bool = False) -> None:
    if not (optional and value is None) and (type(value) is not int or value < 0):
        raise InvalidInput(f"{what} must be a whole number from 0 up, not {value!r:.40}.")


def check_function(what: str, value: object, *, optional: bool = False) -> None:
    if not (optional and value is None) and not callable(value):
        raise InvalidInput(f"{what} must be a function, not {value!r:.40}.")


def check_speaker(speaker: str | None) -> None:
    if speaker is not None and speaker not in SPEAKERS:
        choices = ", ".join(SPEAKERS)
        raise InvalidInput(f"there is no speaker {speaker!r:.40}. Choose one of {choices}.")


def check_switches(**switches: object) -> None:
    """A text such as "false" would count as true, and `fix` cannot be taken back."""
    for name, value in switches.items():
        checked(name, value, bool, "True or False")


def as_list(names: Any) -> list[str]:
    """One name or several, where a lone string would otherwise be taken letter by letter."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    listed = list(checked("a list of names", names, Iterable, "a list or some text"))
    return [checked("a name", name, str, "some text") for name in listed]


def to_microseconds(moment: datetime) -> int:
    """A time without a zone is local."""
    checked("a time", moment, datetime, "a datetime")
    try:
        return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
    except (OverflowError, ValueError):
        raise InvalidInput(f"{moment} is out of range.") from None


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
