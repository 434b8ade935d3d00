"""Stored digests rest on the bytes that the standard library's `json` writes."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats.body import MAX_NESTING, Body

texts = st.text(st.characters(exclude_categories=()))
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
values = st.recursive(
    scalars | texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner)
)


@given(values)
@example("".join(map(chr, [*range(256), 0x2028, 0xFFFF, 0x1F600])))
@example([1e16, 1e-5, -0.0, 2**64, -(2**63) - 1, "\ud83d", (1,), {1: 2, None: 3}])
def test_a_body_has_the_bytes_of_the_standard_library(value):
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    assert Body.of(value).raw == text.encode("utf-8", "backslashreplace")


def test_what_json_cannot_hold_is_refused():
    with pytest.raises(InvalidInput, match="not JSON"):
        Body.of({"a": [float("nan")]})


def test_depth_is_checked_past_a_float():
    deep = json.loads("[" * MAX_NESTING + "]" * MAX_NESTING)

    with pytest.raises(LimitExceeded):
        Body.of([0.5, deep])
