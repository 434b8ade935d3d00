"""Reading order. Places are read by number, except those that were put ahead of an older one.

If a host inserts a message between the second and the third of four, it gets place 5, and the
order is 1, 2, 5, 3, 4. A place's *rank* is its position in that order: place 5 has rank 3.
"""

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Run, RunOf, Runs

# The first and the last place that were inserted, and the place that they stand ahead of.
Insertion = tuple[Place, Place, Place]

END = sys.maxsize  # a rank after every place


class Order:
    """Ranks every place, retired ones too, so that what comes back finds its old position.

    Place 0 stands before everything and has rank 0.
    """

    def __init__(self, insertions: Sequence[Insertion]) -> None:
        self._runs = list(_in_reading_order(insertions))
        self._ranks = [0]  # of the first place of each run
        for first, last in self._runs[:-1]:
            self._ranks.append(self._ranks[-1] + last - first + 1)
        self._by_place = sorted(zip((run[0] for run in self._runs), self._ranks, strict=True))

    def rank(self, place: Place) -> int:
        first, rank = self._by_place[bisect_right(self._by_place, (place, END)) - 1]
        return rank + place - first

    def place_at(self, rank: int) -> Place:
        index = bisect_right(self._ranks, rank) - 1
        return Place(self._runs[index][0] + rank - self._ranks[index])

    def arrange(self, places: Runs, low: int = 0, high: int = END) -> list[Run]:
        """Those of `places` that are ranked above `low` and below `high`, in reading order."""
        return [part for run in self._between(low, high) for part in runs.within(places, *run)]

    def span(self, places: Runs) -> tuple[int, int]:
        """The lowest and the highest rank among `places`, which must not be empty."""
        arranged = self.arrange(places)
        return self.rank(arranged[0][0]), self.rank(arranged[-1][1])

    def _between(self, low: int, high: int) -> Iterator[RunOf[int]]:
        for index in range(bisect_right(self._ranks, low) - 1, len(self._runs)):
            (first, last), rank = self._runs[index], self._ranks[index]
            if rank >= high:
                return
            start, stop = first + max(0, low + 1 - rank), min(last, first + high - 1 - rank)
            if start <= stop:
                yield start, stop


def _in_reading_order(insertions: Sequence[Insertion]) -> Iterator[RunOf[int]]:
    """Walks the places by number, and cuts in the inserted runs where they belong.

    An inserted run can have insertions of its own, so it goes back on the stack to be walked too.
    """
    ahead_of: dict[int, list[RunOf[int]]] = defaultdict(list)
    for inserted_first, inserted_last, before in insertions:
        ahead_of[before].append((inserted_first, inserted_last))
    targets = runs.of(ahead_of)
    inserted = runs.merged(run for inserted_runs in ahead_of.values() for run in inserted_runs)
    stack = list(reversed(runs.difference(((0, END),), inserted)))
    while stack:
        first, last = stack.pop()
        cuts = [cut for cut in runs.numbers(runs.within(targets, first, last)) if cut in ahead_of]
        if not cuts:
            yield first, last
            continue
        for cut in reversed(cuts):
            stack.append((cut, last))
            stack.extend(reversed(ahead_of.pop(cut)))
            last = cut - 1
        if first <= last:
            stack.append((first, last))
