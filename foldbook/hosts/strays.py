"""Messages that are new, and yet lie in the ledger's past.

An earlier release left them out, or this is another copy of the file. Such a *stray* is shown in
requests. It joins the conversation only if the story turns out to part from the ledger's there, if
a person typed one, or if it has been added to a file that the session follows.
"""

from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple

from foldbook.domain.ids import NO_PLACE, Place
from foldbook.domain.positions.order import Order
from foldbook.formats.message import ParsedMessage
from foldbook.hosts.operations import Handle


class Stray(NamedTuple):
    parsed: ParsedMessage
    key: str
    at: int
    is_prompt: bool


class Strays(dict[Handle, Stray]):
    def __init__(self) -> None:
        super().__init__()
        # To find a stray its place takes the rank of every inserted message, stray or not.
        self.ranks: dict[Handle, tuple[float, ...]] = {}
        self._absent: set[Handle] = set()  # those that have been dropped or compacted

    def present(self) -> list[Handle]:
        return sorted(self.keys() - self._absent)

    def drop(self, handles: Iterable[Handle]) -> None:
        self._absent.update(self.keys() & handles)

    def drop_all_but(self, handles: Iterable[Handle]) -> None:
        self._absent.update(self.keys() - handles)

    def bring_back(self, handles: Iterable[Handle]) -> None:
        self._absent.difference_update(handles)

    def placed(
        self, strays: list[Handle], place_of: Mapping[Handle, Place], order: Order
    ) -> list[tuple[Handle, Place]]:
        """Each, in order, with the first of the places that the story has after it."""
        first, found = NO_PLACE, []
        handles = sorted([*strays, *place_of], key=lambda h: self.ranks.get(h, (h, inf)))
        for handle in reversed(handles):
            if not (place := place_of.get(handle)):
                found.append((handle, first))
            elif not first or order.rank(place) < order.rank(first):
                first = place
        return found[::-1]
