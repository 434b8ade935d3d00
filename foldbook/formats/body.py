"""A body: a message, summary or title as the JSON that is stored, and the limits on one."""

import json
import marshal
from binascii import b2a_base64
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

import orjson
from pydantic import BaseModel

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.domain.ids import Digest

MAX_BODY_BYTES = 64 * 2**20
MAX_NESTING = 200
DIGEST_LENGTH = 24
MARKER_FIELDS = ("cache_control", "prompt_cache_breakpoint")

_MARKER_KEYS = [f'"{field}":'.encode() for field in MARKER_FIELDS]
_decode = json.JSONDecoder().raw_decode
_TEXT = frozenset({str})
_SIMPLE = frozenset({str, int, bool, type(None)})
_SCALARS = _SIMPLE | {float}


class Body:
    __slots__ = ("copy", "digest", "markers", "raw")

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.digest = digest_of(raw)
        self.markers = 0  # `count_markers`, once there is a `copy`
        self.copy: Callable[[], Any] | None = None

    @classmethod
    def of(cls, value: object) -> "Body":
        return encoded(value)[0]

    def value(self) -> Any:
        """A new copy, which the caller may change."""
        return (self.copy or self.prepare())()

    def count_markers(self) -> int:
        """How many cache markers it may have."""
        return self.markers if self.copy else sum(map(self.raw.count, _MARKER_KEYS))

    def prepare(self) -> Callable[[], Any]:
        value = _decode(self.raw.decode())[0]
        # Both are several times faster than parsing again or than copy.deepcopy.
        if type(value) is dict and _SCALARS.issuperset(map(type, value.values())):
            self.copy = value.copy
        else:
            self.markers = self.count_markers()
            self.copy = partial(marshal.loads, marshal.dumps(value))
        return self.copy


def encoded(value: Any) -> tuple[Body, Any]:
    """A value's body, and the value as plain JSON data, which may be the value itself."""
    is_flat = (
        type(value) is dict
        and _SIMPLE.issuperset(map(type, value.values()))
        and _TEXT.issuperset(map(type, value))
    )
    if is_flat or _is_simple(value, MAX_NESTING):
        try:
            # The copy lets go of orjson's buffer, which is ten times as large.
            body = _within_limit(bytes(memoryview(orjson.dumps(value))))
        except orjson.JSONEncodeError:  # half an emoji, or a number of over 64 bits
            pass
        else:
            if is_flat:
                body.copy = value.copy().copy
            return body, value
    try:
        # Half an emoji becomes a JSON escape, so that any text comes back.
        body = _within_limit(_encode(value).encode("utf-8", "backslashreplace"))
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"it is not JSON ({error})") from None
    value = body.value()
    _is_simple(value, MAX_NESTING)  # an SDK's object may have hidden how deep it is
    return body, value


def _within_limit(raw: bytes) -> Body:
    if len(raw) > MAX_BODY_BYTES:
        raise LimitExceeded(f"it is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return Body(raw)


def digest_of(raw: bytes) -> Digest:
    return b2a_base64(sha256(raw).digest()[:18], newline=False).decode()


def _is_simple(value: Any, room: int) -> bool:
    """Whether orjson writes the very bytes that `json` does, on which stored digests rest.

    The two differ on floats, and on whatever they convert. A value that is too deep is refused.
    """
    kind = type(value)
    if kind is not dict and kind is not list:
        return kind in _SIMPLE
    if not room:
        raise too_deep()
    is_simple = kind is list or _TEXT.issuperset(map(type, value))
    for inner in value if kind is list else value.values():
        if type(inner) not in _SIMPLE and not _is_simple(inner, room - 1):
            is_simple = False
    return is_simple


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"it is nested more than {MAX_NESTING} levels deep")


def _sdk_object(value: object) -> object:
    if isinstance(value, BaseModel):
        # As the SDKs send their own objects: without the fields that they have only parsed out.
        exclude = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=exclude)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = json.JSONEncoder(
    ensure_ascii=False,
    allow_nan=False,
    check_circular=False,
    separators=(",", ":"),
    default=_sdk_object,
).encode
