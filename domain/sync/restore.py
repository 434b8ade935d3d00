"""Recognises retired messages that a host sends again in their old place."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from foldbook.domain import refs
from foldbook.domain.aggregate import Session
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.positions.runs import Run
from foldbook.domain.values import Draft, Message

# After these, the conversation went another way, so a message belongs only right after the one
# it followed. After any other cause, its neighbours may have left one by one.
_BRANCHING = ("edited", "rewound")
_PROBE = 128


class Comeback(NamedTuple):
    leading: list[Message]  # matches for the first drafts
    trailing: list[Message]  # matches for the last drafts


def same_message(session: Session, message: Message, draft: Draft) -> bool:
    ids_agree = message.host_id == draft.host_id or not (message.host_id and draft.host_id)
    return ids_agree and session.says_the_same(message, draft.fingerprint)


def earlier_holder(session: Session, place: int, draft: Draft) -> Message | None:
    """The message that `place` had before the host rewrote it, if `draft` is that one again."""
    later = session.archive.replacement(place, draft.fingerprint)
    (message,) = session.archive.messages([later or place])
    fits = same_message(session, message, draft) and refs.still_own_refs(session, [message])
    return message if fits else None


def come_back(session: Session, drafts: Sequence[Draft], low: int, high: int) -> Comeback:
    """Matches `drafts` with the messages that were retired between the ranks `low` and `high`."""
    order = session.order
    between = [(first, min(last, session.last_number)) for first, last in order.between(low, high)]
    gap = [
        part
        for run in between
        if run[0] <= run[1]
        for part in runs.difference((run,), session.live)
    ]
    if not gap or not _any_near_its_ends(session, gap, drafts):
        return Comeback([], [])
    retirements = session.archive.retirements(runs.merged(gap))
    places = [place for place in runs.numbers(gap) if place in retirements]
    holders = session.messages_at((place, place) for place in places)
    forms = dict(
        zip(places, zip(holders, session.archive.messages(places), strict=True), strict=True)
    )

    def form_of(place: int, draft: Draft) -> Message | None:
        fitting = (form for form in forms[place] if same_message(session, form, draft))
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
    for draft in drafts:
        found = None
        for followed_key in (previous, None):
            options = after.get((session.identity(draft.fingerprint), followed_key), deque())
            while options and not found:
                place = options.popleft()
                if order.rank(place) > low and retirements[place].followed not in still_retired:
                    found = form_of(place, draft)
        if not found and (neighbour := order.place_at(low + 1)) in forms:
            found = form_of(neighbour, draft)  # as it first stood, whatever it followed last
        if not found:
            break
        leading.append(found)
        previous, low = found.place, order.rank(found.place)
        still_retired.remove(previous)

    # The end of a truncated stretch comes back attached to what survived it.
    trailing: list[Message] = []
    if high != END:
        for draft, place in zip(reversed(drafts[len(leading) :]), reversed(places), strict=False):
            form = form_of(place, draft) if order.rank(place) > low else None
            if not form:
                break
            trailing.append(form)
    return Comeback(leading, trailing[::-1])


def _any_near_its_ends(session: Session, gap: list[Run], drafts: Sequence[Draft]) -> bool:
    """Spares a turn from reading all that was ever retired, when nothing suggests a return."""
    backwards = (place for first, last in reversed(gap) for place in range(last, first - 1, -1))
    near = {*islice(runs.numbers(gap), _PROBE), *islice(backwards, _PROBE)}
    messages = session.archive.messages(list(near)) + session.messages_at(runs.of(near))
    words = {session.identity(message.fingerprint) for message in messages}
    return any(session.identity(draft.fingerprint) in words for draft in drafts)
