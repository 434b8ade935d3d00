"""The start that a history shares with the conversation, which a comparison can pass over.

Positions count the conversation's messages in reading order, from 0, folded ones too.
"""

from collections.abc import Callable, Sequence

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import NO_PLACE, Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.positions.runs import Run
from foldbook.domain.sync.matching import LONGEST_SLIDE, is_system, leading_system
from foldbook.domain.sync.restore import same_message
from foldbook.domain.values import Message, MessageFacts

# Gives the fingerprint that a reply has without its signed thinking.
WithoutThinking = Callable[[Message], str]

# Of the shared start, so much is compared too. A removal may slide back into it, and the cause of
# one depends on whether two messages are kept ahead.
_KEPT_AHEAD = 2
_MARGIN = LONGEST_SLIDE + _KEPT_AHEAD


def length_of(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    without_thinking: WithoutThinking,
    known: int,
) -> int:
    def is_same(message: Message, facts: MessageFacts) -> bool:
        if same_message(session, message, facts):
            return True
        if message.role != "assistant" or not runs.contains(session.ever_stale, message.place):
            return False
        return same_message(session, message._replace(fingerprint=without_thinking(message)), facts)

    end = min(session.live_count, len(incoming))
    if known >= end:
        return end
    pairs = zip(messages_between(session, known, end), incoming[known:end], strict=True)
    return next((n for n, pair in enumerate(pairs, known) if not is_same(*pair)), end)


def passed_over(session: SessionAggregate, shared: int) -> int:
    """How many of the first `shared` messages can have no bearing on how the rest compares."""
    start, rest = shared - _MARGIN, session.live_count - shared
    if start <= rest + _MARGIN:
        return 0  # there is little to save
    if any(map(is_system, messages_between(session, start, start + _KEPT_AHEAD))):
        return 0  # it would be taken for the system prompt
    # If the opening is soon said again, the history may be a window that has slid to that point.
    first = messages_between(session, 0, rest + _MARGIN + 1)
    lead = leading_system(first)
    said = [session.identity(message.fingerprint) for message in first[lead:]]
    return start if lead <= _MARGIN and said[0] not in said[1:] else 0


def messages_between(session: SessionAggregate, start: int, stop: int) -> list[Message]:
    return session.messages_at(_places_between(session, start, stop))


def place_at(session: SessionAggregate, position: int) -> Place:
    places = _places_between(session, position, position + 1)
    return places[0][0] if places else NO_PLACE


def _places_between(session: SessionAggregate, start: int, stop: int) -> list[Run]:
    places: list[Run] = []
    position, nearby = _from_the_nearer_end(session, start, stop)
    for first, last in nearby:
        offset = first - position
        places += runs.span(max(first, start + offset), min(last, stop - 1 + offset))
        position += last - first + 1
    return places


def _from_the_nearer_end(session: SessionAggregate, start: int, stop: int) -> tuple[int, list[Run]]:
    """Enough of the conversation to have these positions, after the position where that begins."""
    from_the_start = stop < session.live_count - start
    needed = stop if from_the_start else session.live_count - start
    reach = 2 * max(needed, 1)  # in ranks, which retired places have too
    while True:
        low, high = (0, reach + 1) if from_the_start else (max(0, session.last_number - reach), END)
        found = session.order.arrange(session.live, low, high)
        count = runs.count(found)
        if count >= needed or reach >= session.last_number:
            return 0 if from_the_start else session.live_count - count, found
        reach *= 4
