"""Checks on what callers pass in, so that a wrong value is named before anything is written."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from foldbook.domain.errors import InvalidInput, LimitExceeded

MAX_NAME_LENGTH = 512
MAX_REASON_LENGTH = 4096

When = int | datetime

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
    return checked_name("a reason", reason, MAX_REASON_LENGTH) if reason else None


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """One name or several, where a lone string would otherwise be taken letter by letter."""
    return [names] if isinstance(names, str) else list(names or ())


def to_microseconds(moment: datetime) -> int:
    """A time without a zone is local."""
    try:
        return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
    except (OverflowError, ValueError):
        raise InvalidInput(f"{moment} is out of range.") from None


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
