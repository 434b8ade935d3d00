"""The words of stored JSON, taken without parsing it.

A word is a run of ASCII letters, digits and characters outside ASCII, with its case folded. If a
message's text has a phrase, each word of the phrase is part of some word of its JSON: "the fix"
is found in `"done.\\nThe fixes"` by way of `nthe` and `fixes`. So no script needs rules of its own.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from foldbook.formats import escapes

_SLICE_BYTES = 8192
_ASCII = bytes(range(128))
_LETTERS_ONLY = bytes(c if c > 127 or chr(c).isalnum() else ord(" ") for c in range(256)).lower()
_ESCAPED_LETTER = re.compile(rb"\\\\u[0-9a-fA-F]{4}")

_ENCODED_VALUE = re.compile(rb'":"(data:[\w/.+-]+;base64,)?[A-Za-z0-9+/=_-]{128,}+"')
_OPAQUE_FIELD = re.compile(
    rb'("(signature|thoughtSignature|thinkingSignature|encrypted_content)'
    rb'|"(type":"(base64|image|redacted_thinking)|(media_type|mimeType)":"[\w/.+-]+)","data)$'
)


def without_opaque_data(data: bytes) -> bytes:
    """JSON less its images, signatures and encrypted reasoning, which would swamp the index."""

    def shortened(value: re.Match[bytes]) -> bytes:
        if value[1] or _OPAQUE_FIELD.search(data, max(0, value.start() - 64), value.start()):
            return b'":"%b"' % (value[1] or b"")
        return value[0]

    return _ENCODED_VALUE.sub(shortened, data)


def words_in(data: bytes) -> Iterator[bytes]:
    """The words of lines of JSON. Outside ASCII, their case is left for `folded`."""
    letters = _spelled_out(without_opaque_data(data)).translate(_LETTERS_ONLY)
    return chain.from_iterable(map(bytes.split, _slices(letters)))


def _slices(letters: bytes) -> Iterator[bytes]:
    """Cut at spaces. The words of one fit the processor's cache, which is a third faster."""
    start = 0
    while (end := letters.find(b" ", start + _SLICE_BYTES)) >= 0:
        yield letters[start:end]
        start = end
    yield letters[start:]


def folded(data: bytes) -> bytes:
    if not data.isascii():
        # Most such characters have no case, and to fold the whole as Unicode is slow.
        others = data.translate(None, _ASCII).decode(errors="replace")
        if others.casefold() != others:
            return data.decode(errors="replace").casefold().encode()
    return data.lower()


def words_of_query(text: str) -> list[bytes]:
    data = " ".join(text.casefold().split()).encode(errors="replace")
    return data.translate(_LETTERS_ONLY).split()


def has_all(raw: bytes, words: Sequence[bytes]) -> bool:
    """Whether a body's JSON has each of these words, if only as a part of another."""
    return all(map(folded(_spelled_out(raw)).__contains__, words))


def _spelled_out(data: bytes) -> bytes:
    """Adds the words that hide under escapes such as `caf\\u00e9`, at any depth."""
    if not _ESCAPED_LETTER.search(data):
        return data
    pieces = dict.fromkeys(_pieces_with_escaped_letters(data))
    stored = b" ".join(pieces).decode(errors="replace")
    # The JSON is one level of escapes more than its text has.
    texts = islice(escapes.readings(stored), 1, 2)
    readings = [reading.text for text in texts for reading in escapes.readings(text.text)]
    return b" ".join([data, *(text.encode(errors="replace") for text in readings)])


def _pieces_with_escaped_letters(data: bytes) -> Iterable[bytes]:
    """No word and no escape has a space in it, so the text between two spaces is enough."""
    end = 0
    while escape := _ESCAPED_LETTER.search(data, end):
        start = data.rfind(b" ", 0, escape.start()) + 1
        if (end := data.find(b" ", escape.end())) < 0:
            end = len(data)
        yield data[start:end]
