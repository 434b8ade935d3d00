"""Sets of numbers as sorted, inclusive runs: 100,000 folded messages can be one pair."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter

Run = tuple[int, int]
Runs = tuple[Run, ...]

_first, _last = itemgetter(0), itemgetter(1)


def of(numbers: Iterable[int]) -> Runs:
    return merged((number, number) for number in numbers)


def merged(runs: Iterable[Run], gap: int = 0) -> Runs:
    result: list[Run] = []
    for first, last in sorted(runs):
        if not result or first > result[-1][1] + 1 + gap:
            result.append((first, last))
        elif last > result[-1][1]:
            result[-1] = (result[-1][0], last)
    return tuple(result)


def bridged(runs: Iterable[Run]) -> Runs:
    """Fewer, longer runs that contain `runs`, for when each run costs a query."""
    return merged(runs, gap=64)


def union(left: Runs, right: Runs) -> Runs:
    if left and right and right[0][0] > left[-1][1]:  # a conversation grows at its end
        if right[0][0] > left[-1][1] + 1:
            return left + right
        return (*left[:-1], (left[-1][0], right[0][1]), *right[1:])
    return merged(left + right) if right else left


def within(runs: Runs, first: int, last: int) -> list[Run]:
    """The parts of `runs` from `first` to `last`."""
    found = list(runs[bisect_left(runs, first, key=_last) : bisect_right(runs, last, key=_first)])
    if found:
        found[0] = (max(found[0][0], first), found[0][1])
        found[-1] = (found[-1][0], min(found[-1][1], last))
    return found


def intersection(left: Runs, right: Runs) -> Runs:
    fewer, more = sorted((left, right), key=len)
    return tuple(chain.from_iterable(within(more, first, last) for first, last in fewer))


def difference(left: Runs, right: Runs) -> Runs:
    if not right:
        return left
    result: list[Run] = []
    for first, last in left:
        for hole_first, hole_last in within(right, first, last):
            if hole_first > first:
                result.append((first, hole_first - 1))
            first = hole_last + 1
        if first <= last:
            result.append((first, last))
    return tuple(result)


def contains(runs: Runs, number: int) -> bool:
    index = bisect_left(runs, number, key=_last)
    return index < len(runs) and runs[index][0] <= number


def numbers(runs: Iterable[Run]) -> Iterator[int]:
    return chain.from_iterable(range(first, last + 1) for first, last in runs)


def count(runs: Iterable[Run]) -> int:
    return sum(last - first + 1 for first, last in runs)
