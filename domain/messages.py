"""Adding messages to the conversation and taking them out of it."""

from collections.abc import Sequence
from typing import NamedTuple

from foldbook.domain import ref_reuse, refs
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.exchanges import around, call_answered_by
from foldbook.domain.blocks.lifecycle import Change, detach_loose_blocks, settle
from foldbook.domain.errors import InvalidInput, Refused
from foldbook.domain.events import Decision, MessagesRecorded, MessagesRetired
from foldbook.domain.ids import NO_PLACE, NO_REF, Digest, Number, Place, Ref
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import AppendKey, Block, CacheMarker, Message, MessageFacts, RetireCause

# Looking up one message reads the event that recorded it, so events stay small.
MESSAGES_PER_EVENT = 256
_EXCHANGE_WINDOW = 1024


class Placement(NamedTuple):
    """A new message and where it goes: at the end, ahead of a place, or in another's stead."""

    facts: MessageFacts
    before: Place = NO_PLACE
    replaces: Place = NO_PLACE
    ref: Ref = NO_REF  # an import brings its own


def record(
    session: SessionAggregate,
    placements: Sequence[Placement],
    cache_markers: tuple[CacheMarker, ...] | None = None,
    key: Digest | None = None,
) -> Decision[list[Message]]:
    issued = iter(ref_reuse.issue(session, sum([not placement.ref for placement in placements])))
    numbered = enumerate(placements, session.last_number + 1)
    messages = [
        Message(Number(number), ref or next(issued), before, replaces, *facts)
        for number, (facts, before, replaces, ref) in numbered
    ]
    for start in range(0, len(messages), MESSAGES_PER_EVENT):
        batch = tuple(messages[start : start + MESSAGES_PER_EVENT])
        is_last = start + MESSAGES_PER_EVENT >= len(messages)
        yield MessagesRecorded(
            messages=batch,
            cache_markers=cache_markers if is_last else None,
            key=AppendKey(key, len(messages)) if key and not start else None,
        )
    return messages


def appended_before(
    session: SessionAggregate, incoming: Sequence[MessageFacts], key: Digest
) -> list[Message]:
    """What an earlier append with this key recorded. Other messages under it are refused."""
    earlier = session.index.appended_with(key)
    words = [[session.identity(m.fingerprint) for m in side] for side in (earlier, incoming)]
    if earlier and words[0] != words[1]:
        first = refs.name_of(earlier[0])
        raise Refused(f"that key was used for other messages, from {first} on. Use a new one.")
    return earlier


def append(
    session: SessionAggregate, incoming: Sequence[MessageFacts], key: Digest | None = None
) -> Decision[list[Message]]:
    messages = yield from record(session, [Placement(facts) for facts in incoming], key=key)
    if needed := folded_calls(session, messages):
        yield from settle(session, Change(needed=needed))
    return messages


def folded_calls(session: SessionAggregate, arrived: Sequence[Message]) -> Runs:
    """The places of the calls that are under a block, and that messages in view now answer."""
    if not session.blocks:
        return ()
    made = {call for message in arrived for call, _ in message.calls}
    places = []
    for message in arrived:
        for answer in message.answers:
            if answer in made or session.covering_block(message.place):
                continue
            call = caller(session, answer, message.place)
            if call and session.covering_block(call.place):
                places.append(call.place)
    return runs.of(places) if places else ()


def caller(session: SessionAggregate, answer: str, before: Place) -> Message | None:
    """Looks back a few messages at first, since a call is nearly always close to its result."""
    high, step = session.order.rank(before), 4
    while high > 1:
        low = max(0, high - step - 1)
        for message in reversed(
            session.messages_at(session.order.arrange(session.live, low, high))
        ):
            if message.calls and call_answered_by(answer, [call for call, _ in message.calls]):
                return message
        high, step = low + 1, 4 * step
    return None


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
            (exchange,) = around(session, nearby, index, index)
            places += (member.place for member in nearby[exchange.start : exchange.stop])
    return runs.of(places)


def _live_neighbours(session: SessionAggregate, place: Place) -> list[Message]:
    rank = session.order.rank(place)
    low, high = max(0, rank - _EXCHANGE_WINDOW), rank + _EXCHANGE_WINDOW
    return session.messages_at(session.order.arrange(session.live, low, high))
