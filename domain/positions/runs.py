"""Sets of numbers as sorted, inclusive runs: 100,000 folded messages can be one pair.

The places 1, 2, 3 and 7 are `((1, 3), (7, 7))`. The functions work for any one kind of number.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from operator import itemgetter
from typing import Any, TypeVar

from foldbook.domain.ids import Place

N = TypeVar("N", bound=int)

RunOf = tuple[N, N]
RunsOf = tuple[RunOf[N], ...]

# Nearly all runs are of places.
Run = RunOf[Place]
Runs = RunsOf[Place]

_first, _last = itemgetter(0), itemgetter(1)
_MANY_RUNS = 8


def of(numbers: Iterable[N]) -> RunsOf[N]:
    return merged((number, number) for number in numbers)


def span(first: int, last: int) -> Runs:
    """The places from `first` to `last`."""
    return ((Place(first), Place(last)),) if first <= last else ()


def merged(runs: Iterable[RunOf[N]], gap: int = 0) -> RunsOf[N]:
    """Sorts runs, and joins those that overlap or have at most `gap` numbers between them."""
    result: list[RunOf[N]] = []
    for first, last in sorted(runs):
        if not result or first > result[-1][1] + 1 + gap:
            result.append((first, last))
        elif last > result[-1][1]:
            result[-1] = (result[-1][0], last)
    return tuple(result)


def bridged(runs: Iterable[RunOf[N]]) -> RunsOf[N]:
    """Fewer, longer runs that contain `runs`, for when each run costs a query."""
    return merged(runs, gap=64)


def union(left: RunsOf[N], right: RunsOf[N]) -> RunsOf[N]:
    if left and right and right[0][0] > left[-1][1]:  # the usual case: a conversation has grown
        if right[0][0] > left[-1][1] + 1:
            return left + right
        return (*left[:-1], (left[-1][0], right[0][1]), *right[1:])
    return merged(left + right) if right else left


def within(runs: RunsOf[N], first: int, last: int) -> list[RunOf[N]]:
    """The parts of `runs` from `first` to `last`."""
    start, stop = bisect_left(runs, first, key=_last), bisect_right(runs, last, key=_first)
    found: list[Any] = list(runs[start:stop])
    if found:
        found[0] = (max(found[0][0], first), found[0][1])
        found[-1] = (found[-1][0], min(found[-1][1], last))
    return found


def intersection(left: RunsOf[N], right: RunsOf[N]) -> RunsOf[N]:
    fewer, more = sorted((left, right), key=len)
    return tuple(chain.from_iterable(within(more, first, last) for first, last in fewer))


def difference(left: RunsOf[N], right: RunsOf[N]) -> RunsOf[N]:
    if not right:
        return left
    if len(left) > _MANY_RUNS and len(right) > _MANY_RUNS:
        # Each rewritten message leaves a hole, which the conversation and its blocks then share.
        left = tuple(filterfalse(set(right).__contains__, left))
    result: list[Any] = []
    for first, last in left:
        start: int = first
        for hole_first, hole_last in within(right, first, last):
            if hole_first > start:
                result.append((start, hole_first - 1))
            start = hole_last + 1
        if start <= last:
            result.append((start, last))
    return tuple(result)


def contains(runs: RunsOf[N], number: N) -> bool:
    index = bisect_left(runs, number, key=_last)
    return index < len(runs) and runs[index][0] <= number


def numbers(runs: Iterable[RunOf[N]]) -> Iterator[N]:
    each: Iterator[Any] = chain.from_iterable(range(first, last + 1) for first, last in runs)
    return each


def count(runs: Iterable[RunOf[N]]) -> int:
    return sum(last - first + 1 for first, last in runs)
