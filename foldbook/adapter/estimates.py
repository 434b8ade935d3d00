"""The tokens of what is sent beside the view, such as the instructions and the tools."""

import json
import re

from foldbook import (
    View,
)

_CHARACTERS_PER_TOKEN = 4
_MEDIA = re.compile(r'"data:[^"]*"')
_TOKENS_OF_MEDIA = 1_000


def uncounted(view: View, beside: int, room: int) -> int:
    """By how much the estimate of a request is above the view's `context_tokens`.

    The higher of the two is believed, since a provider may report too little. Only for media is
    the estimate a mere guess, which a lower count corrects.
    """
    correction = view.context_tokens - view.tokens  # by the last count, which has `beside` in it
    excess = max(0, beside - correction)
    if not correction or not excess or view.context_tokens + excess <= room:
        return excess
    return max(0, excess - media_tokens(view))


def media_tokens(view: View) -> int:
    large = (entry for entry in view.entries if entry.tokens >= _TOKENS_OF_MEDIA)
    return _TOKENS_OF_MEDIA * sum(part.kind == "media" for entry in large for part in entry.parts)


def tokens_of(*parts: object) -> int:
    text, media = _MEDIA.subn("", json.dumps([part for part in parts if part], default=str))
    return len(text) // _CHARACTERS_PER_TOKEN + media * _TOKENS_OF_MEDIA
