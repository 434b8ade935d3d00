"""The three ways to match a text: a phrase, words in any order, or a regular expression."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

from foldbook.app.arguments import check_switches
from foldbook.domain.errors import InvalidInput
from foldbook.formats import escapes
from foldbook.formats.dialects import PLAIN, Dialect
from foldbook.formats.escapes import Span
from foldbook.formats.text import plain_text
from foldbook.store.search_index import words as stored_words

_CONTEXT = 48
# White space, ASCII's signs, half an emoji, and the letter of an escape such as `\n`.
_BETWEEN_WORDS = r"(?:[\s\x00-/:-@\[-`{-\x7f\ud800-\udfff]|(?<=\\)[bfnrt])*"
# That of a sentence, and no sign that belongs to a name, as in `C++`, `C#` or `--force`.
_PUNCTUATION = ".,;:!?¡¿…'\"`()[]{}‘’‚“”„«»‹›–—、。，；：！？（）「」『』،؛؟।"
_OCCURRENCES_RANKED = 256  # of each word in one text


class Rank(NamedTuple):
    """Lower is better."""

    partial_words: int = 0  # those found only inside a longer word
    distance: int = 0  # characters between the words, beyond one each


BEST = Rank()


class Match(NamedTuple):
    rank: Rank
    snippet: str
    spans: tuple[Span, ...]  # in the snippet


Finder = Callable[[str], tuple[Rank, list[Span]] | None]


class Pattern(NamedTuple):
    find: Finder
    words: list[bytes]  # what the stored JSON of any match has; none for a regular expression
    outline: re.Pattern[str] | None = None  # what the text of any match has, escapes or not

    @classmethod
    def of(cls, text: str, *, regex: bool, words: bool) -> "Pattern":
        check_switches(regex=regex, words=words)
        if not isinstance(text, str) or not text.strip():
            raise InvalidInput("there is nothing to search for.")
        if regex and words:
            raise InvalidInput("a search is for words or for a regular expression, and not both.")
        if regex:
            return cls(_regex_finder(text), [])
        if words:
            text = _without_punctuation(text)
        stored = stored_words.words_of_query(text)
        longest_first = sorted(dict.fromkeys(stored), key=len, reverse=True)  # they rule out most
        if words:
            return cls(_words_finder(text), longest_first)
        outline = _BETWEEN_WORDS.join(re.escape(word.decode()) for word in stored)
        return cls(_phrase_finder(text), longest_first, re.compile(outline))

    def may_match(self, raw: bytes) -> bool:
        """A quick look at a body's JSON."""
        return not self.words or stored_words.has_all(raw, self.words)

    def match(self, raw: bytes, dialect: Dialect) -> Match | None:
        for text in self._readings(_text_of(json.loads(_readable(raw)), dialect)):
            if found := self.find(text):
                return Match(found[0], *_snippet(text, found[1]))
        return None

    def best_rank(self, raw: bytes, dialects: Iterable[Dialect]) -> Rank | None:
        """How well a body matches in whichever of these dialects suits it best."""
        value, ranks = json.loads(_readable(raw)), []
        for text in {_text_of(value, dialect) for dialect in dialects}:
            if found := next(filter(None, map(self.find, self._readings(text))), None):
                ranks.append(found[0])
        return min(ranks, default=None)

    def _readings(self, text: str) -> Iterator[str]:
        yield text
        # To undo escapes is slow, and only one of a letter can change the outline.
        if not self.outline or "\\u" in text or self.outline.search(text.casefold()):
            yield from (reading.text for reading in islice(escapes.readings(text), 1, None))


def _readable(raw: bytes) -> str:
    return stored_words.without_opaque_data(raw).decode()


def _text_of(value: object, dialect: Dialect) -> str:
    if isinstance(value, list):  # a system prompt in blocks
        return plain_text({"content": value}, PLAIN)
    return plain_text(value, dialect) if isinstance(value, dict) else str(value)


def _snippet(text: str, spans: list[Span]) -> tuple[str, tuple[Span, ...]]:
    """The text around the spans on one line, and where they are in that."""
    first, last = spans[0][0], max(end for _, end in spans)
    start, stop = max(0, first - _CONTEXT), min(last, first + 4 * _CONTEXT) + _CONTEXT
    before, after = "…" if start else "", "…" if stop < len(text) else ""

    def line(end: int, then: str = "") -> str:
        return before + " ".join((text[start : min(end, stop)] + then).split())

    # With a letter after it, the white space just ahead of a span counts too.
    moved = [(len(line(begin, "x")) - 1, len(line(end))) for begin, end in spans if begin < stop]
    return line(stop) + after or "…", tuple((begin, end) for begin, end in moved if begin < end)


def _phrase_finder(phrase: str) -> Finder:
    """Any white space matches any other, so that a phrase can be copied from a snippet."""
    pattern = re.compile(r"\s+".join(map(re.escape, phrase.casefold().split())))

    def find(text: str) -> tuple[Rank, list[Span]] | None:
        folded = text.casefold()
        match = pattern.search(folded)
        return (BEST, [_unfolded(match.span(), text, folded)]) if match else None

    return find


def _without_punctuation(query: str) -> str:
    """Only around each word, so `foo.bar` stays. So does a query that has nothing else."""
    return " ".join(word.strip(_PUNCTUATION) for word in query.split()).strip() or query


def _words_finder(query: str) -> Finder:
    words = list(dict.fromkeys(query.casefold().split()))
    escaped = list(map(re.escape, words))
    anywhere = [re.compile(word) for word in escaped]
    whole = [re.compile(rf"{word}(?<!\w{word})(?!\w)") for word in escaped]

    def find(text: str) -> tuple[Rank, list[Span]] | None:
        folded = text.casefold()
        if not all(map(folded.__contains__, words)):
            return None
        places = [_occurrences(pattern, folded) for pattern in whole]
        partial_words = places.count([])
        distance, spans = _closest(
            [
                p or _occurrences(pattern, folded)
                for p, pattern in zip(places, anywhere, strict=True)
            ]
        )
        return Rank(partial_words, distance), [_unfolded(span, text, folded) for span in spans]

    return find


def _occurrences(pattern: re.Pattern[str], text: str) -> list[Span]:
    return [match.span() for match in islice(pattern.finditer(text), _OCCURRENCES_RANKED)]


def _closest(places: list[list[Span]]) -> tuple[int, list[Span]]:
    """One place of each word, with as little as can be between them, and how much that is."""
    latest: dict[int, Span] = {}
    choices = []
    for span, word in sorted((span, word) for word, spans in enumerate(places) for span in spans):
        latest[word] = span
        if len(latest) == len(places):
            chosen = sorted(latest.values())
            distance = sum(max(0, b[0] - a[1] - 1) for a, b in pairwise(chosen))
            if not distance:
                return 0, chosen
            choices.append((distance, chosen))
    return min(choices)


def _unfolded(span: Span, text: str, folded: str) -> Span:
    """Where a span of the folded text is in the text. Some letters fold to several, as ß does."""
    if len(folded) == len(text):
        return span
    reaching = partial(bisect_left, range(len(text)), key=lambda n: len(text[:n].casefold()))
    return reaching(span[0] + 1) - 1, reaching(span[1])


def _regex_finder(pattern: str) -> Finder:
    try:
        compiled = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InvalidInput(f"{pattern!r:.80} is not a regular expression: {error}.") from None
    return lambda text: (BEST, [match.span()]) if (match := compiled.search(text)) else None
