"""Adds up the tokens of a conversation that changes a little at a time."""

from collections.abc import Iterable

from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Message


class TokenSum:
    def __init__(
        self, tokens: Iterable[tuple[Place, int]] = (), places: Runs = (), total: int = 0
    ) -> None:
        self.tokens = dict(tokens)
        self._places = places  # those of the last total
        self._total = total

    def note(self, message: Message) -> None:
        """Is told of each message that takes a place, or takes one over."""
        if runs.contains(self._places, message.place):
            self._total += message.tokens - self.tokens[message.place]
        self.tokens[message.place] = message.tokens

    def total(self, places: Runs) -> int:
        if places == self._places:
            return self._total
        gone = runs.difference(self._places, places)
        try:
            self._total += self._sum(runs.difference(places, self._places)) - self._sum(gone)
        except KeyError:  # a compaction has taken away what lies before a bookmark
            self._total = self._sum(places)
        self._places = places
        return self._total

    def _sum(self, places: Runs) -> int:
        return sum(map(self.tokens.__getitem__, runs.numbers(places)))
