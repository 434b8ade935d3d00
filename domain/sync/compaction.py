"""Tells a host's own compaction from other changes, and commits the block that records it."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import build, host_compactions, lifecycle
from foldbook.domain.continuity import COINCIDENTAL_MESSAGES
from foldbook.domain.events import BlockCommitted, Decision
from foldbook.domain.ids import Number, Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.positions.runs import Runs
from foldbook.domain.sync.diff import Comparison, Difference
from foldbook.domain.sync.matching import is_system
from foldbook.domain.values import Block, Message, MessageFacts, Summary

_SEVERAL = 2


class Compaction(NamedTuple):
    summary: int | Message  # its position in the history, unless the conversation has it already
    gone: list[Message]  # what it stands for, an earlier summary included


def stated(
    session: SessionAggregate, comparison: Comparison, position: int, new: Collection[int]
) -> Compaction | None:
    """What the message at `position` stands for, given that it is the host's summary.

    `new` has the positions that are to be recorded.
    """
    if position not in new:
        place = comparison.place_at(position)
        if not place:
            return None
        summary = session.message_at(place)
        if summary.number in host_compactions.active(session):
            return _dropped_behind(session, comparison, summary)
        return _dropped_ahead_of(session, comparison, summary)
    earlier = [message for message, at in comparison.rewritten if at == position]
    ranks = [session.order.rank(message.place) for message in earlier]

    def is_replaced(difference: Difference) -> bool:
        if difference.low in ranks:  # it follows a summary that was rewritten in its place
            return True
        # A host may keep some messages on either side of its summary, such as the user's own.
        return difference.new[0] <= position if difference.new else difference.high != END

    gone = [message for d in filter(is_replaced, comparison.differences) for message in d.gone]
    return _of(session, position, earlier + gone)


def guessed(
    session: SessionAggregate,
    comparison: Comparison,
    incoming: Sequence[MessageFacts],
    new: Collection[int],
) -> Compaction | None:
    """The compaction that a history shows by its shape. `new` is as for `stated`."""
    changed = [difference for difference in comparison.differences if difference.gone]
    summaries = host_compactions.active(session)
    for message, position in comparison.rewritten:
        if message.number in summaries and position in new:  # a summary with the system's role
            dropped = [m for d in changed[:1] if d.at_head and d.high != END for m in d.gone]
            return _of(session, position, [message, *dropped])
    if not changed:
        return None
    for position in new:
        if incoming[position].trait == "compaction" and any(
            position in d.new and d.gone for d in changed
        ):
            return stated(session, comparison, position, new)
    first = changed[0]
    if first.high == END:
        return None
    if not first.new:
        kept = session.message_at(session.order.place_at(first.high))
        return _dropped_ahead_of(session, comparison, kept) if kept.trait == "compaction" else None
    if not all(position in new for position in first.new):
        return None  # the host has gone back to messages that it had before
    found = _summary_in(first, incoming, summaries)
    return None if found is None else _of(session, found, first.gone)


def is_of_the_oldest(difference: Difference, lost: int, added: int) -> bool:
    """Many hosts keep the opening request when they drop or summarise the oldest turns."""
    kept_ahead = difference.kept_ahead
    return added < lost and (not kept_ahead or (kept_ahead == 1 and lost >= 2 * (added + 1)))


def commit(
    session: SessionAggregate,
    gone: Sequence[Message],
    summary: Message | MessageFacts,
    number: Number,
    anchor: Place,
) -> Decision[None]:
    """Comes before `gone` is retired, so that one event takes the view from before to after."""
    places = runs.of(message.place for message in gone if not is_system(message))
    while parted := _parted_by(session, places):
        yield from lifecycle.deactivate(session, parted.id, "edited")
    numbers = {number, *(message.number for message in gone)}
    children = [
        block
        for block in session.shown_blocks
        if block.summary_message in numbers or _is_over(block, places)
    ]
    assert summary.body  # only an import has messages without one
    shown = Summary(
        body=summary.body, role=summary.role, tokens=summary.tokens, fingerprint=summary.fingerprint
    )
    yield BlockCommitted(
        block=build.host_compaction(session, places, children, shown, number, anchor)
    )


def _summary_in(
    difference: Difference, incoming: Sequence[MessageFacts], summaries: Collection[Number]
) -> int | None:
    """The oldest messages must have given way to one plain message, and perhaps a reply to it."""
    lost = [message for message in difference.gone if not is_system(message)]
    talk = [position for position in difference.new if not is_system(incoming[position])]
    if len(talk) > COINCIDENTAL_MESSAGES or any(
        incoming[position].calls or incoming[position].answers for position in talk
    ):
        return None
    if any(message.number in summaries for message in difference.gone):
        return (talk or difference.new)[0]
    if len(lost) < _SEVERAL or not is_of_the_oldest(difference, len(lost), len(talk)):
        return None
    if talk:
        return talk[0]
    is_a_new_prompt = len(lost) < len(difference.gone)
    return None if is_a_new_prompt else difference.new[-1]


def _dropped_ahead_of(
    session: SessionAggregate, comparison: Comparison, summary: Message
) -> Compaction | None:
    """A provider's compaction comes as a reply, and the host drops what is ahead of it later."""
    if summary.number in host_compactions.active(session):
        return None
    rank = session.order.rank(summary.place)
    gone = [m for d in comparison.differences if d.high <= rank and not d.new for m in d.gone]
    return _of(session, summary, gone)


def _dropped_behind(
    session: SessionAggregate, comparison: Comparison, summary: Message
) -> Compaction | None:
    """A host has compacted again, and its summary has come out word for word the same."""
    rank = session.order.rank(summary.place)
    following = (d for d in comparison.differences if d.low == rank and d.high != END and not d.new)
    return _of(session, summary, (message for d in following for message in d.gone))


def _of(
    session: SessionAggregate, summary: int | Message, messages: Iterable[Message]
) -> Compaction | None:
    """No summary stands for a system prompt."""
    summaries = host_compactions.active(session)
    gone = [m for m in messages if not is_system(m) or m.number in summaries]
    return Compaction(summary, gone) if gone else None


def _is_over(block: Block, places: Runs) -> bool:
    return block.is_compaction and bool(runs.intersection(block.covers, places))


def _parted_by(session: SessionAggregate, places: Runs) -> Block | None:
    """A fold of which the host has compacted some messages, and not the others."""
    staying = runs.difference(session.live, places)
    touched = (block for block in session.shown_blocks if _is_over(block, places))
    return next((block for block in touched if runs.intersection(block.covers, staying)), None)
