"""Digests of a history, a stretch at a time, at a small part of the cost of reading it."""

import marshal
from typing import Any

from foldbook.domain.errors import InvalidInput
from foldbook.domain.ids import Digest
from foldbook.formats.body import Body, digest_of

STRETCH = 32  # messages

# marshal is as quick as orjson, and never writes two values alike, as orjson does NaN and None.
# Later versions of its format also depend on which objects happen to be shared in memory.
_MARSHAL_VERSION = 2


def packed(messages: list[Any]) -> bytes | None:
    """Equal bytes mean equal messages. None if there is one that could not be recorded."""
    try:
        return marshal.dumps(messages, _MARSHAL_VERSION)
    except ValueError:  # there is an SDK's object among them, or a subclass
        pass
    try:
        return marshal.dumps(list(map(_plain, messages)), _MARSHAL_VERSION)
    except InvalidInput:
        return None


def unpacked(stretch: bytes) -> list[Any]:
    messages: list[Any] = marshal.loads(stretch)
    return messages


def chained(earlier: Digest, stretch: bytes) -> Digest:
    """The digest of a history, from that of all before its last stretch."""
    return digest_of((earlier + digest_of(stretch)).encode())


def _plain(message: Any) -> Any:
    try:
        marshal.dumps(message, _MARSHAL_VERSION)
    except ValueError:
        return Body.of(message).value()
    return message
