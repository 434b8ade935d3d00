"""Pairs up two sequences in which equal keys may be different messages, in n log n time."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count, islice
from operator import ne

Keys = Sequence[Hashable]
Match = tuple[int, int, int]  # where it starts in the old and in the new sequence, and its length

_MAX_DEPTH = 4
_WINDOWS_TRIED = 8


def align(old: Keys, new: Keys) -> list[Match]:
    """Stretches that the two sequences have in common, in order."""
    matches: list[Match] = []
    for i, j, length in _align(old, new, 0, 0, _MAX_DEPTH):
        last_i, last_j, last_length = matches[-1] if matches else (-1, -1, 0)
        if (last_i + last_length, last_j + last_length) == (i, j):
            matches[-1] = (last_i, last_j, last_length + length)
        elif length:
            matches.append((i, j, length))
    return matches


def prefer_truncation(old: Keys, new: Keys, matches: list[Match]) -> list[Match]:
    """Reads the new sequence as the end of the old one and more, when that fits as well.

    A sliding window that happens to start with the same words as the old history would
    otherwise look like a removal from the middle.
    """
    matched = sum(length for _, _, length in matches)
    shortest = max(1, matched + (len(matches) == 1))
    lengths = range(min(len(old), len(new)), shortest - 1, -1)
    fitting = (n for n in lengths if old[-1] == new[n - 1] and old[-n] == new[0])
    for length in islice(fitting, _WINDOWS_TRIED):
        if old[-length:] == new[:length]:
            return [(len(old) - length, 0, length)]
    return matches


def shared_prefix(left: Sequence[object], right: Sequence[object]) -> int:
    return next(compress(count(), map(ne, left, right)), min(len(left), len(right)))


def _align(old: Keys, new: Keys, i: int, j: int, depth: int) -> Iterator[Match]:
    prefix = shared_prefix(old, new)
    yield i, j, prefix
    old, new, i, j = old[prefix:], new[prefix:], i + prefix, j + prefix
    if not old or not new:
        return
    # Keys that occur once on each side are the safest evidence. Repeated ones fit in between.
    anchors = _anchors(old, new) if depth else []
    if not anchors:
        yield from ((i + a, j + b, length) for a, b, length in _align_repeated(old, new))
        return
    done_a = done_b = 0
    for a, b in [*anchors, (len(old), len(new))]:
        if a > done_a and b > done_b:
            yield from _align(old[done_a:a], new[done_b:b], i + done_a, j + done_b, depth - 1)
        if a < len(old):
            yield i + a, j + b, 1
        done_a, done_b = a + 1, b + 1


def _anchors(old: Keys, new: Keys) -> list[tuple[int, int]]:
    """The longest series of unique keys that is in the same order on both sides.

    This is patience sorting: `tails[n]` is the lowest position at which a series of n + 1 can end,
    `ends[n]` is the pair there, and `links` leads from each pair to the one before it.
    """
    old_counts, new_counts = Counter(old), Counter(new)
    where = {key: a for a, key in enumerate(old) if old_counts[key] == 1 == new_counts.get(key)}
    pairs = [(where[key], b) for b, key in enumerate(new) if key in where]
    tails: list[int] = []
    ends: list[int] = []
    links: list[int] = []
    for index, (a, _) in enumerate(pairs):
        length = bisect_left(tails, a)
        links.append(ends[length - 1] if length else -1)
        tails[length : length + 1] = [a]
        ends[length : length + 1] = [index]
    series = []
    index = ends[-1] if ends else -1
    while index >= 0:
        series.append(pairs[index])
        index = links[index]
    return series[::-1]


def _align_repeated(old: Keys, new: Keys) -> list[Match]:
    """With no unique key to go by: the better of staying in position and taking the next equal."""
    earliest = _next_equal(old, new)
    if len(earliest) == len(old):  # nothing is lost, and conversations grow at the end
        return earliest
    suffix = shared_prefix(old[::-1], new[::-1])
    tail = (len(old) - suffix, len(new) - suffix, suffix)
    old, new = old[: tail[0]], new[: tail[1]]
    in_position = [(k, k, 1) for k, (a, b) in enumerate(zip(old, new, strict=False)) if a == b]
    return [*max(in_position, _next_equal(old, new) if suffix else earliest, key=len), tail]


def _next_equal(old: Keys, new: Keys) -> list[Match]:
    where: dict[Hashable, list[int]] = defaultdict(list)
    for a, key in enumerate(old):
        where[key].append(a)
    matches: list[Match] = []
    for b, key in enumerate(new):
        options = where.get(key, [])
        index = bisect_left(options, matches[-1][0] + 1 if matches else 0)
        if index < len(options):
            matches.append((options[index], b, 1))
    return matches
