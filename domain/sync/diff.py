"""Compares a host's history with the conversation, and finds the stretches that differ."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.continuity import SCRAP
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.positions.order import END
from foldbook.domain.sync.alignment import Match, align, prefer_truncation, shared_prefix
from foldbook.domain.sync.restore import same_message
from foldbook.domain.values import SYSTEM_ROLES, Block, Item, Message, MessageFacts, place_of

_LONGEST_SLIDE = 8


class Difference(NamedTuple):
    """Between the ranks `low` and `high`, the history has `new` where the session has `gone`."""

    gone: list[Message]
    new: list[int]  # positions in the history
    low: int
    high: int
    at_head: bool  # nothing but system prompts is kept before it


class Comparison(NamedTuple):
    differences: list[Difference]
    rewritten: list[tuple[Message, int]]  # tool results and system prompts, with their new forms
    related: bool


def compare(
    session: SessionAggregate, incoming: Sequence[MessageFacts], blocks: Mapping[int, Block]
) -> Comparison:
    """`blocks` has the history's positions that hold one of the session's own summaries."""
    standing_in = {block.id: block for block in blocks.values() if block.hides}
    comparison = _compare(session, incoming, blocks, standing_in)
    ends = {b.id: _end_of_originals(session, b, incoming, comparison) for b in standing_in.values()}
    doubled = {block_id: end for block_id, end in ends.items() if end is not None}
    if not doubled:
        return comparison
    covered = hidden_by([standing_in.pop(block_id) for block_id in doubled])
    # Beside its originals a summary adds nothing. Further on, somebody is quoting it.
    blocks = {j: block for j, block in blocks.items() if j <= doubled.get(block.id, j)}
    other = _compare(session, incoming, blocks, standing_in)
    lost = (message for difference in other.differences for message in difference.gone)
    return comparison if any(runs.contains(covered, m.place) for m in lost) else other


def _compare(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    blocks: Mapping[int, Block],
    standing_in: Mapping[str, Block],
) -> Comparison:
    old = session.items(session.live, standing_in.values())
    # A summary that stands in for nothing here says nothing about where the messages are.
    positions: Sequence[int] = range(len(incoming))
    if any(block.id not in standing_in for block in blocks.values()):
        positions = [j for j in positions if j not in blocks or blocks[j].id in standing_in]
        incoming = [incoming[j] for j in positions]
    summaries = {bisect_left(positions, j): b for j, b in blocks.items() if b.id in standing_in}
    matches = _match(session, old, incoming, summaries)
    if not blocks and _share_only_a_scrap(session, old, matches):
        matches = _cut_off(matches, _leading_system(old))
    rank, copies = session.order.rank, session.summary_copies
    differences: list[Difference] = []
    rewritten: list[tuple[Message, int]] = []
    low = done_old = done_new = 0
    at_head = True
    for i, j, length, changed in _with_rewrites(old, incoming, matches):
        gone = [m for m in old[done_old:i] if isinstance(m, Message)]
        # A host that stores our view never sees the copies of swept summaries.
        gone = [m for m in gone if not runs.contains(copies, m.place)] if copies else gone
        new = [index for index in positions[done_new:j] if index not in blocks]
        kept = old[i : i + length]
        if gone or new:
            high = rank(place_of(kept[0])) if kept else END
            differences.append(Difference(gone, new, low, high, at_head))
        if changed and isinstance(kept[0], Message):
            rewritten.append((kept[0], positions[j]))
        for item in kept if standing_in else kept[-1:]:
            low = max(low, _last_rank(session, item))
        at_head = at_head and all(map(_is_system, kept))
        done_old, done_new = i + length, j + length
    related = not at_head or bool(blocks) or all(map(_is_system, old))
    return Comparison(differences, rewritten, related)


def _match(
    session: SessionAggregate,
    old: Sequence[Item],
    incoming: Sequence[MessageFacts],
    blocks: Mapping[int, Block],
) -> list[Match]:
    # An id tells twins apart, but a host that drops ids has only repackaged its messages.
    sent_ids = {facts.host_id for facts in incoming} - {None}
    shared_ids = sent_ids and sent_ids & {m.host_id for m in old if isinstance(m, Message)}

    def key(message: Message | MessageFacts) -> Hashable:
        words = session.identity(message.fingerprint)
        return (message.host_id, words) if message.host_id in shared_ids else words

    old_keys = [item.id if isinstance(item, Block) else key(item) for item in old]
    new_keys = list(map(key, incoming))
    # System prompts change often, and must not cost the rest its common start.
    lead = _leading_system(old)
    lead = (
        lead if lead == _leading_system(incoming) else min(lead, shared_prefix(old_keys, new_keys))
    )
    matches = align(old_keys[:lead], new_keys[:lead])
    # Nothing can match across a summary: it is better evidence than any message.
    stops = [*_summary_pairs(old, blocks), (len(old), len(incoming))]
    done_old = done_new = lead
    for i, j in stops:
        parts = (old_keys[done_old:i], new_keys[done_new:j])
        found = prefer_truncation(*parts, align(*parts)) if len(stops) == 1 else align(*parts)
        matches += [(done_old + a, done_new + b, length) for a, b, length in found]
        matches += [(i, j, 1)] * (i < len(old))
        done_old, done_new = i + 1, j + 1
    _slide_to_turns(old, old_keys, matches)
    if not sent_ids and not session.erasures:
        return matches
    return [
        (i + k, j + k, 1)
        for i, j, length in matches
        for k, item in enumerate(old[i : i + length])
        if isinstance(item, Block) or same_message(session, item, incoming[j + k])
    ]


def _summary_pairs(old: Sequence[Item], blocks: Mapping[int, Block]) -> list[tuple[int, int]]:
    ours = [(i, item.id) for i, item in enumerate(old if blocks else ()) if isinstance(item, Block)]
    theirs = sorted((j, block.id) for j, block in blocks.items())
    matches = align([name for _, name in ours], [name for _, name in theirs])
    return [(ours[a + k][0], theirs[b + k][0]) for a, b, length in matches for k in range(length)]


def _slide_to_turns(old: Sequence[Item], keys: Sequence[Hashable], matches: list[Match]) -> None:
    """Where twins leave it open what a host removed, takes it to be whole turns."""
    for index in range(len(matches) - 1):
        (i, j, length), (next_i, next_j, next_length) = matches[index : index + 2]
        start = i + length
        if j + length != next_j or start == next_i:
            continue
        for shift in range(min(length, _LONGEST_SLIDE)):
            if old[start - shift].role == "user":
                matches[index] = (i, j, length - shift)
                matches[index + 1] = (next_i - shift, next_j - shift, next_length + shift)
                break
            if keys[start - shift - 1] != keys[next_i - shift - 1]:
                break


def _with_rewrites(
    old: Sequence[Item], incoming: Sequence[MessageFacts], matches: list[Match]
) -> Iterator[tuple[int, int, int, bool]]:
    """The matches, an empty one at the end, and between them what was rewritten in place."""
    done_old = done_new = 0
    for i, j, length in [*matches, (len(old), len(incoming), 0)]:
        if i > done_old and j > done_new:
            gone, new = old[done_old:i], incoming[done_new:j]
            lost_calls = {c for m in gone if isinstance(m, Message) for c, _ in m.calls}
            keys = [[_result_key(m, lost_calls) for m in side] for side in (gone, new)]
            if done_old == done_new < _leading_system(old):
                for k in range(min(_leading_system(gone), _leading_system(new))):
                    keys[0][k] = keys[1][k] = k
            for a, b, count in align(*keys):
                yield from ((done_old + a + k, done_new + b + k, 1, True) for k in range(count))
        yield i, j, length, False
        done_old, done_new = i + length, j + length


def _result_key(item: Item | MessageFacts, lost_calls: set[str]) -> Hashable:
    if isinstance(item, Block) or item.kind not in ("result", "failure"):
        return object()
    return (item.kind, item.answers) if lost_calls.isdisjoint(item.answers) else object()


def _share_only_a_scrap(
    session: SessionAggregate, old: Sequence[Item], matches: list[Match]
) -> bool:
    """Whether what a history has in common with the conversation is no more than a greeting.

    A rewind keeps the conversation's opening, and a truncation keeps its end.
    """
    lead = _leading_system(old)
    if any(i <= lead < i + length for i, _, length in matches):
        return False
    talk = runs.of(place_of(item) for item in old if not _is_system(item))
    shared = runs.of(place_of(m) for i, _, length in matches for m in old[i : i + length])
    shared = runs.intersection(shared, talk)
    count = runs.count(shared)
    if not count:
        return False
    for block in session.shown_blocks:
        if block.hides and not runs.difference(shared, block.covers):
            size = runs.count(runs.intersection(block.covers, talk))
            if count < size and (count <= SCRAP or 2 * count < size):
                return True
    keeps_the_end = runs.contains(shared, place_of(old[-1]))
    return not keeps_the_end and count <= SCRAP and 2 * count < runs.count(talk)


def _cut_off(matches: list[Match], stop: int) -> list[Match]:
    return [(i, j, min(length, stop - i)) for i, j, length in matches if i < stop]


def _end_of_originals(
    session: SessionAggregate,
    block: Block,
    incoming: Sequence[MessageFacts],
    comparison: Comparison,
) -> int | None:
    """The position after a block's originals, if the history holds them as well as its summary."""
    places = runs.intersection(block.covers, session.live)
    size = runs.count(places)
    # A single message, or any at the very end, is more likely being said again.
    inner = [d.new for d in comparison.differences if d.high != END and len(d.new) >= size > 1]
    if not inner:
        return None
    originals = {session.identity(m.fingerprint) for m in session.messages_at(places)}
    for new in inner:
        found = [j for j in new if session.identity(incoming[j].fingerprint) in originals]
        if originals == {session.identity(incoming[j].fingerprint) for j in found}:
            return found[:size][-1] + 1
    return None


def _last_rank(session: SessionAggregate, item: Item) -> int:
    if isinstance(item, Message):
        return session.order.rank(item.place)
    present = runs.intersection(item.covers, session.live)
    return session.order.span(present)[1] if present else session.order.rank(item.anchor)


def _leading_system(items: Sequence[Item | MessageFacts]) -> int:
    return len(list(takewhile(_is_system, items)))


def _is_system(item: Item | MessageFacts) -> bool:
    return not isinstance(item, Block) and item.role in SYSTEM_ROLES
