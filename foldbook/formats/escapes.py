"""Finds text under JSON's escapes, which tool arguments and output often have, several deep."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

Span = tuple[int, int]

# In a body's JSON, the sign that its text has a `\u` escape, under which any letter may hide.
ESCAPED_LETTER = b"\\\\u"

_DEPTH = 4
_ESCAPE = re.compile(
    r'\r\n|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]'
)
# Characters that may be written otherwise without a `\u`, and the brackets that a call is shown in.
_NOT_VERBATIM = re.compile(r'["\\/\s\x00-\x1f\ud800-\udfff()]')


class Reading(NamedTuple):
    text: str
    position_in_original: Callable[[int], int]


def readings(text: str) -> Iterator[Reading]:
    """The text as it is, and then with one more level of escapes undone each time.

    CRLF counts as an escape for LF, since a secret of several lines is saved either way.
    """
    reading = Reading(text, int)
    yield reading
    for _ in range(_DEPTH):
        if not ("\\" in reading.text or "\r" in reading.text) or not _ESCAPE.search(reading.text):
            return
        reading = _unescaped(reading)
        yield reading


def verbatim_pieces(text: str) -> list[str]:
    """Pieces of `text`, longest first, that a body's JSON has as they are, or else has a `\\u`."""
    return sorted(set(_NOT_VERBATIM.split(text)), key=len, reverse=True)


@lru_cache(maxsize=4096)
def _meaning(escape: str) -> str:
    return "\n" if escape == "\r\n" else str(json.loads(f'"{escape}"'))


def _unescaped(outer: Reading) -> Reading:
    ends: list[int] = [0]  # where each escape ends in the new text
    saved: list[int] = [0]  # and how much shorter the text has become by then

    def undo(escape: re.Match[str]) -> str:
        saved.append(saved[-1] + len(escape[0]) - 1)
        ends.append(escape.end() - saved[-1])
        return _meaning(escape[0])

    def position_in_original(position: int) -> int:
        return outer.position_in_original(position + saved[bisect_right(ends, position) - 1])

    return Reading(_ESCAPE.sub(undo, outer.text), position_in_original)
