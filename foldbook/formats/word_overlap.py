"""Whether one text quotes another. It compares words, and knows nothing of meaning."""

import re
from functools import cached_property

Phrase = tuple[str, ...]

# Chinese, Japanese and Thai put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Symbols that carry meaning count as words: `x > 5`, `!ready`, `-1`, `a / b`, and emoji.
_SYMBOL = r"[<>=+%&|^~≤≥≠±\u2600-\u27bf\U0001f300-\U0001faff]|(?<!\w)[!-](?=[\w=])|(?<= )[*/](?= )"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+|{_SYMBOL}")
_LINE_MARKERS = re.compile(r"^(?:[ \t]*[>*+•-] )+", re.MULTILINE)  # of Markdown's lists and quotes
# How a text sets words apart: on a line of their own, after a colon, or in quotation marks.
_SET_APART = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^[ \t]*(?:\d+[.)] )?(.{1,200})$",
        r"[:\uff1a]([^:\n]{1,200})$",
        r'(?<![a-z0-9])["“„«「『]([^"“”«»「」『』]{1,200})["“”»」』]',
        r"(?<!\w)['\u2018`](.{1,200}?)['\u2019`](?!\w)",
    )
]
_PHRASE_LENGTH = 4


class Wording:
    """A text's words, apart from case, punctuation and line breaks."""

    def __init__(self, text: str) -> None:
        self._text = _LINE_MARKERS.sub("", text.casefold())
        self._words = _words_in(self._text)
        self._joined = f" {' '.join(self._words)} "

    @property
    def opening(self) -> Phrase:
        """It is among the `phrases` of any text that quotes this one."""
        return self._words[:_PHRASE_LENGTH]

    @cached_property
    def phrases(self) -> set[Phrase]:
        """Every four words in a row, and whatever it sets apart."""
        apart = (piece for pattern in _SET_APART for piece in pattern.findall(self._text))
        return {*self._runs_of_words(), *map(_words_in, apart)}

    def quotes(self, other: "Wording") -> bool:
        """Whether it has all the other's words, in a row.

        Fewer than four may be there by chance, so they must also be set apart.
        """
        is_short = len(other._words) < _PHRASE_LENGTH
        return other.opening in self.phrases and (is_short or other._joined in self._joined)

    def share_of(self, other: "Wording") -> float:
        """How much of the other's text it has in phrases of four words or more, from 0 to 1."""
        if self.quotes(other):
            return 1.0
        found = {
            start + offset
            for start, phrase in enumerate(other._runs_of_words())
            if phrase in self.phrases
            for offset in range(_PHRASE_LENGTH)
        }
        return round(len(found) / len(other._words), 2) if found else 0.0

    def _runs_of_words(self) -> list[Phrase]:
        return list(zip(*(self._words[n:] for n in range(_PHRASE_LENGTH)), strict=False))


def _words_in(text: str) -> Phrase:
    return tuple(_WORD.findall(text)) or (text.strip(),)
