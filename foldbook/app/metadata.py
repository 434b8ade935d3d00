"""A session's metadata: its limits, and the body that each value is stored as."""

import json
import math
from collections.abc import Mapping

from foldbook.app.arguments import checked, checked_name
from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.domain.ids import Digest
from foldbook.formats.body import Body

MAX_KEYS = 16
MAX_KEY_LENGTH = 64
MAX_VALUE_LENGTH = 512

Scalar = str | int | float | bool
Changes = dict[str, Body | None]  # None stands for no value


def as_bodies(metadata: Mapping[str, Scalar | None] | None) -> Changes:
    if metadata is None:
        return {}
    checked("metadata", metadata, Mapping, "a dict")
    if len(metadata) > 2 * MAX_KEYS:  # enough to remove every key, and to set as many others
        raise _too_many()
    return {
        checked_name("a metadata key", key, MAX_KEY_LENGTH): _body_of(key, value)
        for key, value in metadata.items()
    }


def merged(stored: Mapping[str, Digest], changes: Changes) -> dict[str, Digest]:
    digests = {**stored, **{key: body and body.digest for key, body in changes.items()}}
    kept = {key: digest for key, digest in sorted(digests.items()) if digest}
    if len(kept) > MAX_KEYS:
        raise _too_many()
    return kept


def value_in(body: Body) -> Scalar:
    stored = body.value()
    if not isinstance(stored, list):
        return str(stored)
    try:
        value: Scalar = json.loads(stored[0])
    except ValueError:  # a number, of which some digits have been redacted
        return str(stored[0])
    return value


def _body_of(key: str, value: Scalar | None) -> Body | None:
    if value is None:
        return None
    what = f"the metadata value of {key!r}"
    checked(what, value, Scalar, "text, a number, True, False or None")
    if isinstance(value, str):
        if len(value) > MAX_VALUE_LENGTH:
            raise LimitExceeded(f"{what} is past the limit of {MAX_VALUE_LENGTH} characters.")
        return Body.of(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f"{what} must be a finite number, not {value}.")
    if abs(value) >= 10**MAX_VALUE_LENGTH:
        raise LimitExceeded(f"{what} is past the limit of {MAX_VALUE_LENGTH} digits.")
    # A redaction looks only at text, and a number can be a secret too: 42 is stored as ["42"].
    return Body.of([json.dumps(value)])


def _too_many() -> LimitExceeded:
    return LimitExceeded(f"a session's metadata has at most {MAX_KEYS} keys.")
