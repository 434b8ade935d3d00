"""Recognises retired messages that a host sends again in their old place.

After `a b c d` was rewound to `a b`, the history `a b c d` has c and d coming back, with their old
refs. In `a b d` the d is a new message, since the retired d followed c.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.positions.runs import Run
from foldbook.domain.ref_reuse import still_own_refs
from foldbook.domain.values import Message, MessageFacts

# After these, the conversation went another way, so a message belongs only right after the one
# it followed. After any other cause, its neighbours may have left one by one.
_BRANCHING = ("edited", "rewound")
_PLACES_PROBED = 128


class Returning(NamedTuple):
    leading: list[Message]  # matches for the first of the incoming messages
    trailing: list[Message]  # matches for the last


def same_message(session: SessionAggregate, message: Message, facts: MessageFacts) -> bool:
    ids_agree = message.host_id == facts.host_id or not (message.host_id and facts.host_id)
    return ids_agree and session.says_the_same(message, facts.fingerprint)


def earlier_form(session: SessionAggregate, place: Place, facts: MessageFacts) -> Message | None:
    """The message that `place` had before the host rewrote it, if `facts` is that one again."""
    message = session.message(session.index.replacement(place, facts.fingerprint) or place)
    return message if _can_return_as(session, message, facts) else None


def come_back(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    low: int,
    high: int,
    probed: int | None = None,
) -> Returning:
    """Matches `incoming` with the messages that were retired between the ranks `low` and `high`.

    It looks no further unless one of the first `probed`, or of all, is near either end of those.
    """
    if not _any_near_its_ends(session, incoming[:probed], low, high):
        return Returning([], [])
    retired = _RetiredStretch(session, _retired_between(session, low, high), low)
    leading = retired.match_from_the_start(incoming)
    # The end of a truncated stretch comes back attached to the messages that survived it.
    trailing = retired.match_from_the_end(incoming[len(leading) :]) if high != END else []
    return Returning(leading, trailing)


class _RetiredStretch:
    """The retired messages between two live ones."""

    def __init__(self, session: SessionAggregate, gap: list[Run], low: int) -> None:
        self._session = session
        self._low = low  # the rank up to which all is live, or has been matched
        self._retirements = session.index.retirements(runs.merged(gap))
        self._places = [place for place in runs.numbers(gap) if place in self._retirements]
        self._unmatched = set(self._places)
        # A message may come back as it last was, or as it was before the host replaced it.
        last_forms = session.messages_at((place, place) for place in self._places)
        pairs = zip(last_forms, session.first_messages_at(self._places), strict=True)
        self._forms = dict(zip(self._places, pairs, strict=True))
        # Places by fingerprint and the place that they must follow, or None for any.
        self._candidates: dict[tuple[str, Place | None], deque[Place]] = defaultdict(deque)
        for place in self._places:
            followed, cause, _ = self._retirements[place]
            for fingerprint in {session.identity(form.fingerprint) for form in self._forms[place]}:
                self._candidates[fingerprint, followed].append(place)
                if cause not in _BRANCHING:
                    self._candidates[fingerprint, None].append(place)

    def match_from_the_start(self, incoming: Sequence[MessageFacts]) -> list[Message]:
        matched: list[Message] = []
        for facts in incoming:
            forms = (self._form_at(place, facts) for place in self._places_that_may_be_next(facts))
            message = next(filter(None, forms), None)
            if message is None:
                break
            matched.append(message)
            self._low = self._session.order.rank(message.place)
            self._unmatched.remove(message.place)
        return matched

    def match_from_the_end(self, incoming: Sequence[MessageFacts]) -> list[Message]:
        matched: list[Message] = []
        for facts, place in zip(reversed(incoming), reversed(self._places), strict=False):
            message = self._form_at(place, facts) if self._is_ahead(place) else None
            if message is None:
                break
            matched.append(message)
        return matched[::-1]

    def _places_that_may_be_next(self, facts: MessageFacts) -> Iterator[Place]:
        order, fingerprint = self._session.order, self._session.identity(facts.fingerprint)
        for followed in (order.place_at(self._low), None):
            candidates = self._candidates.get((fingerprint, followed))
            while candidates:
                place = candidates.popleft()
                skips_one = self._retirements[place].followed in self._unmatched
                if self._is_ahead(place) and not skips_one:
                    yield place
        # The next place in order is where it first stood, whatever it followed last.
        if (neighbour := order.place_at(self._low + 1)) in self._forms:
            yield neighbour

    def _is_ahead(self, place: Place) -> bool:
        return self._session.order.rank(place) > self._low

    def _form_at(self, place: Place, facts: MessageFacts) -> Message | None:
        forms = self._forms[place]
        return next((form for form in forms if _can_return_as(self._session, form, facts)), None)


def _can_return_as(session: SessionAggregate, message: Message, facts: MessageFacts) -> bool:
    return same_message(session, message, facts) and still_own_refs(session, [message])


def _retired_between(session: SessionAggregate, low: int, high: int) -> list[Run]:
    between = session.order.arrange(session.all_places, low, high)
    return [part for run in between for part in runs.difference((run,), session.live)]


def _any_near_its_ends(
    session: SessionAggregate, incoming: Sequence[MessageFacts], low: int, high: int
) -> bool:
    """Spares a turn from reading all that was ever retired, when nothing suggests a return."""
    high = min(high, session.last_number + 1)
    ends = [(low, high)]
    if high - low > 2 * _PLACES_PROBED:
        ends = [(low, low + _PLACES_PROBED + 1), (high - _PLACES_PROBED - 1, high)]
    between = (run for end in ends for run in session.order.arrange(session.all_places, *end))
    near = runs.difference(runs.merged(between), session.live)
    if not near:
        return False
    messages = session.first_messages_at(runs.numbers(near)) + session.messages_at(near)
    fingerprints = set(map(session.identity, {message.fingerprint for message in messages}))
    return any(session.identity(facts.fingerprint) in fingerprints for facts in incoming)
