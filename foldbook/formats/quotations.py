"""Finds the text of an erased message in another, into which a host has copied it."""

import re
from collections.abc import Collection, Iterator

from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.escapes import Span
from foldbook.formats.scrubbing import MARK, blanked, without

_SHORTEST_QUOTATION = 16  # characters: a shorter text is part of too many others
_ELEMENT = re.compile(r"<([\w-]{1,64})>(.*)</\1>", re.DOTALL)


def texts_in(message: Json, dialect: Dialect) -> set[str]:
    """The text of each part, less any tags around it, which a host may leave off or add."""
    parts = (part for part in dialect.parts(message) if part.kind != "media")
    texts = (part.text.strip() for part in parts)
    bare = {found[2].strip() if (found := _ELEMENT.fullmatch(text)) else text for text in texts}
    return bare - {"", "{}", MARK}


def without_quotations(message: Json, texts: Collection[str], dialect: Dialect) -> Json:
    """The message with MARK for each of `texts`. It is blanked if one cannot be cut out alone."""
    long_texts = [text for text in texts if len(text) >= _SHORTEST_QUOTATION]

    def find(whole: str) -> Iterator[Span]:
        present = sorted((text for text in long_texts if text in whole), key=len, reverse=True)
        matches = re.finditer("|".join(map(re.escape, present)), whole) if present else ()
        return (match.span() for match in matches)

    clean: Json = without(message, find)
    is_left = not texts_in(clean, dialect).isdisjoint(texts)
    return dict(blanked(clean, dialect)) if is_left else clean
