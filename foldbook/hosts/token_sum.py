"""Adds up the tokens of a conversation that changes a little at a time."""

from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Message


class TokenSum:
    def __init__(self) -> None:
        self._tokens: dict[Place, int] = {}
        self._places: Runs = ()  # those of the last total
        self._total = 0

    def note(self, message: Message) -> None:
        """Is told of each message that takes a place, or takes one over."""
        if runs.contains(self._places, message.place):
            self._total += message.tokens - self._tokens[message.place]
        self._tokens[message.place] = message.tokens

    def total(self, places: Runs) -> int:
        self._total += self._sum(runs.difference(places, self._places))
        self._total -= self._sum(runs.difference(self._places, places))
        self._places = places
        return self._total

    def _sum(self, places: Runs) -> int:
        return sum(map(self._tokens.__getitem__, runs.numbers(places)))
