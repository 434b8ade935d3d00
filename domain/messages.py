"""Adding messages to the conversation and taking them out of it."""

from collections.abc import Sequence
from typing import NamedTuple

from foldbook.domain import ref_reuse, refs
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.exchanges import around
from foldbook.domain.blocks.lifecycle import Change, detach_loose_blocks, settle
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import Decision, MessagesRecorded, MessagesRetired
from foldbook.domain.ids import NO_PLACE, NO_REF, Number, Place, Ref
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, Message, MessageFacts, RetireCause

# Looking up one message reads the event that recorded it, so events stay small.
MESSAGES_PER_EVENT = 256
_EXCHANGE_WINDOW = 1024


class Placement(NamedTuple):
    """A new message and where it goes: at the end, ahead of a place, or in another's stead."""

    facts: MessageFacts
    before: Place = NO_PLACE
    replaces: Place = NO_PLACE
    ref: Ref = NO_REF  # an import brings its own


def record(session: SessionAggregate, placements: Sequence[Placement]) -> Decision[list[Message]]:
    issued = iter(ref_reuse.issue(session, sum([not placement.ref for placement in placements])))
    messages = [
        Message(Number(number), ref or next(issued), before, replaces, *facts)
        for number, (facts, before, replaces, ref) in enumerate(placements, session.last_number + 1)
    ]
    for start in range(0, len(messages), MESSAGES_PER_EVENT):
        yield MessagesRecorded(messages=tuple(messages[start : start + MESSAGES_PER_EVENT]))
    return messages


def append(session: SessionAggregate, incoming: Sequence[MessageFacts]) -> Decision[list[Message]]:
    messages = yield from record(session, [Placement(facts) for facts in incoming])
    if answered := late_answers(session, messages):
        yield from settle(session, Change(answered=answered))
    return messages


def late_answers(session: SessionAggregate, messages: Sequence[Message]) -> frozenset[str]:
    """Calls that were folded away unanswered, and that `messages` now answer."""
    waiting = {call for block in session.blocks.values() for call in block.open_calls}
    if not waiting:
        return frozenset()
    visible = {
        c for item in session.shown_items if isinstance(item, Message) for c, _ in item.calls
    }
    return frozenset(call for m in messages for call in m.answers if call in waiting) - visible


def retirement(session: SessionAggregate, places: Runs, cause: RetireCause) -> MessagesRetired:
    """The event in which `places` leave, with where they stood so that they can return there."""
    followed: dict[Place, Place] = {}
    previous = NO_PLACE
    for first, last in session.order.arrange(session.live):
        if previous != first - 1 and runs.contains(places, first):
            followed[first] = previous
        previous = last
    return MessagesRetired(places=places, followed=followed, cause=cause)


def retire(
    session: SessionAggregate, places: Runs, cause: RetireCause = "manual"
) -> Decision[Runs]:
    if places := runs.intersection(places, session.live):
        yield retirement(session, places, cause)
        yield from settle(session, Change(taken_back=places), may_return=("edited",))
    return places


def pop(session: SessionAggregate) -> Decision[Message | None]:
    """Retires the conversation's last message alone."""
    if not session.live:
        return None
    last = session.message_at(session.order.arrange(session.live)[-1][1])
    yield from retire(session, runs.of([last.place]), "rewound")
    return last


def clear(session: SessionAggregate) -> Decision[None]:
    conversation = yield from retire(session, session.live)
    yield from detach_loose_blocks(session, conversation)


def whole_exchanges(session: SessionAggregate, names: Sequence[str]) -> Runs:
    """The places of the named messages, with the calls and results that cannot stay behind."""
    places: list[Place] = []
    for name in names:
        message = refs.look_up(session, name)
        if isinstance(message, Block):
            raise InvalidInput(f"{message.id} is a block. Deactivate it, or name its messages.")
        if session.is_live(message):
            nearby = _live_neighbours(session, message.place)
            index = nearby.index(message)
            (exchange,) = around(nearby, index, index)
            places += (member.place for member in nearby[exchange.start : exchange.stop])
    return runs.of(places)


def _live_neighbours(session: SessionAggregate, place: Place) -> list[Message]:
    rank = session.order.rank(place)
    low, high = max(0, rank - _EXCHANGE_WINDOW), rank + _EXCHANGE_WINDOW
    return session.messages_at(session.order.arrange(session.live, low, high))
