"""Compares a host's history with the conversation, and finds the stretches that differ."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import filterfalse, islice
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import NO_PLACE, Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.positions.order import END
from foldbook.domain.sync import matching, shared_start
from foldbook.domain.sync.alignment import Match
from foldbook.domain.sync.matching import is_system
from foldbook.domain.sync.shared_start import WithoutThinking
from foldbook.domain.values import Block, Item, Message, MessageFacts, place_of

_SEVERAL = 2


class Difference(NamedTuple):
    """Between the ranks `low` and `high`, the history has `new` where the session has `gone`."""

    gone: list[Message]
    new: list[int]  # positions in the history
    low: int
    high: int
    kept_ahead: int  # how many messages are kept before it, system prompts aside. Counted to 2.

    @property
    def at_head(self) -> bool:
        return not self.kept_ahead


class Comparison(NamedTuple):
    differences: list[Difference]
    rewritten: list[tuple[Message, int]]  # tool results and system prompts, with their new forms
    related: bool  # the history is of this conversation
    place_at: Callable[[int], Place]  # for a position of the history that is kept


class _Kept(NamedTuple):
    """A stretch that both sides have: `length` items from `i` here, and from `j` in the history."""

    i: int
    j: int
    length: int
    is_rewritten: bool = False


def compare(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    summaries: Mapping[int, Block],
    without_thinking: WithoutThinking,
    known: int = 0,
    *,
    is_compacted: bool = False,
) -> Comparison:
    """`summaries` has the history's positions that hold one of the session's own summaries.

    The first `known` messages are known to be the same on both sides. If the history is known to
    be compacted, then however few of the newest messages it keeps, that is no chance.
    """
    if summaries:
        return _compare_with_summaries(session, incoming[:], summaries, without_thinking)
    shared = shared_start.length_of(session, incoming, without_thinking, known)
    if shared and shared == session.live_count:
        return _only_grown(session, len(incoming))
    start = shared_start.passed_over(session, shared)
    return _compare(session, incoming, {}, {}, without_thinking, start, is_compacted=is_compacted)


def _only_grown(session: SessionAggregate, length: int) -> Comparison:
    last_rank = session.order.rank(shared_start.place_at(session, session.live_count - 1))
    tail = Difference([], list(range(session.live_count, length)), last_rank, END, _SEVERAL)
    return Comparison([tail], [], related=True, place_at=partial(shared_start.place_at, session))


def _compare_with_summaries(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    summaries: Mapping[int, Block],
    without_thinking: WithoutThinking,
) -> Comparison:
    standing_in = {block.id: block for block in summaries.values() if block.hides}
    comparison = _compare(session, incoming, summaries, standing_in, without_thinking)
    ends = {b.id: _end_of_originals(session, b, incoming, comparison) for b in standing_in.values()}
    doubled = {block_id: end for block_id, end in ends.items() if end is not None}
    if not doubled:
        return comparison
    # The history has some blocks' originals too, so compare again by those. Right beside them a
    # summary adds nothing. Further on, somebody is quoting it, and it is an ordinary message.
    covered = hidden_by([standing_in.pop(block_id) for block_id in doubled])
    summaries = {j: block for j, block in summaries.items() if j <= doubled.get(block.id, j)}
    by_originals = _compare(session, incoming, summaries, standing_in, without_thinking)
    lost = (message for difference in by_originals.differences for message in difference.gone)
    return comparison if any(runs.contains(covered, m.place) for m in lost) else by_originals


def _compare(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    summaries: Mapping[int, Block],
    standing_in: Mapping[str, Block],
    without_thinking: WithoutThinking,
    start: int = 0,
    *,
    is_compacted: bool = False,
) -> Comparison:
    """`standing_in` has the blocks whose summaries the history has instead of their messages.

    With no summaries, the first `start` messages of each side can be passed over.
    """
    old: list[Item]
    if start:
        old = [*shared_start.messages_between(session, start, session.live_count)]
    else:
        old = session.items(session.live, standing_in.values())
    positions: Sequence[int] = range(start, len(incoming))
    incoming = incoming[start:]
    if session.ever_stale:
        old = _as_the_host_has_them(session, old, incoming, without_thinking)
    # Any other summary says nothing about where the messages are, so it is not compared.
    ignored = {j for j, block in summaries.items() if block.id not in standing_in}
    if ignored:
        positions = [j for j in positions if j not in ignored]
        incoming = [incoming[j] for j in positions]
    compared = {bisect_left(positions, j): b for j, b in summaries.items() if j not in ignored}
    matches = matching.match(session, old, incoming, compared, may_have_slid=not start)
    if not summaries:
        matches = matching.without_a_scrap(session, old, matches, is_compacted=is_compacted)
    kept = list(_with_rewrites(old, incoming, matches))

    rewritten = [(old[k.i], positions[k.j]) for k in kept if k.is_rewritten]

    def place_at(position: int) -> Place:
        if position < start:
            return shared_start.place_at(session, position)
        j = bisect_left(positions, position)
        found = (old[k.i + j - k.j] for k in kept if k.j <= j < k.j + k.length)
        return NO_PLACE if position in ignored else next(map(_first_place, found), NO_PLACE)

    shares_talk = not all(all(map(is_system, old[k.i : k.i + k.length])) for k in kept)
    return Comparison(
        list(_differences(session, old, kept, positions, summaries)),
        [(item, position) for item, position in rewritten if isinstance(item, Message)],
        related=shares_talk or bool(summaries) or all(map(is_system, old)),
        place_at=place_at,
    )


def _as_the_host_has_them(
    session: SessionAggregate,
    old: list[Item],
    incoming: Sequence[MessageFacts],
    without_thinking: WithoutThinking,
) -> list[Item]:
    """A host that stores our view has some replies without the thinking that had gone stale."""
    sent = {session.identity(facts.fingerprint) for facts in incoming}

    def as_held(item: Item) -> Item:
        if isinstance(item, Block) or item.role != "assistant":
            return item
        if session.identity(item.fingerprint) in sent or not _was_stale(session, item):
            return item
        return item._replace(fingerprint=without_thinking(item))

    return list(map(as_held, old))


def _was_stale(session: SessionAggregate, message: Message) -> bool:
    return runs.contains(session.ever_stale, message.place)


def _first_place(item: Item) -> Place:
    return item.covers[0][0] if isinstance(item, Block) and item.covers else place_of(item)


def _with_rewrites(
    old: Sequence[Item], incoming: Sequence[MessageFacts], matches: list[Match]
) -> Iterator[_Kept]:
    """The matches, what was rewritten in place between them, and an empty match at the end."""
    lead = matching.leading_system(old)
    done_old = done_new = 0
    for i, j, length in [*matches, (len(old), len(incoming), 0)]:
        if i > done_old and j > done_new:
            gone, new = old[done_old:i], incoming[done_new:j]
            for a, b in matching.rewritten(gone, new, at_the_start=done_old == done_new < lead):
                yield _Kept(done_old + a, done_new + b, 1, is_rewritten=True)
        yield _Kept(i, j, length)
        done_old, done_new = i + length, j + length


def _differences(
    session: SessionAggregate,
    old: Sequence[Item],
    stretches: list[_Kept],
    positions: Sequence[int],
    summaries: Mapping[int, Block],
) -> Iterator[Difference]:
    """What lies between the kept stretches, on either side."""
    copies = session.summary_copies  # a host that stores our view has never seen these
    low = done_old = done_new = 0
    kept_ahead = 0
    for i, j, length, _ in stretches:
        between = (item for item in old[done_old:i] if isinstance(item, Message))
        gone = [message for message in between if not runs.contains(copies, message.place)]
        if all(message.kind == "reasoning" and _was_stale(session, message) for message in gone):
            gone = []  # nor these, which were nothing but stale thinking
        new = [position for position in positions[done_new:j] if position not in summaries]
        kept = old[i : i + length]
        if gone or new:
            high = session.order.rank(place_of(kept[0])) if kept else END
            yield Difference(gone, new, low, high, kept_ahead)
        # A block can reach past the messages after it, so with summaries every item counts.
        for item in kept if summaries else kept[-1:]:
            low = max(low, _last_rank(session, item))
        talk = islice(filterfalse(is_system, kept), _SEVERAL)
        kept_ahead += sum(_SEVERAL if isinstance(item, Block) else 1 for item in talk)
        done_old, done_new = i + length, j + length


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
