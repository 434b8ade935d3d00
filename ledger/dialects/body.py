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
from foldbook.domain.values import Digest

MAX_BODY_BYTES = 64 * 2**20
MAX_NESTING = 200

_SCALARS = frozenset({str, int, float, bool, type(None)})


class Body:
    __slots__ = ("copy", "digest", "hints", "raw")

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.digest = digest_of(raw)
        self.hints = raw.count(b'"cache_control":')
        self.copy: Callable[[], Any] | None = None

    @classmethod
    def of(cls, value: object) -> "Body":
        try:
            # Half an emoji becomes a JSON escape, so that any text comes back.
            body = cls(_encode(value).encode("utf-8", "backslashreplace"))
        except RecursionError:
            raise _too_deep() from None
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"it is not JSON ({error})") from None
        if len(body.raw) > MAX_BODY_BYTES:
            raise LimitExceeded(f"it is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
        if _is_flat(value):
            body.copy = value.copy().copy  # type: ignore[attr-defined]  # flat means a dict
        elif body.raw.count(b"[") + body.raw.count(b"{") > MAX_NESTING:
            _check_nesting(value)
        return body

    def value(self) -> Any:
        """A new copy, which the caller may change."""
        return (self.copy or self.prepare())()

    def prepare(self) -> Callable[[], Any]:
        value = json.loads(self.raw.decode())
        # Both are several times faster than parsing again or than copy.deepcopy.
        self.copy = value.copy if _is_flat(value) else partial(marshal.loads, marshal.dumps(value))
        return self.copy


def digest_of(raw: bytes) -> Digest:
    return b2a_base64(sha256(raw).digest()[:18], newline=False).decode()


def _check_nesting(value: object, room: int = MAX_NESTING) -> None:
    if isinstance(value, dict | list | tuple):
        if not room:
            raise _too_deep()
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nesting(inner, room - 1)


def _too_deep() -> LimitExceeded:
    return LimitExceeded(f"it is nested more than {MAX_NESTING} levels deep")


def _is_flat(value: object) -> bool:
    return (
        type(value) is dict
        and _SCALARS.issuperset(map(type, value.values()))
        and all(map(str.__instancecheck__, value))
    )


def _sdk_object(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = json.JSONEncoder(
    ensure_ascii=False,
    allow_nan=False,
    check_circular=False,
    separators=(",", ":"),
    default=_sdk_object,
).encode
