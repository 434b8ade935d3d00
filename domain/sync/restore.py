"""Recognises retired messages that a host sends again in their old place."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from foldbook.domain import refs
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.positions.runs import Run
from foldbook.domain.values import Message, MessageFacts

# After these, the conversation went another way, so a message belongs only right after the one
# it followed. After any other cause, its neighbours may have left one by one.
_BRANCHING = ("edited", "rewound")
_PROBE = 128


class Comeback(NamedTuple):
    leading: list[Message]  # matches for the first incoming
    trailing: list[Message]  # matches for the last incoming


def same_message(session: SessionAggregate, message: Message, facts: MessageFacts) -> bool:
    ids_agree = message.host_id == facts.host_id or not (message.host_id and facts.host_id)
    return ids_agree and session.says_the_same(message, facts.fingerprint)


def earlier_holder(session: SessionAggregate, place: int, facts: MessageFacts) -> Message | None:
    """The message that `place` had before the host rewrote it, if `facts` is that one again."""
    later = session.index.replacement(place, facts.fingerprint)
    (message,) = session.index.messages([later or place])
    fits = same_message(session, message, facts) and refs.still_own_refs(session, [message])
    return message if fits else None


def come_back(
    session: SessionAggregate, incoming: Sequence[MessageFacts], low: int, high: int
) -> Comeback:
    """Matches `incoming` with the messages that were retired between the ranks `low` and `high`."""
    order = session.order
    between = [(first, min(last, session.last_number)) for first, last in order.between(low, high)]
    gap = [
        part
        for run in between
        if run[0] <= run[1]
        for part in runs.difference((run,), session.live)
    ]
    if not gap or not _any_near_its_ends(session, gap, incoming):
        return Comeback([], [])
    retirements = session.index.retirements(runs.merged(gap))
    places = [place for place in runs.numbers(gap) if place in retirements]
    holders = session.messages_at((place, place) for place in places)
    forms = dict(
        zip(places, zip(holders, session.index.messages(places), strict=True), strict=True)
    )

    def form_of(place: int, facts: MessageFacts) -> Message | None:
        fitting = (form for form in forms[place] if same_message(session, form, facts))
        return next((form for form in fitting if refs.still_own_refs(session, [form])), None)

    after: dict[tuple[str, int | None], deque[int]] = defaultdict(deque)
    for place in places:
        followed, cause, _ = retirements[place]
        for words in {session.identity(form.fingerprint) for form in forms[place]}:
            after[words, followed].append(place)
            if cause not in _BRANCHING:
                after[words, None].append(place)

    leading: list[Message] = []
    previous, still_retired = order.place_at(low), set(places)
    for facts in incoming:
        found = None
        for followed_key in (previous, None):
            options = after.get((session.identity(facts.fingerprint), followed_key), deque())
            while options and not found:
                place = options.popleft()
                if order.rank(place) > low and retirements[place].followed not in still_retired:
                    found = form_of(place, facts)
        if not found and (neighbour := order.place_at(low + 1)) in forms:
            found = form_of(neighbour, facts)  # as it first stood, whatever it followed last
        if not found:
            break
        leading.append(found)
        previous, low = found.place, order.rank(found.place)
        still_retired.remove(previous)

    # The end of a truncated stretch comes back attached to what survived it.
    trailing: list[Message] = []
    if high != END:
        for facts, place in zip(reversed(incoming[len(leading) :]), reversed(places), strict=False):
            form = form_of(place, facts) if order.rank(place) > low else None
            if not form:
                break
            trailing.append(form)
    return Comeback(leading, trailing[::-1])


def _any_near_its_ends(
    session: SessionAggregate, gap: list[Run], incoming: Sequence[MessageFacts]
) -> bool:
    """Spares a turn from reading all that was ever retired, when nothing suggests a return."""
    backwards = (place for first, last in reversed(gap) for place in range(last, first - 1, -1))
    near = {*islice(runs.numbers(gap), _PROBE), *islice(backwards, _PROBE)}
    messages = session.index.messages(list(near)) + session.messages_at(runs.of(near))
    words = {session.identity(message.fingerprint) for message in messages}
    return any(session.identity(facts.fingerprint) in words for facts in incoming)
