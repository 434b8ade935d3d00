"""Reading order. Places are read by number, except those that were put ahead of an older one."""

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Run, Runs

Insertion = tuple[int, int, int]  # the first and last place inserted, and the one they precede
END = sys.maxsize


class Order:
    """Ranks every place, retired ones too, so that what comes back finds its old position.

    Place 0 stands before everything and has rank 0.
    """

    def __init__(self, insertions: Sequence[Insertion]) -> None:
        self._runs = list(_flatten(insertions))
        self._ranks = [0]
        for first, last in self._runs[:-1]:
            self._ranks.append(self._ranks[-1] + last - first + 1)
        self._by_place = sorted(zip((run[0] for run in self._runs), self._ranks, strict=True))

    def rank(self, place: int) -> int:
        first, rank = self._by_place[bisect_right(self._by_place, (place, END)) - 1]
        return rank + place - first

    def place_at(self, rank: int) -> int:
        index = bisect_right(self._ranks, rank) - 1
        return self._runs[index][0] + rank - self._ranks[index]

    def between(self, low: int, high: int) -> Iterator[Run]:
        """The places ranked above `low` and below `high`, in reading order."""
        for index in range(bisect_right(self._ranks, low) - 1, len(self._runs)):
            (first, last), rank = self._runs[index], self._ranks[index]
            if rank >= high:
                return
            start, stop = first + max(0, low + 1 - rank), min(last, first + high - 1 - rank)
            if start <= stop:
                yield start, stop

    def arrange(self, places: Runs, low: int = 0, high: int = END) -> list[Run]:
        """Those of `places` that are ranked between `low` and `high`, in reading order."""
        return [part for run in self.between(low, high) for part in runs.within(places, *run)]

    def span(self, places: Runs) -> tuple[int, int]:
        """The lowest and the highest rank among `places`, which must not be empty."""
        arranged = self.arrange(places)
        return self.rank(arranged[0][0]), self.rank(arranged[-1][1])


def _flatten(insertions: Sequence[Insertion]) -> Iterator[Run]:
    ahead: dict[int, list[Run]] = defaultdict(list)
    for first, last, before in insertions:
        ahead[before].append((first, last))
    targets = runs.of(ahead)
    inserted = runs.merged((first, last) for first, last, _ in insertions)
    pending = list(reversed(runs.difference(((0, END),), inserted)))
    while pending:
        first, last = pending.pop()
        cuts = [cut for cut in runs.numbers(runs.within(targets, first, last)) if cut in ahead]
        if not cuts:
            yield first, last
            continue
        for cut in reversed(cuts):
            pending.append((cut, last))
            pending.extend(reversed(ahead.pop(cut)))
            last = cut - 1
        if first <= last:
            pending.append((first, last))
