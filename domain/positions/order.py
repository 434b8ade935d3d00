"""Reading order. Places are read by number, except those that were put ahead of an older one.

If a host inserts a message between the second and the third of four, it gets place 5, and the
order is 1, 2, 5, 3, 4. A place's *rank* is its position in that order: place 5 has rank 3.
"""

import sys
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Run, RunOf, Runs

# The first and the last place that were inserted, and the place that they stand ahead of.
Insertion = tuple[Place, Place, Place]

END = sys.maxsize  # a rank after every place

_RUNS_PER_PAGE = 32
_Ranked = tuple[int, RunOf[int]]  # a run, after the rank of its first place
_rank_of = attrgetter("rank")


class _Page:
    """Some runs that follow each other in reading order."""

    __slots__ = ("offsets", "rank", "runs")

    def __init__(self, held: list[RunOf[int]]) -> None:
        self.runs = held
        self.rank = 0  # of its first place
        # How many places come before each run within the page, and then how many it has in all.
        self.offsets = [0, *accumulate([last - first + 1 for first, last in held])]


class Order:
    """Ranks every place, retired ones too, so that what comes back finds its old position.

    Place 0 stands before everything and has rank 0. The runs are kept in pages, so that an
    insertion renumbers one page's runs, and not all that a long session has had.
    """

    def __init__(self, insertions: Sequence[Insertion]) -> None:
        self._pages: list[_Page] = []
        self._homes: dict[int, tuple[_Page, int]] = {}  # each run's page and index, by first place
        self._repage(0, list(_in_reading_order(insertions)))
        self._firsts = sorted(self._homes)

    def insert(self, place: Place, before: Place) -> None:
        """Moves the newest place, which stood at the end, ahead of an older one."""
        self._rewrite_run(place, lambda first, last: [(first, place - 1), (place + 1, last)])
        self._rewrite_run(
            before, lambda first, last: [(first, before - 1), (place, place), (before, last)]
        )

    def rank(self, place: int) -> int:
        first = self._firsts[bisect_right(self._firsts, place) - 1]
        page, index = self._homes[first]
        return page.rank + page.offsets[index] + place - first

    def place_at(self, rank: int) -> Place:
        page = self._pages[bisect_right(self._pages, rank, key=_rank_of) - 1]
        index = bisect_right(page.offsets, rank - page.rank, hi=len(page.runs)) - 1
        return Place(page.runs[index][0] + rank - page.rank - page.offsets[index])

    def arrange(self, places: Runs, low: int = 0, high: int = END) -> list[Run]:
        """Those of `places` that are ranked above `low` and below `high`, in reading order."""
        # Walk whichever is shorter: the places, or the ranks.
        ranks = min(high, self._pages[-1].rank) - low
        if ranks > len(places) and ranks > runs.count(places):
            walked = _clipped(sorted(self._runs_with(places)), low, high)
        else:
            walked = _clipped(self._runs_from(low), low, high)
        return [part for run in walked for part in runs.within(places, *run)]

    def span(self, places: Runs) -> tuple[int, int]:
        """The lowest and the highest rank among `places`, which must not be empty."""
        arranged = self.arrange(places)
        return self.rank(arranged[0][0]), self.rank(arranged[-1][1])

    def _runs_with(self, places: Runs) -> set[_Ranked]:
        found = set()
        for first, last in places:
            start, stop = bisect_right(self._firsts, first) - 1, bisect_right(self._firsts, last)
            for page, index in map(self._homes.__getitem__, self._firsts[start:stop]):
                found.add((page.rank + page.offsets[index], page.runs[index]))
        return found

    def _runs_from(self, rank: int) -> Iterator[_Ranked]:
        for n in range(bisect_right(self._pages, rank, key=_rank_of) - 1, len(self._pages)):
            page = self._pages[n]
            start = max(0, bisect_right(page.offsets, rank - page.rank, hi=len(page.runs)) - 1)
            for index in range(start, len(page.runs)):
                yield page.rank + page.offsets[index], page.runs[index]

    def _rewrite_run(self, place: Place, parts: Callable[[int, int], list[RunOf[int]]]) -> None:
        """Puts other runs in the stead of the one that has `place`."""
        position = bisect_right(self._firsts, place) - 1
        page, index = self._homes.pop(self._firsts.pop(position))
        new = [(first, last) for first, last in parts(*page.runs[index]) if first <= last]
        for first, _ in new:
            insort(self._firsts, first)
        self._repage(self._pages.index(page), [*page.runs[:index], *new, *page.runs[index + 1 :]])

    def _repage(self, number: int, held: list[RunOf[int]]) -> None:
        """Gives the page with this number other runs, and divides it if they are many."""
        size = len(held) if len(held) < 2 * _RUNS_PER_PAGE else _RUNS_PER_PAGE
        pages = [_Page(held[start : start + size]) for start in range(0, len(held), size)]
        for page in pages:
            self._homes.update({run[0]: (page, index) for index, run in enumerate(page.runs)})
        self._pages[number : number + 1] = pages
        for earlier, page in pairwise(self._pages[max(0, number - 1) :]):
            page.rank = earlier.rank + earlier.offsets[-1]


def _clipped(ranked: Iterable[_Ranked], low: int, high: int) -> Iterator[RunOf[int]]:
    for rank, (first, last) in ranked:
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
