"""How many tokens a message is taken to have."""

from collections.abc import Callable

from foldbook.formats.dialects.base import Json, Part

TokenCounter = Callable[[Json], int]

_MESSAGE_TOKENS = 4
_MEDIA_TOKENS = 1000  # about what the large providers charge for a screenshot


def estimate_tokens(parts: list[Part]) -> int:
    """Four ASCII characters make a token, as does one of a script such as Chinese."""
    quarters = 0
    for part in parts:
        text = part.text
        if part.kind == "media":
            quarters += 4 * _MEDIA_TOKENS
        elif text.isascii():
            quarters += len(text) + len(part.tool)
        else:
            extra_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
            quarters += len(text) + len(part.tool) + extra_bytes * 3 // 2
    return _MESSAGE_TOKENS + (quarters + 3) // 4
