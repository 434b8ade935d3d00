"""The pictures that a message carries in itself, and that are safe to show."""

import re
from collections.abc import Iterator

# A type is told from the first bytes, as base64 spells them, and never from what a host claims.
_TYPES = {
    "png": re.compile("iVBORw0KGg"),
    "jpeg": re.compile("/9j/"),
    "gif": re.compile("R0lGOD[dl]h"),
    "webp": re.compile("UklGR.{6}[XH3n]RUJQ"),
}
_ENCODED = re.compile(r"(?:data:[\w/.+-]+;base64,)?([A-Za-z0-9+/]{24,}+={0,2})")


def images_in(value: object) -> Iterator[str]:
    """Each PNG, JPEG, GIF or WebP image in some JSON, as a `data:` URL."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from images_in(inner)
    elif isinstance(value, str) and (encoded := _ENCODED.fullmatch(value)):
        for name, start in _TYPES.items():
            if start.match(encoded[1]):
                yield f"data:image/{name};base64,{encoded[1]}"
