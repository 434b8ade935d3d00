"""Whether one text quotes another. It compares words, and knows nothing of meaning."""

import re

# Chinese, Japanese and Thai put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_PHRASE_LENGTH = 4


class Wording:
    """A text's words, apart from case, punctuation and line breaks."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._words = _WORD.findall(text.casefold())
        self._joined = f" {' '.join(self._words)} "
        self._phrases: set[tuple[str, ...]] | None = None

    def quotes(self, other: "Wording") -> bool:
        """Whether it has all the other's words, in a row."""
        return other._joined in self._joined if other._words else other._text in self._text

    def share_of(self, other: "Wording") -> float:
        """How much of the other's text it has in phrases of four words or more, from 0 to 1."""
        if self.quotes(other):
            return 1.0
        if self._phrases is None:
            self._phrases = set(self._all_phrases())
        found = {
            start + offset
            for start, phrase in enumerate(other._all_phrases())
            if phrase in self._phrases
            for offset in range(_PHRASE_LENGTH)
        }
        return round(len(found) / len(other._words), 2) if found else 0.0

    def _all_phrases(self) -> list[tuple[str, ...]]:
        return list(zip(*(self._words[n:] for n in range(_PHRASE_LENGTH)), strict=False))
