"""A body: a message, summary or title as the JSON that is stored, and the limits on one."""

import json
import marshal
from binascii import b2a_base64
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

from pydantic import BaseModel

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.domain.ids import Digest

MAX_BODY_BYTES = 64 * 2**20
MAX_NESTING = 200
DIGEST_LENGTH = 24
MARKER_FIELDS = ("cache_control", "prompt_cache_breakpoint")

_decode = json.JSONDecoder().raw_decode
_TEXT = frozenset({str})
_SCALARS = frozenset({str, int, float, bool, type(None)})


class Body:
    __slots__ = ("copy", "digest", "markers", "raw")

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.digest = digest_of(raw)
        self.markers = 0  # cache markers; known once there is a `copy`
        self.copy: Callable[[], Any] | None = None

    @classmethod
    def of(cls, value: object) -> "Body":
        return encoded(value)[0]

    def value(self) -> Any:
        """A new copy, which the caller may change."""
        return (self.copy or self.prepare())()

    def prepare(self) -> Callable[[], Any]:
        value = _decode(self.raw.decode())[0]
        # Both are several times faster than parsing again or than copy.deepcopy.
        if type(value) is dict and _SCALARS.issuperset(map(type, value.values())):
            self.copy = value.copy
        else:
            self.markers = sum(self.raw.count(b'"%b":' % field.encode()) for field in MARKER_FIELDS)
            self.copy = partial(marshal.loads, marshal.dumps(value))
        return self.copy


def encoded(value: Any) -> tuple[Body, Any]:
    """A value's body, and the value as plain JSON data, which may be the value itself."""
    depth = _plain_depth(value, MAX_NESTING)
    try:
        # Half an emoji becomes a JSON escape, so that any text comes back.
        body = Body(_encode(value).encode("utf-8", "backslashreplace"))
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"it is not JSON ({error})") from None
    if len(body.raw) > MAX_BODY_BYTES:
        raise LimitExceeded(f"it is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    if depth is None:
        value = body.value()
        _plain_depth(value, MAX_NESTING)
    elif depth == 1 and type(value) is dict:
        body.copy = value.copy().copy
    return body, value


def digest_of(raw: bytes) -> Digest:
    return b2a_base64(sha256(raw).digest()[:18], newline=False).decode()


def _plain_depth(value: Any, room: int) -> int | None:
    """How deeply a value is nested, or None if it holds anything that JSON would convert."""
    kind = type(value)
    if kind is dict:
        if not _TEXT.issuperset(map(type, value)):
            return None
        value = value.values()
    elif kind is not list:
        return 0 if kind in _SCALARS else None
    if not room:
        raise too_deep()
    deepest = 0
    for inner in value:
        if type(inner) not in _SCALARS:
            depth = _plain_depth(inner, room - 1)
            if depth is None:
                return None
            deepest = max(deepest, depth)
    return deepest + 1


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
